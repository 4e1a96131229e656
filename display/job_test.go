package display

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

// tamed returns what a job's text becomes when it arrives step bytes at a time.
func tamed(text string, step int, terminal, color bool) string {
	s := &Stream{terminal: terminal, sequences: terminal}
	s.color.Store(color)
	w := jobWriter{stream: s}
	var out, held []byte
	for len(text) > 0 {
		n := min(step, len(text))
		held, text = append(held, text[:n]...), text[n:]
		out, n = w.tame(out, held, false)
		held = held[n:]
	}
	out, _ = w.tame(out, held, true)
	return string(s.unstyle(out))
}

func TestJobOutput(t *testing.T) {
	long := strings.Repeat("x", maxStringBytes)
	for _, c := range []struct{ name, in, terminal, pipe string }{
		{"colour", "\x1b[1;31ma\x1b[mb", "\x1b[1;31ma\x1b[mb" + resetStyle, "ab"},
		{"colour operands", "\x1b[38;5;8;48;2;8;10;20;4:3ma", "\x1b[38;5;8;48;2;8;10;20;4:3ma" + resetStyle, "a"},
		{"conceal and fonts", "\x1b[8m\x1b[0008m\x1b[12;32;08ma", "\x1b[32ma" + resetStyle, "a"},
		{"key modifiers end in m too", "\x1b[>4;2ma", "a", "a"},
		{"redraw", "1%\r\x1b[2K2%\x1b[1G3%\r\n", "1%\r\x1b[2K2%\r3%\r\n", `1%\x0d2%3%` + "\n"},
		{"cursor", "\x1b[2J\x1b[H\x1b[5A\x1b[?1049h\x1bc\x1b(0\x1b7a", "a", "a"},
		{"title and clipboard", "\x1b]0;é\a\x1b]52;c;aGk=\x1b\\\x1bP+q\x1b\\a", "a", "a"},
		{"link", "\x1b]8;;http://x\x1b\\a\x1b]8;;\x1b\\", "a", "a"},
		{"stray controls", "a\b\a\x0e\u009b6n", `a\x08\x07\x0e\u009b6n`, `a\x08\x07\x0e\u009b6n`},
		{"string cut by a line", "\x1b]0;a\nb\a", `\x1b]0;a` + "\n" + `b\x07`, `\x1b]0;a` + "\n" + `b\x07`},
		{"endless string", "\x1b]" + long + "\a", `\x1b]` + long + `\x07`, `\x1b]` + long + `\x07`},
		{"cut at the end", "a\x1b[3", `a\x1b[3`, `a\x1b[3`},
		{"character around a sequence", "\xc2\x1b[H\x9b", `\xc2\x9b`, `\xc2\x9b`},
	} {
		for _, step := range []int{1, 3, len(c.in)} {
			if got := tamed(c.in, step, true, true); got != c.terminal {
				t.Errorf("%s, on a terminal, by %d: got %q, want %q", c.name, step, got, c.terminal)
			}
			if got := tamed(c.in, step, false, false); got != c.pipe {
				t.Errorf("%s, on a pipe, by %d: got %q, want %q", c.name, step, got, c.pipe)
			}
		}
	}
}

func jobChecker() func(*testing.T, []byte) {
	colour, redraw := regexp.MustCompile(`\x1b\[[0-9;:]*m`), regexp.MustCompile(`\x1b\[[012]?K|\r`)
	return func(t *testing.T, text []byte) {
		for mode := range 4 {
			terminal, color := mode&1 != 0, mode&2 != 0
			got := tamed(string(text), len(text), terminal, color)
			if split := tamed(string(text), 1, terminal, color); split != got {
				t.Fatalf("%+q gives %+q whole and %+q a byte at a time", text, got, split)
			}
			if color {
				if styles := colour.FindAllString(got, -1); len(styles) > 0 && styles[len(styles)-1] != resetStyle {
					t.Fatalf("%+q leaves a style in force: %+q", text, got)
				}
				got = colour.ReplaceAllString(got, "")
			}
			if terminal {
				got = redraw.ReplaceAllString(got, "")
			}
			checkPrintable(t, got)
		}
	}
}

func TestRandomJobOutput(t *testing.T) {
	r, check := rand.New(rand.NewPCG(5, 6)), jobChecker()
	for range 5000 {
		check(t, trickyText(r))
	}
}

func FuzzJob(f *testing.F) {
	r := rand.New(rand.NewPCG(7, 8))
	for range 20 {
		f.Add(trickyText(r))
	}
	f.Fuzz(jobChecker())
}

func BenchmarkJob(b *testing.B) {
	src := []byte(strings.Repeat("\x1b[32mok\x1b[0m  \texample.com/some/package\t0.012s  coverage: 81.5% of statements\r\n", 400))
	w := jobWriter{stream: &Stream{terminal: true, sequences: true}}
	w.stream.color.Store(true)
	var dst []byte
	b.SetBytes(int64(len(src)))
	for b.Loop() {
		dst, _ = w.tame(dst[:0], src, false)
	}
}
