package screen

import "fmt"

// A Painter draws Frames on a person's terminal, which must be in raw mode.
// What it returns holds printable text and its own sequences only, whatever a
// Frame holds, and all of it must be written, in order.
type Painter struct {
	out        []byte
	cols, rows int

	// What the person's terminal is known to be set to.
	modes        Modes
	cursorHidden bool
	cursorShape  int
	onAlternate  bool

	shown  []strip // the alternate screen's rows; nil when unknown
	x, y   int     // the cursor there
	inline *inline // nil for a full-screen painter
}

// NewPainter returns a Painter that draws on the person's alternate screen.
func NewPainter() *Painter { return &Painter{} }

// Enter returns the bytes that prepare the terminal.
func (p *Painter) Enter() []byte {
	if p.inline == nil {
		p.useAlternate(true)
	}
	return p.take()
}

// Paint returns the bytes that bring a terminal of the given size up to date
// with the frame, and give it the job's input modes. A frame that is too large
// is clipped. If nothing changed, the result is empty.
func (p *Painter) Paint(f Frame, cols, rows int) []byte {
	cols, rows = max(cols, minCols), clamp(rows, 1, MaxRows)
	if cols != p.cols || rows != p.rows {
		p.cols, p.rows, p.shown = cols, rows, nil
	}
	if p.inline != nil {
		p.paintInline(f)
	}
	if f.Alternate != nil {
		p.paintFullScreen(*f.Alternate)
	} else if p.inline == nil {
		p.paintFullScreen(f.Primary)
	}
	p.setModes(f.Modes)
	p.setCursorShape(f.CursorShape)
	drawn := p.take()
	if len(drawn) > len("\x1b[1000;1000H") {
		// Anything longer than a cursor move or a typed character could flicker.
		p.setMode(modeSynchronized, true)
		p.hideCursor(true)
		p.out = append(p.out, drawn...)
		p.hideCursor(f.CursorHidden)
		p.setMode(modeSynchronized, false)
	} else {
		p.out = drawn
		p.hideCursor(f.CursorHidden)
	}
	return p.take()
}

// Leave returns the bytes that undo every mode the Painter set. An inline
// Painter puts the cursor at the start of the line below the job's output.
func (p *Painter) Leave() []byte {
	p.useAlternate(false)
	if p.inline != nil {
		p.finishInline()
	}
	p.setModes(Modes{})
	p.setCursorShape(0)
	p.hideCursor(false)
	return p.take()
}

func (p *Painter) take() []byte {
	out := p.out
	p.out = nil
	return out
}

func (p *Painter) write(text string) { p.out = append(p.out, text...) }

func (p *Painter) paintFullScreen(page Page) {
	p.useAlternate(true)
	v := newView(page, p.cols).cropped(p.rows)
	wanted := make([]strip, p.rows)
	copy(wanted, v.strips)
	drew := false
	for y, s := range wanted {
		if p.shown != nil && p.shown[y].text == s.text {
			continue
		}
		if !drew {
			// A terminal that finds some character wider than we do must not wrap and scroll.
			p.setMode(modeAutowrap, false)
			drew = true
		}
		p.out = fmt.Appendf(p.out, "\x1b[%dH", y+1)
		p.writeStrip(s)
	}
	if drew {
		p.setMode(modeAutowrap, true)
	}
	if drew || v.x != p.x || v.y != p.y {
		p.out = fmt.Appendf(p.out, "\x1b[%d;%dH", v.y+1, v.x+1)
	}
	p.shown, p.x, p.y = wanted, v.x, v.y
}

// writeStrip writes over a row and erases the rest of it.
func (p *Painter) writeStrip(s strip) {
	p.write(s.text)
	if s.width < p.cols { // at the margin, xterm would erase the last character
		p.write("\x1b[K")
	}
}

func (p *Painter) useAlternate(on bool) {
	if on == p.onAlternate {
		return
	}
	p.onAlternate, p.shown = on, nil
	p.setMode(modeSaveAndAlternate, on)
	if on {
		p.write(resetStyle)
	}
}

func (p *Painter) setMode(mode int, on bool) {
	final := 'l'
	if on {
		final = 'h'
	}
	p.out = fmt.Appendf(p.out, "\x1b[?%d%c", mode, final)
}

func (p *Painter) hideCursor(hidden bool) {
	p.changeMode(modeCursorVisible, !p.cursorHidden, !hidden)
	p.cursorHidden = hidden
}

func (p *Painter) setCursorShape(shape int) {
	if shape != p.cursorShape && 0 <= shape && shape <= maxCursorShape {
		p.cursorShape = shape
		p.out = fmt.Appendf(p.out, "\x1b[%d q", shape)
	}
}

func (p *Painter) setModes(to Modes) {
	if !to.Mouse.known() {
		to.Mouse = 0
	}
	if !to.MouseEncoding.known() {
		to.MouseEncoding = 0
	}
	from := p.modes
	p.modes = to
	p.changeMode(modeApplicationCursor, from.ApplicationCursor, to.ApplicationCursor)
	p.changeMode(modeBracketedPaste, from.BracketedPaste, to.BracketedPaste)
	p.changeMode(modeFocusEvents, from.FocusEvents, to.FocusEvents)
	p.swapMode(int(from.MouseEncoding), int(to.MouseEncoding))
	p.swapMode(int(from.Mouse), int(to.Mouse))
	if to.ApplicationKeypad && !from.ApplicationKeypad {
		p.write("\x1b=")
	} else if from.ApplicationKeypad && !to.ApplicationKeypad {
		p.write("\x1b>")
	}
}

func (p *Painter) changeMode(mode int, from, to bool) {
	if from != to {
		p.setMode(mode, to)
	}
}

// swapMode goes from one mode of an exclusive group to another. 0 is none.
func (p *Painter) swapMode(from, to int) {
	if from != to && from != 0 {
		p.setMode(from, false)
	}
	if from != to && to != 0 {
		p.setMode(to, true)
	}
}
