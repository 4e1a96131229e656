package screen

import (
	"slices"
	"unicode/utf8"
)

// What a cell can hold other than one character.
const (
	unwritten    rune = 0
	tabStart     rune = '\t' // unwritten, but a tab jumped from here
	wideTail     rune = -1   // the right half of the cell before
	firstCluster rune = -2   // and below: firstCluster - r indexes row.clusters
)

const tabWidth = 8

type cell struct {
	r     rune
	style style
}

func (c cell) written() bool { return c.r != unwritten && c.r != tabStart }

// A row stores cells only as far as it was written, so that erasing,
// scrolling and transcribing cost as much as the text and not as the width.
type row struct {
	cells     []cell
	rest      style    // of the unwritten cells beyond those
	clusters  []string // characters with their combining marks
	continued bool     // the row above wrapped into this one
}

func (r *row) clear(blank style) {
	r.cells, r.rest, r.clusters, r.continued = r.cells[:0], blank, nil, false
}

func (r *row) at(x int) cell {
	if x < len(r.cells) {
		return r.cells[x]
	}
	return cell{style: r.rest}
}

// extend stores at least n cells.
func (r *row) extend(n int) {
	old := len(r.cells)
	if n <= old {
		return
	}
	r.cells = slices.Grow(r.cells, n-old)[:n]
	fill(r.cells[old:], cell{style: r.rest})
}

func fill(cells []cell, with cell) {
	for i := range cells {
		cells[i] = with
	}
}

// cut erases a wide character that lies across the left edge of column x.
func (r *row) cut(x int, blank style) {
	if x < len(r.cells) && r.cells[x].r == wideTail {
		r.cells[x-1], r.cells[x] = cell{style: blank}, cell{style: blank}
	}
}

// overwrite returns the cells from x up to end, all of which the caller must set.
func (r *row) overwrite(x, end int, blank style) []cell {
	if x < len(r.cells) {
		r.cut(x, blank)
		r.cut(end, blank)
	} else {
		r.extend(x)
	}
	if end > len(r.cells) {
		r.cells = slices.Grow(r.cells, end-len(r.cells))[:end]
	}
	return r.cells[x:end]
}

// erase blanks the cells from x up to end in a row that is cols wide.
func (r *row) erase(x, end, cols int, blank style) {
	switch {
	case x >= cols:
	case end >= cols:
		r.cut(x, blank)
		r.extend(x)
		r.cells, r.rest = r.cells[:x], blank
	default:
		fill(r.overwrite(x, end, blank), cell{style: blank})
	}
}

// insert opens n blank cells at x. Cells pushed past the margin are lost.
func (r *row) insert(x, n, cols int, blank style) {
	n = min(n, cols-x)
	r.cut(x, blank)
	r.cut(cols-n, blank)
	r.extend(min(max(len(r.cells), x)+n, cols))
	copy(r.cells[x+n:], r.cells[x:])
	fill(r.cells[x:x+n], cell{style: blank})
}

// remove closes up n cells at x.
func (r *row) remove(x, n, cols int, blank style) {
	n = min(n, cols-x)
	r.cut(x, blank)
	r.cut(x+n, blank)
	if blank != r.rest {
		r.extend(cols)
	}
	r.extend(x + n)
	r.cells, r.rest = slices.Delete(r.cells, x, x+n), blank
}

// length is the number of columns up to the last one written.
func (r *row) length() int {
	n := len(r.cells)
	for n > 0 && !r.cells[n-1].written() {
		n--
	}
	return n
}

// blank reports whether the row holds nothing but spaces.
func (r *row) blank() bool {
	return !slices.ContainsFunc(r.cells, func(c cell) bool { return c.written() && c.r != ' ' })
}

// wrapsInto reports whether next carries on this row's line. A row that was
// since cut short of the margin ends its line, whatever next remembers.
func (r *row) wrapsInto(next *row, cols int) bool {
	if !next.continued {
		return false
	}
	n := r.length()
	return n == cols || n == cols-1 && next.at(1).r == wideTail
}

// text returns what a written cell of this row shows.
func (r *row) text(c cell) string {
	if c.r <= firstCluster {
		return r.clusters[firstCluster-c.r]
	}
	return string(c.r)
}

// combine adds a mark to the character at x, unless that cell is full.
func (r *row) combine(x int, mark rune) bool {
	r.extend(x + 1)
	if r.cells[x].r == wideTail {
		x--
	}
	c, base := &r.cells[x], " "
	if c.written() {
		base = r.text(*c)
	}
	if len(base)+utf8.RuneLen(mark) > maxClusterBytes {
		return false
	}
	if c.r <= firstCluster {
		r.clusters[firstCluster-c.r] = base + string(mark)
		return true
	}
	if len(r.clusters) > 2*len(r.cells) {
		r.dropUnusedClusters()
	}
	c.r = r.addCluster(base + string(mark))
	return true
}

func (r *row) addCluster(text string) rune {
	r.clusters = append(r.clusters, text)
	return firstCluster - rune(len(r.clusters)-1)
}

// dropUnusedClusters keeps a row that is redrawn for ever from growing.
func (r *row) dropUnusedClusters() {
	old := r.clusters
	r.clusters = nil
	for x, c := range r.cells {
		if c.r <= firstCluster {
			r.cells[x].r = r.addCluster(old[firstCluster-c.r])
		}
	}
}
