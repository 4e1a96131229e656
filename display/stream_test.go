package display

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// written returns what use writes to a console that is on a file.
func written(t *testing.T, use func(*Console)) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	c := NewConsole(nil, file, file)
	use(c)
	c.Close()
	data, err := os.ReadFile(file.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func mustWrite(t *testing.T, w io.Writer, pieces ...string) {
	t.Helper()
	for _, p := range pieces {
		if n, err := io.WriteString(w, p); n != len(p) || err != nil {
			t.Errorf("wrote %d of %d bytes: %v", n, len(p), err)
		}
	}
}

func TestStreamKeepsSplitCharactersWhole(t *testing.T) {
	long := strings.Repeat("日", writeChunk)
	got := written(t, func(c *Console) { mustWrite(t, c.Out, "\xe2\x80", "\xae\xc3", "\xa9\x1b", long, "\xe2") })
	if got != `\u202eé\x1b`+long+`\xe2` {
		t.Errorf("got %.40q...%q", got, got[len(got)-10:])
	}
}

func TestConcurrentWritesStayWhole(t *testing.T) {
	got := written(t, func(c *Console) {
		var writers sync.WaitGroup
		for range 50 {
			writers.Go(func() { mustWrite(t, c.Out, "é\a\n") })
			writers.Go(func() { mustWrite(t, c.Out.Job(), "é\x1b", "[H") })
		}
		writers.Wait()
	})
	if strings.Count(got, `é\x07`+"\n") != 50 || strings.Count(got, "é") != 100 || strings.Contains(got, "[") {
		t.Errorf("got %q", got)
	}
}

func TestJobStyleEndsBeforeOwnWordsAndAtClose(t *testing.T) {
	got := written(t, func(c *Console) {
		if err := c.SetColor("Always"); err != nil {
			t.Fatal(err)
		}
		job := c.Out.Job()
		mustWrite(t, job, "\x1b[31ma")
		mustWrite(t, c.Out, "b")
		mustWrite(t, job, "\x1b[32mc\r")
		if err := job.Close(); err != nil {
			t.Error(err)
		}
		if _, err := job.Write([]byte("late")); err == nil {
			t.Error("a closed job writer takes more")
		}
		mustWrite(t, c.Out.Job(), "\x1b[33md")
	})
	if want := "\x1b[31ma\x1b[0mb\x1b[32mc\\x0d\x1b[0m\x1b[33md\x1b[0m"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJSON(t *testing.T) {
	got := written(t, func(c *Console) {
		if err := c.Out.JSON([]string{"<é>&\x7f\u009b\u202e\U000e0041👨\u200d👩"}); err != nil {
			t.Error(err)
		}
	})
	if want := `["<é>&\u007f\u009b\u202e\udb40\udc41` + "👨\u200d👩\"]\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFileIsNoTerminal(t *testing.T) {
	written(t, func(c *Console) {
		if cols, rows := c.Out.Size(); c.Out.IsTerminal() || c.Out.Color() || cols != 0 || rows != 0 {
			t.Error("a file passes for a terminal")
		}
		if err := c.SetColor("secret"); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("a bad mode gives %v", err)
		}
	})
}

func TestWriteErrorsAreReturned(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	_ = r.Close()
	s := NewConsole(nil, w, w).Out
	_, jobErr := s.Job().Write([]byte("a"))
	if jobErr == nil || s.Printf("a") == nil || s.JSON(1) == nil {
		t.Error("a write to a broken pipe succeeds")
	}
}
