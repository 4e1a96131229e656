package screen

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var painterSequences = regexp.MustCompile(`\x1b\[[0-9;]*[mHKABC]|\x1b\[[0-6] q|\x1b[=>]|[\r\n]|` +
	`\x1b\[\?(1|7|9|25|1000|100[2-6]|101[56]|1049|2004|2026)[hl]`)

func checkHarmless(t *testing.T, painted []byte) {
	t.Helper()
	text := painterSequences.ReplaceAllString(string(painted), "")
	harmful := func(r rune) bool {
		return r != '\u200c' && r != '\u200d' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
	}
	if !utf8.Valid(painted) || strings.ContainsFunc(text, harmful) {
		t.Fatalf("the painter wrote %q", painted)
	}
}

// looks is what a person sees of a screen.
func looks(s *Screen) Frame {
	f := s.Frame()
	if f.Alternate != nil {
		f.Primary, f.Alternate = *f.Alternate, nil
	}
	for y, line := range f.Primary.Lines {
		f.Primary.Lines[y] = Line{Text: strings.TrimRight(line.Text, " ")}
	}
	for n := len(f.Primary.Lines); n > 0 && f.Primary.Lines[n-1].Text == ""; n-- {
		f.Primary.Lines = f.Primary.Lines[:n-1]
	}
	return f
}

func sameLooks(t *testing.T, person, job *recorder) {
	t.Helper()
	if got, want := looks(person.Screen), looks(job.Screen); !reflect.DeepEqual(got, want) {
		t.Fatalf("the person's terminal:\n got %#v\nwant %#v", got, want)
	}
}

func throughJSON(t *testing.T, f Frame) (received Frame) {
	t.Helper()
	data, err := json.Marshal(f)
	if err == nil {
		err = json.Unmarshal(data, &received)
	}
	if err != nil {
		t.Fatal(err)
	}
	return received
}

func TestPainterMirrorsTheScreenAndLeavesNoTrace(t *testing.T) {
	for seed := range 150 {
		rng := seeded(seed)
		cols, rows := 4+rng.IntN(20), 2+rng.IntN(6)
		job, person, p := record(cols, rows, ""), record(cols, rows, "$ a\r\n"), NewPainter()
		person.feed(p.Enter())
		for range 10 {
			job.feed([]byte(randomStream(rng, 12)))
			person.feed(p.Paint(throughJSON(t, job.Frame()), cols, rows))
			sameLooks(t, person, job)
			equal(t, "a second paint", string(p.Paint(job.Frame(), cols, rows)), "")
		}
		person.feed(p.Leave())
		untouched := record(cols, rows, "$ a\r\n")
		sameLooks(t, person, untouched)
		equal(t, "settings", person.settings, untouched.settings)
		equal(t, "pen", person.pen, style{})
		equal(t, "a second leave", string(p.Leave()), "")
	}
}

func TestPainterDrawsOnlyChangedRows(t *testing.T) {
	for _, p := range []*Painter{NewPainter(), NewInlinePainter()} {
		job := record(20, 4, "first\r\nsecond")
		p.Paint(job.Frame(), 20, 4)
		job.feed([]byte("!"))
		if painted := string(p.Paint(job.Frame(), 20, 4)); strings.Contains(painted, "first") || !strings.Contains(painted, "second!") {
			t.Errorf("painted %q", painted)
		}
	}
}

func TestPainterClipsAroundTheCursor(t *testing.T) {
	job, person := record(20, 5, "a\r\nb\r\nabc日本\r\n0123456789"), record(4, 2, "")
	person.feed(NewPainter().Paint(job.Frame(), 4, 2))
	equal(t, "screen", person.Text(), "abc\n0123")
}

func TestPainterKeepsJoinersInEmojiAndScripts(t *testing.T) {
	job, person := record(40, 1, "👩\u200d💻 می\u200cشود a\u200db\u202ec"), record(40, 1, "")
	person.feed(NewPainter().Paint(job.Frame(), 40, 1))
	equal(t, "screen", person.Text(), "👩\u200d💻 می\u200cشود abc")
}

func paintDamaged(t *testing.T, text string, n, cols, rows int) {
	t.Helper()
	page := Page{Lines: []Line{{text, true}, {text, n%2 == 0}}, CursorX: n, CursorY: n}
	f := Frame{Cols: n, Rows: -n, Primary: page, CursorShape: n, Modes: Modes{Mouse: MouseTracking(n), MouseEncoding: MouseEncoding(n)}}
	for _, p := range []*Painter{NewPainter(), NewInlinePainter()} {
		p.Scrolled([]byte(text))
		checkHarmless(t, slices.Concat(p.Enter(), p.Paint(f, cols, rows), p.Paint(Frame{Alternate: &page}, rows, cols),
			p.Paint(f, cols/2, rows/2), p.Leave()))
	}
}

func TestDamagedFramesAreHarmless(t *testing.T) {
	for seed := range 150 {
		rng := seeded(seed)
		paintDamaged(t, hostileStream(rng, 20), pick(rng, -1, 0, 3, 47, 1<<30), rng.IntN(30)-1, rng.IntN(8)-1)
	}
}

func FuzzPainter(f *testing.F) {
	f.Add(hostileStream(seeded(0), 20), 1, int8(10), int8(3))
	f.Fuzz(func(t *testing.T, text string, n int, cols, rows int8) {
		paintDamaged(t, text, n, int(cols), int(rows))
	})
}
