package screen

import (
	"unicode"

	"golang.org/x/text/width"
)

// maxClusterBytes bounds one cell: a character with its combining marks.
const maxClusterBytes = 64

// runeWidth returns the columns that a character takes. Like wcwidth, which
// the programs that lay out a screen use, it counts each code point alone.
func runeWidth(r rune) int {
	switch {
	case r < 0x300, 0x2500 <= r && r <= 0x259f: // Latin, boxes and blocks
		return 1
	case 0x4e00 <= r && r <= 0x9fff, 0xac00 <= r && r <= 0xd7a3, 0x3041 <= r && r <= 0x3096: // Han, Hangul, Hiragana
		return 2
	case 0x1160 <= r && r <= 0x11ff: // the vowels and finals of a decomposed Hangul syllable
		return 0
	case !unicode.IsLetter(r) && unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}
