package keys

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestEncode(t *testing.T) {
	for names, want := range map[string]string{
		"Enter return C-m": "\r", "Tab": "\t", "Escape ESC C-[": "\x1b", "Backspace C-?": "\x7f", "Space": " ",
		"Delete del": "\x1b[3~", "Insert": "\x1b[2~", "PageUp page_up": "\x1b[5~", "PageDown PgDn page-down": "\x1b[6~",
		"Up ArrowUp": "\x1b[A", "Down": "\x1b[B", "Right": "\x1b[C", "Left": "\x1b[D", "Home": "\x1b[H", "End": "\x1b[F",
		"F1": "\x1bOP", "f4": "\x1bOS", "F5": "\x1b[15~", "F6": "\x1b[17~", "F9": "\x1b[20~", "F10": "\x1b[21~",
		"F11": "\x1b[23~", "F12": "\x1b[24~", "q": "q", "Q S-q": "Q", "é": "é", "-": "-", "+": "+", "^": "^",
		"C-c ctrl+c Ctrl-C ^C CONTROL+c": "\x03", "C-Space C-@ C-2": "\x00", `C-\`: "\x1c", "C-_ C-/ C--": "\x1f", "^^": "\x1e",
		"M-x Alt+x": "\x1bx", "M-X": "\x1bX", "M--": "\x1b-", "C-M-a M-C-a": "\x1b\x01", "M-Enter": "\x1b\r",
		"S-Tab shift+tab BackTab": "\x1b[Z", "C-Backspace": "\b", "C-Left": "\x1b[1;5D", "ctrl+shift+Up": "\x1b[1;6A",
		"S-F1": "\x1b[1;2P", "M-Delete": "\x1b[3;3~",
	} {
		for name := range strings.FieldsSeq(names) {
			if got, err := Encode(name, false); string(got) != want || err != nil {
				t.Errorf("Encode(%q) = %q, %v; want %q", name, got, err, want)
			}
		}
	}
}

func TestApplicationCursor(t *testing.T) {
	for name, want := range map[string]string{"Up": "\x1bOA", "End": "\x1bOF", "C-Up": "\x1b[1;5A", "PageUp": "\x1b[5~"} {
		if got, err := Encode(name, true); string(got) != want || err != nil {
			t.Errorf("Encode(%q) = %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestRefusalGivesTheFormsAndNotTheName(t *testing.T) {
	for _, name := range []string{"", "hunter2", "F13", "F0", "ctrl+", "Hyper-x", "C-é", "\xff", "C-c C-c"} {
		err := Check(name)
		if err == nil || !strings.Contains(err.Error(), "C-") || name != "" && strings.Contains(err.Error(), name) {
			t.Errorf("Check(%q) = %v", name, err)
		}
	}
}

func TestUnescape(t *testing.T) {
	for input, want := range map[string]string{
		`a\n\r\tb`: "a\n\r\tb", `\x1b\x1B\xff`: "\x1b\x1b\xff", `\u00e9\u65E5`: "é日", `\ud83d\ude00`: "😀",
		`\ud83dx\ude00`: "\ufffdx\ufffd", `\ud83d\u0041`: "\ufffdA", `\d+\.\`: `\d+\.\`, `\x1\xzz\x+1\u123`: `\x1\xzz\x+1\u123`,
		`a\\b`: `a\\b`, `\\n`: "\\\n", `\x5cn\x5cu0041`: `\n\u0041`,
	} {
		if got := Unescape(input); string(got) != want {
			t.Errorf("Unescape(%q) = %q, want %q", input, got, want)
		}
	}
}

func TestTyped(t *testing.T) {
	for _, c := range []struct{ text, typed, pasted string }{
		{"ls\n", "ls\r", "ls\r"},
		{"\n\n", "\r\r", "\r\r"},
		{"pass\n\n", "pass\r\r", "pass\r\r"},
		{"a\r\n\tb\r\n", "a\r\tb\r", "\x1b[200~a\r\tb\x1b[201~\r"},
		{"a\nb", "a\rb", "\x1b[200~a\rb\x1b[201~"},
		{"a\nb\n\n", "a\rb\r\r", "\x1b[200~a\rb\r\x1b[201~\r"},
		{"ia\nb\x1b:wq\n", "ia\rb\x1b:wq\r", "ia\rb\x1b:wq\r"},
		{"a\nb\u009b201~", "a\rb\u009b201~", "a\rb\u009b201~"},
	} {
		for paste, want := range map[bool]string{false: c.typed, true: c.pasted} {
			if got := Typed([]byte(c.text), paste); string(got) != want {
				t.Errorf("Typed(%q, %t) = %q, want %q", c.text, paste, got, want)
			}
		}
	}
}

// checkInput checks what holds for any string, as text and as a key's name.
func checkInput(t *testing.T, input string) {
	t.Helper()
	var escaped strings.Builder
	for _, b := range []byte(input) {
		fmt.Fprintf(&escaped, `\x%02x`, b)
	}
	if got := Unescape(escaped.String()); string(got) != input {
		t.Fatalf("%q came back as %q", input, got)
	}
	if got := Unescape(input); len(got) > len(input) || !strings.Contains(input, `\`) && string(got) != input {
		t.Fatalf("Unescape(%q) = %q", input, got)
	}

	text := []byte(input)
	typed, pasted := Typed(text, false), Typed(text, true)
	if string(text) != input || bytes.Contains(typed, []byte("\n")) {
		t.Fatalf("typing %q gave %q and left %q", input, typed, text)
	}
	if !bytes.Equal(typed, pasted) {
		inside, after, closed := strings.Cut(strings.TrimPrefix(string(pasted), pasteStart), pasteEnd)
		if !closed || inside+after != string(typed) || after != "" && after != "\r" {
			t.Fatalf("pasting %q gave %q", input, pasted)
		}
	}

	if sent, err := Encode(input, true); (err == nil) != (len(sent) > 0) || (err == nil) != (Check(input) == nil) {
		t.Fatalf("Encode(%q) = %q, %v", input, sent, err)
	}
}

func TestRandomInput(t *testing.T) {
	pieces := []string{`\`, `\x`, `\u`, "d83d", "de00", "n", "a", "\n", "\r", "\t", pasteEnd, "\xff", "é", "C-", "M-", "^", "+", "Up"}
	rng := rand.New(rand.NewPCG(1, 0))
	for range 20000 {
		var input strings.Builder
		for range rng.IntN(8) {
			input.WriteString(pieces[rng.IntN(len(pieces))])
		}
		checkInput(t, input.String())
	}
}

func FuzzInput(f *testing.F) {
	for _, input := range []string{"ctrl+shift+Up", `\ud83d\ude00\x1b\n`, "a\r\nb\n"} {
		f.Add(input)
	}
	f.Fuzz(checkInput)
}
