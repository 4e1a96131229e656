package screen

// maxRepeat bounds how much text one short REP sequence can make.
const maxRepeat = 2 * MaxCols

// printASCII is print for a run of plain characters, a row at a time.
func (s *Screen) printASCII(text []byte) {
	if s.insertMode || !s.autowrap || s.charsets.translates() {
		for _, b := range text {
			s.print(s.charsets.translate(b))
		}
		return
	}
	s.repeatable, s.justHomed = rune(text[len(text)-1]), false
	for pen := s.pen; len(text) > 0; {
		if s.x == s.cols {
			s.wrap()
		}
		n := min(len(text), s.cols-s.x)
		cells := s.lines[s.y].overwrite(s.x, s.x+n, pen.background())
		for i, b := range text[:len(cells)] {
			cells[i] = cell{rune(b), pen}
		}
		s.x += n
		text = text[n:]
	}
}

func (s *Screen) print(r rune) {
	s.justHomed = false
	width, blank := runeWidth(r), s.pen.background()
	switch {
	case width > 0:
		s.repeatable = r
	case s.x > 0 && s.lines[s.y].combine(s.x-1, r):
		return
	default:
		width = 1 // A mark that nothing can carry takes a cell, so that it is not lost.
	}
	if s.x+width > s.cols {
		switch {
		case s.autowrap:
			s.lines[s.y].erase(s.x, s.cols, s.cols, blank)
			s.wrap()
		case width == 2:
			s.x = s.cols - 1
			return
		default:
			s.x = s.cols - 1
		}
	}
	line := s.lines[s.y]
	if s.insertMode {
		line.insert(s.x, width, s.cols, blank)
	}
	cells := line.overwrite(s.x, s.x+width, blank)
	cells[0] = cell{r, s.pen}
	if width == 2 {
		cells[1] = cell{wideTail, s.pen}
	}
	s.x += width
}

func (s *Screen) repeat(n int) {
	if r := s.repeatable; r != 0 {
		for range min(n, maxRepeat) {
			s.print(r)
		}
	}
}

func (s *Screen) wrap() {
	if s.rows == 1 { // no row below can tell the transcript that the line goes on
		if !s.Alternate() {
			s.transcribe(s.lines[0], true)
		}
		s.lines[0].clear(s.pen.background())
	} else {
		s.index()
	}
	s.x = 0
	s.lines[s.y].continued = true
}

func (s *Screen) scrollUp(n int) {
	if s.top == 0 && !s.Alternate() {
		for y := range min(n, s.bottom+1) {
			s.transcribe(s.lines[y], s.wraps(y, s.cols))
		}
	}
	s.pullUp(s.top, n, s.pen.background())
}

func (s *Screen) eraseInLine(part int) {
	switch r, blank := s.lines[s.y], s.pen.background(); part {
	case 0:
		r.erase(s.x, s.cols, s.cols, blank)
		r.continued = r.continued && s.x > 0
	case 1:
		r.erase(0, s.x+1, s.cols, blank)
	case 2:
		r.clear(blank)
	}
}

func (s *Screen) eraseInDisplay(part int) {
	switch blank := s.pen.background(); {
	// "Home, erase below" clears the screen. A line editor that redraws the top
	// row erases as much, but gets there by relative moves, and its drafts stay out of the log.
	case part == 2, part == 0 && s.justHomed:
		s.transcribeAll()
		s.eraseRows(0, s.rows, blank)
	case part == 0:
		s.eraseInLine(0)
		s.eraseRows(s.y+1, s.rows, blank)
	case part == 1:
		s.eraseRows(0, s.y, blank)
		s.eraseInLine(1)
		s.lines[s.y].continued = false
	}
}

// shiftColumns inserts or removes n cells at x in every row of the region.
func (s *Screen) shiftColumns(shift func(r *row, x, n, cols int, blank style), x, n int) {
	if !s.inRegion() {
		return
	}
	for _, r := range s.lines[s.top : s.bottom+1] {
		shift(r, x, n, s.cols, s.pen.background())
		r.continued = false
	}
}

// alignmentPattern (DECALN) fills the screen with E.
func (s *Screen) alignmentPattern() {
	for _, r := range s.lines {
		r.clear(style{})
		fill(r.overwrite(0, s.cols, style{}), cell{'E', s.pen})
	}
	s.moveTo(0, 0)
}
