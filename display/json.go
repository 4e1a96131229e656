package display

import (
	"bytes"
	"encoding/json"
	"unicode/utf16"
	"unicode/utf8"
)

// MarshalJSON encodes v as compact JSON with no newline and no HTML escaping.
// Whatever the escaping rule makes visible is written as a \u escape, so the
// document is safe to show and decodes to the original text.
func MarshalJSON(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	return escapeJSON(buf.Bytes()[:buf.Len()-1]), nil
}

// escapeJSON relies on compact JSON being printable ASCII outside its strings.
func escapeJSON(doc []byte) []byte {
	var r rule
	n := r.keep(doc)
	if n == len(doc) {
		return doc
	}
	out := make([]byte, 0, len(doc)+64)
	for n < len(doc) {
		out = append(out, doc[:n]...)
		c, size := utf8.DecodeRune(doc[n:])
		if c > 0xffff {
			var high rune
			high, c = utf16.EncodeRune(c)
			out = appendHex(append(out, `\u`...), high, 4)
		}
		out = appendHex(append(out, `\u`...), c, 4)
		doc, r = doc[n+size:], rule{}
		n = r.keep(doc)
	}
	return append(out, doc...)
}
