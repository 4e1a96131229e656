package screen

// The character sets that differ from ASCII, by the letter that designates them.
const (
	lineDrawing = '0'
	british     = 'A'
)

// lineDrawingRunes replace the characters from ` to ~.
var lineDrawingRunes = [...]rune{
	'◆', '▒', '␉', '␌', '␍', '␊', '°', '±', '␤', '␋', '┘', '┐', '┌', '└', '┼', '⎺',
	'⎻', '─', '⎼', '⎽', '├', '┤', '┴', '┬', '│', '≤', '≥', 'π', '≠', '£', '·',
}

type charsets struct {
	slots  [4]byte // G0 to G3
	active uint8
}

func (c *charsets) translates() bool {
	set := c.slots[c.active]
	return set == lineDrawing || set == british
}

// translate returns the character that a printable ASCII byte stands for.
func (c *charsets) translate(b byte) rune {
	switch set := c.slots[c.active]; {
	case set == lineDrawing && b >= '`':
		return lineDrawingRunes[b-'`']
	case set == british && b == '#':
		return '£'
	}
	return rune(b)
}
