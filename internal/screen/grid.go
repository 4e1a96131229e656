package screen

import "slices"

// A grid is the primary or the alternate screen.
type grid struct {
	lines       []*row
	x, y        int // x equals the width while a wrap is pending
	top, bottom int // the scroll region, inclusive
	saved       savedCursor
}

type savedCursor struct {
	x, y     int
	pen      style
	charsets charsets
}

func newGrid(rows int) *grid {
	g := &grid{bottom: rows - 1}
	g.setHeight(rows)
	return g
}

// setHeight adds or drops rows at the bottom.
func (g *grid) setHeight(rows int) {
	kept := g.lines
	g.lines = make([]*row, rows)
	for y := copy(g.lines, kept); y < rows; y++ {
		g.lines[y] = &row{}
	}
}

func (g *grid) eraseRows(from, to int, blank style) {
	for _, r := range g.lines[from:to] {
		r.clear(blank)
	}
}

// used is the number of rows down to the last that holds text.
func (g *grid) used() int {
	n := len(g.lines)
	for n > 0 && g.lines[n-1].blank() {
		n--
	}
	return n
}

// wraps reports whether row y's line goes on in the row below.
func (g *grid) wraps(y, cols int) bool {
	return y+1 < len(g.lines) && g.lines[y].wrapsInto(g.lines[y+1], cols)
}

func (g *grid) inRegion() bool { return g.top <= g.y && g.y <= g.bottom }

// pullUp drops n rows at y and adds blank ones at the bottom of the region.
func (g *grid) pullUp(y, n int, blank style) {
	lines := g.lines[y : g.bottom+1]
	n = min(n, len(lines))
	g.eraseRows(y, y+n, blank)
	rotate(lines, n)
}

// pushDown adds n blank rows at y and drops as many at the bottom of the region.
func (g *grid) pushDown(y, n int, blank style) {
	lines := g.lines[y : g.bottom+1]
	n = min(n, len(lines))
	rotate(lines, len(lines)-n)
	g.eraseRows(y, y+n, blank)
}

// rotate moves the first n rows to the end.
func rotate(lines []*row, n int) {
	if n == 1 {
		first := lines[0]
		copy(lines, lines[1:])
		lines[len(lines)-1] = first
		return
	}
	slices.Reverse(lines[:n])
	slices.Reverse(lines[n:])
	slices.Reverse(lines)
}
