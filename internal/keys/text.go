// Package keys turns text and key names into the bytes that xterm sends for them.
package keys

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Unescape expands \n, \r, \t, \xHH (one byte) and \uHHHH (a character, with
// surrogate pairs joined and a lone surrogate as U+FFFD). Any other backslash
// stays, even before another backslash: \x5c is the way to write one before an n.
func Unescape(input string) []byte {
	out := make([]byte, 0, len(input))
	for {
		at := strings.IndexByte(input, '\\')
		if at < 0 {
			return append(out, input...)
		}
		var n int
		out, n = appendEscape(append(out, input[:at]...), input[at:])
		input = input[at+n:]
	}
}

// appendEscape expands the backslash at the start of text, and returns how much of text it used.
func appendEscape(out []byte, text string) ([]byte, int) {
	if len(text) > 1 {
		if i := strings.IndexByte("nrt", text[1]); i >= 0 {
			return append(out, "\n\r\t"[i]), len(`\n`)
		}
	}
	if b, ok := hexEscape(text, `\x`, 2); ok {
		return append(out, byte(b)), len(`\xHH`)
	}
	r, ok := hexEscape(text, `\u`, 4)
	if !ok {
		return append(out, '\\'), 1
	}
	const size = len(`\uHHHH`)
	if low, ok := hexEscape(text[size:], `\u`, 4); ok {
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return utf8.AppendRune(out, pair), 2 * size
		}
	}
	return utf8.AppendRune(out, r), size
}

func hexEscape(text, prefix string, digits int) (rune, bool) {
	rest, ok := strings.CutPrefix(text, prefix)
	if !ok || len(rest) < digits {
		return 0, false
	}
	n, err := strconv.ParseUint(rest[:digits], 16, 16)
	return rune(n), err == nil
}

const (
	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"
)

// Typed returns what a terminal sends for text: each newline or CRLF is the
// Enter key. With bracketedPaste, several lines go as one paste, so that an
// editor does not indent them again, and a final newline follows the paste, so
// that it runs. One line is typed. So is text with any control other than tab
// and newline, a lone CR included: it is meant as keys, and could end the paste early.
func Typed(text []byte, bracketedPaste bool) []byte {
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	body := bytes.TrimSuffix(text, []byte("\n"))
	if bracketedPaste && spansLines(body) {
		text = slices.Concat([]byte(pasteStart), body, []byte(pasteEnd), text[len(body):])
	}
	return bytes.ReplaceAll(text, []byte("\n"), []byte("\r"))
}

// IsPaste reports whether Typed made a paste of its text.
func IsPaste(typed []byte) bool { return bytes.HasPrefix(typed, []byte(pasteStart)) }

// spansLines does not count empty lines at either end: they are presses of Enter.
func spansLines(text []byte) bool {
	return bytes.Contains(bytes.Trim(text, "\n"), []byte("\n")) &&
		!bytes.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' })
}
