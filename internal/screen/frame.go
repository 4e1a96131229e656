package screen

// A Frame is a snapshot of a Screen for a Painter, which may be in another process.
type Frame struct {
	Cols    int  `json:"cols"`
	Rows    int  `json:"rows"`
	Primary Page `json:"primary"`
	// Alternate is set while the alternate screen covers the primary one.
	Alternate    *Page `json:"alternate,omitempty"`
	CursorHidden bool  `json:"cursorHidden,omitempty"`
	// CursorShape is DECSCUSR's number, with 0 for the terminal's own choice.
	CursorShape int   `json:"cursorShape,omitempty"`
	Modes       Modes `json:"modes"`
}

// A Page is the primary or the alternate screen.
type Page struct {
	// Lines are the rows down to the last that shows anything or holds the cursor.
	Lines []Line `json:"lines"`
	// CursorX and CursorY count from 0.
	CursorX int `json:"cursorX"`
	CursorY int `json:"cursorY"`
}

// A Line is one row. Its text has SGR sequences, and is not safe to display
// except through a Painter.
type Line struct {
	Text  string `json:"text,omitempty"`
	Wraps bool   `json:"wraps,omitempty"`
}

// Frame returns a snapshot that shares nothing with the Screen.
func (s *Screen) Frame() Frame {
	f := Frame{
		Cols: s.cols, Rows: s.rows, Primary: s.primary.page(s.cols),
		CursorHidden: s.cursorHidden, CursorShape: s.cursorShape, Modes: s.modes,
	}
	if s.Alternate() {
		page := s.page(s.cols)
		f.Alternate = &page
	}
	return f
}

func (g *grid) page(cols int) Page {
	lines, used := make([]Line, len(g.lines)), g.y+1
	var text []byte
	for y, r := range g.lines {
		n, visible, wraps := r.length(), r.visibleLength(cols), g.wraps(y, cols)
		if !wraps { // the gap before a wide character that did not fit is no part of the line
			n = max(n, visible)
		}
		text = r.appendText(text[:0], n, frameForm)
		lines[y] = Line{string(text), wraps}
		if visible > 0 {
			used = max(used, y+1)
		}
	}
	return Page{Lines: lines[:used], CursorX: min(g.x, cols-1), CursorY: g.y}
}

// visibleLength is the number of columns up to the last with text or a style.
func (r *row) visibleLength(cols int) int {
	if r.rest != (style{}) && len(r.cells) < cols {
		return cols
	}
	n := len(r.cells)
	for ; n > 0; n-- {
		if c := r.cells[n-1]; c.written() && c.r != ' ' || c.style != (style{}) {
			break
		}
	}
	return n
}
