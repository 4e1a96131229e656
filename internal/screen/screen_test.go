package screen

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func recordings(t testing.TB) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("testdata", "*.bin"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no recordings: %v", err)
	}
	return paths
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func TestRecordedProgramsLookAsInXtermJS(t *testing.T) {
	for _, path := range recordings(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			stream := readFile(t, path)
			want := strings.TrimRight(string(readFile(t, strings.TrimSuffix(path, "bin")+"txt")), "\n")
			equal(t, "screen", record(120, 30, string(stream)).Text(), want)
			checkStream(t, stream, 120, 30)
		})
	}
}

func TestSequences(t *testing.T) {
	for name, c := range map[string]struct{ stream, want string }{
		"a full row wraps late":        {"0123456789\r\nx", "0123456789\nx"},
		"erase at a pending wrap":      {"0123456789\x1b[Kx", "0123456789\nx"},
		"autowrap off":                 {"\x1b[?7l0123456789ab", "012345678b"},
		"reverse wrap":                 {"\x1b[?45h0123456789a\b\bx", "012345678x\na"},
		"wide character at the margin": {"012345678日", "012345678\n日"},
		"left half overwritten":        {"日本\rx", "x 本"},
		"right half overwritten":       {"日本\x1b[2Gx", " x本"},
		"wide character pushed off":    {"01234567日\r\x1b[@", " 01234567"},
		"mark after a style":           {"e\x1b[1m\u0301x\x1b[3Gy", "e\u0301xy"},
		"insert mode":                  {"abc\r\x1b[4hx", "xabc"},
		"insert, delete, erase":        {"abcdef\r\x1b[2P\x1b[@\x1b[3G\x1b[2X", " c  f"},
		"insert and delete lines":      {"a\r\nb\r\nc\x1b[H\x1b[M\x1b[2H\x1b[L", "b\n\nc"},
		"erase above":                  {"a\r\nbcd\r\ne\x1b[2;2H\x1b[1J", "\n  d\ne"},
		"region":                       {"a\r\nb\r\nc\r\nd\x1b[2;3r\x1b[3H\nx", "a\nc\nx\nd"},
		"region past the screen":       {"a\x1b[1;50r\x1bM", "\na"},
		"origin mode":                  {"\x1b[2;3r\x1b[?6ha\x1b[9;3Hb", "\na\n  b"},
		"tab stops":                    {"\x1b[3g\x1b[4G\x1bH\r\ta\tb\r\x1b[2I\x1b[Zc", "   c     b"},
		"shift columns":                {"abcd\x1b[ @\x1b[2G\x1b['}", "b cd"},
		"line drawing":                 {"\x1b(0lqk\x1b(Bq\x1b)0\x0ex\x0fx", "┌─┐q│x"},
		"repeat":                       {"a\x1b[3b\r\n\x1b[3b", "aaaa"},
		"saved cursor":                 {"a\x1b7\r\nb\x1b8c", "ac\nb"},
		"alternate screen":             {"a\x1b[?1049h\r\nb\x1b[?1049lc", "ac"},
		"strings are swallowed":        {"a\x1b]0;日\ab\x1bPx\x1b\\c\x1b_x\u009cd", "abcd"},
		"cancelled sequence":           {"\x1b[3\x18a\x1b]0;\x1ab", "ab"},
		"control inside a sequence":    {"ab\x1b[\r1Cc", "ac"},
		"C1 control":                   {"a\u009b2Cb", "a  b"},
		"invalid UTF-8":                {"a\xe9b\xe6\x97c", "a\ufffdb\ufffd\ufffdc"},
		"huge parameters":              {"\x1b[99999999999999999999;99999999999999999999Hx", "\n\n\n         x"},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "screen", record(10, 4, c.stream).Text(), c.want)
			checkStream(t, []byte(c.stream), 10, 4)
		})
	}
}

func TestAnswers(t *testing.T) {
	for query, want := range map[string]string{
		"\x1b[6n":                              "\x1b[1;1R",
		"\n0123456789\x1b[?6n":                 "\x1b[?2;10R",
		"\x1b[2;4r\x1b[?6h\n\x1b[6n":           "\x1b[2;1R",
		"\x1b[5n":                              "\x1b[0n",
		"\x1b[c\x1b[>c":                        "\x1b[?1;2c\x1b[>0;276;0c",
		"\x1b[18t":                             "\x1b[8;4;10t",
		"\x1b[?2004h\x1b[?2004$p\x1b[?1$p":     "\x1b[?2004;1$y\x1b[?1;2$y",
		"\x1b[?777$p\x1b[4$p":                  "\x1b[?777;0$y\x1b[4;2$y",
		"\x1b]11;?\a":                          "\x1b]11;rgb:0000/0000/0000\a",
		"\x1b]4;196;?\x1b\\":                   "\x1b]4;196;rgb:ffff/0000/0000\x1b\\",
		"\x1b[1;31m\x1bP$qm\x1b\\":             "\x1bP1$r0;1;31m\x1b\\",
		"\x1bP$qreboot\x1b\\":                  "\x1bP0$r\x1b\\",
		"\x1b]0;reboot\a\x1b[21t\x1b[20t\x05":  "",
		"\x1b]52;c;?\a\x1b]4;reboot;?\a\x1b[u": "",
	} {
		equal(t, "answer to "+query, record(10, 4, query).answers.String(), want)
	}
}

func TestModes(t *testing.T) {
	r := record(10, 4, "\x1b[?1;1002;1004;1006;2004;1049h\x1b=")
	equal(t, "modes", r.Modes(), Modes{true, true, true, true, 1002, 1006})
	equal(t, "alternate", r.Alternate(), true)
	r.feed([]byte("\x1bc"))
	equal(t, "modes after a reset", r.Modes(), Modes{})
	equal(t, "alternate after a reset", r.Alternate(), false)
}

func TestSizeIsClamped(t *testing.T) {
	s := New(-1, 0, Hooks{})
	cols, rows := s.Size()
	equal(t, "smallest", [2]int{cols, rows}, [2]int{2, 1})
	s.Resize(1<<30, 1<<30)
	cols, rows = s.Size()
	equal(t, "largest", [2]int{cols, rows}, [2]int{MaxCols, MaxRows})
}
