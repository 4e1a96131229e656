package screen

import (
	"regexp"
	"strings"
	"testing"
)

func TestTranscript(t *testing.T) {
	for name, c := range map[string]struct{ stream, gone, pending string }{
		"nothing":                   {"", "", ""},
		"a line":                    {"a\r\n", "", "a\n"},
		"no newline":                {"end", "", "end"},
		"a prompt":                  {">>>\x1b[C", "", ">>> "},
		"text below the cursor":     {"a\r\nb\x1b[H", "", "a\nb"},
		"scrolling":                 {"a\r\n\r\nb \r\nc\r\nd", "a\n\n", "b \nc\nd"},
		"a wrapped line":            {"0123456789abc\r\n\r\n", "0123456789", "abc\n\n"},
		"a line of the full width":  {"0123456789\r\na", "", "0123456789\na"},
		"a wide character wrapped":  {"012345678日", "", "012345678日"},
		"a wrapped line cut short":  {"0123456789abc\x1b[1;3H\x1b[K", "", "01\nabc"},
		"the rest of a line erased": {"0123456789abc\r\n\r\n\x1b[H\x1b[2Kx", "0123456789", "\nx"},
		"a redrawn line":            {"10%\r100%\r\n", "", "100%\n"},
		"tabs":                      {"a\tb\r\na\tb\x1b[4Gc", "", "a\tb\na  c    b"},
		"styles end with each line": {"\x1b[1;31ma\r\nb\x1b[22mc\x1b[md", "", "\x1b[1;31ma\x1b[0m\n\x1b[1;31mb\x1b[0;31mc\x1b[0md"},
		"extended colours":          {"\x1b[38:2::1:2:3;48;5;9;58;5;1;4:3ma", "", "\x1b[4;38;2;1;2;3;48;5;9ma\x1b[0m"},
		"a coloured erase":          {"a\x1b[44m\x1b[K\r\n", "", "a\n"},
		"clear":                     {"a\r\nb\r\n\x1b[H\x1b[2J\x1b[3Jc", "a\nb\n", "c"},
		"home and erase below":      {"a\r\nb\x1b[1;1H\x1b[0Jc", "a\nb\n", "c"},
		"an edit of the top row":    {"> a\x1b[1G\x1b[0J> b", "", "> b"},
		"reset":                     {"a\x1b[?1049hb\x1bcc", "a\n", "c"},
		"scroll up":                 {"a\r\nb\r\x1b[S", "a\n", "b\n"},
		"a status line":             {"\x1b[3Hbar\x1b[1;2ra\r\nb\r\nc", "a\n", "b\nc\nbar"},
		"the alternate screen":      {"a\r\n\x1b[?1049h1\n2\n3\n4\x1b[2J", "", "a\n"},
		"format characters":         {"\u202ea\u2066\U000e0041", "", "\u202ea\u2066\U000e0041"},
	} {
		t.Run(name, func(t *testing.T) {
			r := record(10, 3, c.stream)
			equal(t, "transcript", r.transcript.String(), c.gone)
			equal(t, "pending", string(r.Pending()), c.pending)
		})
	}
}

func TestHiddenTextSurvivesWhole(t *testing.T) {
	line := "ok" + strings.Repeat("\U000e0041", 500)
	equal(t, "log", record(10, 3, line).log(), line)
}

func withoutStyles(text string) string {
	return regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(text, "")
}

func TestLogIsWhatWasPrintedAtAnySize(t *testing.T) {
	for seed := range 300 {
		rng := seeded(seed)
		r, printed := record(2+rng.IntN(20), 1+rng.IntN(6), ""), ""
		for range 60 {
			text := randomText(rng)
			printed += text
			r.feed([]byte(text))
			if rng.IntN(8) == 0 {
				r.Resize(2+rng.IntN(20), 1+rng.IntN(6))
			}
		}
		equal(t, "log", withoutStyles(r.log()), withoutStyles(strings.ReplaceAll(printed, "\r", "")))
	}
}

func TestRowsScrollOffAsTheyWerePending(t *testing.T) {
	for seed := range 300 {
		r := record(12, 5, randomStream(seeded(seed), 40)+"\x1b[?47l\x1b[!p\x1b[5H")
		want := r.log()
		r.feed([]byte("\x1b[5S"))
		equal(t, "transcript", r.transcript.String(), want+"\n")
	}
}

func TestResize(t *testing.T) {
	r := record(10, 3, "0123456789ab\r\n$ ")
	r.Resize(20, 3)
	equal(t, "wider", r.Text(), "0123456789ab\n$")
	r.feed([]byte("\x1b[?1049h\x1b[Hfull 日本"))
	r.Resize(6, 2)
	equal(t, "alternate", r.Text(), "full")
	r.feed([]byte("\x1b[?1049lls"))
	equal(t, "narrower", r.Text(), "6789ab\n$ ls")
	equal(t, "log", r.log(), "0123456789ab\n$ ls")
}
