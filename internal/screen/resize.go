package screen

// Resize changes the size, clamped as by New. The primary screen's lines are
// wrapped anew, and rows that no longer fit go to the transcript, so no text is
// lost. The alternate screen is cropped: its program redraws it.
func (s *Screen) Resize(cols, rows int) {
	cols, rows = clampSize(cols, rows)
	if cols == s.cols && rows == s.rows {
		return
	}
	g := s.primary
	g.lines = g.lines[:max(g.used(), g.y+1)]
	// A saved cursor follows its text too: it is where the prompt returns after a full-screen program.
	savedAtCursor := g.saved.x == g.x && g.saved.y == g.y
	if cols != s.cols {
		g.reflow(s.cols, cols)
	}
	excess := max(len(g.lines)-rows, 0)
	for y, r := range g.lines[:excess] {
		s.transcribe(r, g.wraps(y, cols))
	}
	g.dropTop(excess, rows)
	if savedAtCursor {
		g.saved.x, g.saved.y = g.x, g.y
	}
	if s.Alternate() {
		s.crop(cols, rows)
	} else {
		s.alternate = nil
	}
	s.cols, s.rows = cols, rows
	s.flushTranscript()
}

// dropTop removes the first n rows, and then makes the grid the given height.
func (g *grid) dropTop(n, rows int) {
	g.lines = g.lines[n:]
	g.y, g.saved.y = max(g.y-n, 0), max(g.saved.y-n, 0)
	g.top, g.bottom = 0, rows-1
	g.setHeight(rows)
}

func (g *grid) crop(cols, rows int) {
	g.dropTop(max(g.y+1-rows, 0), rows)
	g.x = min(g.x, cols-1)
	for _, r := range g.lines {
		r.cut(cols, style{})
		r.cells = r.cells[:min(len(r.cells), cols)]
	}
}

// reflow wraps the lines at a new width. The cursor stays with its character.
func (g *grid) reflow(oldCols, cols int) {
	var lines []*row
	var to *row
	startRow := func(continued bool) {
		to = &row{continued: continued}
		lines = append(lines, to)
	}
	cursorX, cursorY := g.x, g.y
	for y, from := range g.lines {
		if y == 0 || !g.wraps(y-1, oldCols) {
			startRow(y == 0 && from.continued)
		}
		n := from.length()
		for x, c := range from.cells[:n] {
			if len(to.cells) == cols || len(to.cells) == cols-1 && from.at(x+1).r == wideTail {
				to.padWithSpace()
				startRow(true)
			}
			if y == cursorY && x == cursorX {
				g.x, g.y = len(to.cells), len(lines)-1
			}
			if c.r <= firstCluster {
				c.r = to.addCluster(from.text(c))
			}
			to.cells = append(to.cells, c)
		}
		if y == cursorY && cursorX >= n {
			g.x, g.y = min(len(to.cells)+cursorX-n, cols), len(lines)-1
		}
	}
	g.lines = lines
}

// padWithSpace turns the gap at the end of a row that is about to wrap into
// spaces, which keeps the words on either side of it apart.
func (r *row) padWithSpace() {
	for x := r.length(); x < len(r.cells); x++ {
		r.cells[x].r = ' '
	}
}
