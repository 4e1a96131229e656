//go:build unix

package display

import (
	"testing"

	"github.com/creack/pty"
)

func TestTerminal(t *testing.T) {
	master, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer master.Close()
	defer tty.Close()
	if err := pty.Setsize(master, &pty.Winsize{Cols: 91, Rows: 17}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		term, noColor, mode string
		color               bool
	}{
		{"xterm", "", "auto", true},
		{"xterm", "1", "auto", false},
		{"dumb", "", "auto", false},
		{"xterm", "1", "always", true},
		{"xterm", "", "never", false},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		console := NewConsole(tty, tty, tty)
		if err := console.SetColor(c.mode); err != nil {
			t.Fatal(err)
		}
		s := console.Err
		if cols, rows := s.Size(); !s.IsTerminal() || s.Color() != c.color || cols != 91 || rows != 17 {
			t.Errorf("%+v: terminal %v, colour %v, size %d by %d", c, s.IsTerminal(), s.Color(), cols, rows)
		}
	}
}
