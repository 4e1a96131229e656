package screen

import (
	"reflect"
	"runtime"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// checkStream checks what holds for every stream: how it is split makes no
// difference, the log is text, and the screen can be painted and resized.
func checkStream(t *testing.T, stream []byte, cols, rows int) {
	t.Helper()
	whole, split := record(cols, rows, string(stream)), record(cols, rows, "")
	for i := range stream {
		split.feed(stream[i : i+1])
	}
	equal(t, "log, a byte at a time", split.log(), whole.log())
	equal(t, "answers, a byte at a time", split.answers.String(), whole.answers.String())
	if got, want := split.Frame(), whole.Frame(); !reflect.DeepEqual(got, want) {
		t.Fatalf("frame, a byte at a time:\n got %+v\nwant %+v", got, want)
	}
	for _, size := range [][2]int{{cols/2 + 1, rows + 2}, {cols + 3, rows / 2}} {
		checkShape(t, whole.Screen)
		checkHarmless(t, NewPainter().Paint(whole.Frame(), cols, rows))
		whole.Resize(size[0], size[1])
		checkShape(t, whole.Screen)
		whole.feed(stream)
	}
	log := withoutStyles(whole.log())
	if !utf8.ValidString(log) || strings.ContainsFunc(log, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
		t.Fatalf("the log is not text: %q", log)
	}
}

func checkShape(t *testing.T, s *Screen) {
	t.Helper()
	for _, g := range []*grid{s.primary, s.grid} {
		if len(g.lines) != s.rows || g.x < 0 || g.x > s.cols || g.y < 0 || g.y >= s.rows {
			t.Fatalf("%d rows and a cursor at %d,%d on a screen of %d × %d", len(g.lines), g.x, g.y, s.cols, s.rows)
		}
		for _, r := range g.lines {
			if len(r.cells) > s.cols || r.at(0).r == wideTail {
				t.Fatalf("a row does not fit: %v", r.cells)
			}
			for x, c := range r.cells {
				first, _ := utf8.DecodeRuneInString(r.text(c))
				if wide := c.r != wideTail && runeWidth(first) == 2; wide != (r.at(x+1).r == wideTail) {
					t.Fatalf("half a wide character at %d: %v", x, r.cells)
				}
			}
		}
	}
}

func TestHostileStreams(t *testing.T) {
	for seed := range 300 {
		rng := seeded(seed)
		checkStream(t, []byte(hostileStream(rng, 60)), rng.IntN(20), rng.IntN(8))
	}
}

func FuzzScreen(f *testing.F) {
	for seed := range 20 {
		f.Add([]byte(hostileStream(seeded(seed), 20)), uint8(seed), uint8(seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte, cols, rows uint8) {
		checkStream(t, stream, int(cols%40), int(rows%10))
	})
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestMemoryIsBounded(t *testing.T) {
	for name, c := range map[string]struct {
		start, again string
		limit        int
	}{
		"a line":          {"", "x", 128 << 10},
		"a title":         {"\x1b]0;", "x", 32 << 10},
		"a DCS string":    {"\x1bP", "x", 32 << 10},
		"parameters":      {"\x1b[", "1;", 32 << 10},
		"repeats":         {"", "x\x1b[999999999b" + strings.Repeat("\x00", 200), 128 << 10},
		"combining marks": {"e", "\u0301", 512 << 10},
		"a redrawn mark":  {"", "\re\u0301", 32 << 10},
	} {
		chunk := []byte(strings.Repeat(c.again, 2*c.limit/len(c.again)))
		before := liveHeap()
		s := New(120, 30, Hooks{Transcript: func([]byte) {}})
		_, _ = s.Write([]byte(c.start))
		_, _ = s.Write(chunk)
		if grown := liveHeap() - before; grown > c.limit {
			t.Errorf("%s without end: the screen holds %d bytes, want at most %d", name, grown, c.limit)
		}
		runtime.KeepAlive(s)
		runtime.KeepAlive(chunk)
	}
}
