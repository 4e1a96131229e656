package display

import (
	"fmt"
	"os"
	"strings"
)

// Console is a process's three standard streams, with the outputs made safe.
type Console struct {
	In       *os.File
	Out, Err *Stream
}

// Open returns the console of this process. Close it before exiting.
func Open() *Console {
	return NewConsole(os.Stdin, os.Stdout, os.Stderr)
}

// NewConsole returns a console on the given files, with colour set to auto.
func NewConsole(in, out, err *os.File) *Console {
	return &Console{In: in, Out: newStream(out), Err: newStream(err)}
}

// SetColor takes auto, always or never, in any letter case. Auto means colour on a
// terminal, unless NO_COLOR is set or TERM is dumb.
func (c *Console) SetColor(mode string) error {
	for _, s := range []*Stream{c.Out, c.Err} {
		switch strings.ToLower(mode) {
		case "auto":
			s.color.Store(s.autoColor())
		case "always":
			s.color.Store(true)
		case "never":
			s.color.Store(false)
		default:
			return fmt.Errorf("--color wants auto, always or never; got %s", Describe(mode))
		}
	}
	return nil
}

// Close shows what the streams hold back and restores the terminal. The files stay open.
func (c *Console) Close() {
	// Both streams may share one Windows console, so its mode is put back last, in reverse order.
	c.Out.flush()
	c.Err.flush()
	c.Err.restore()
	c.Out.restore()
}
