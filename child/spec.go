package child

import (
	"io"
	"strings"
	"time"

	"github.com/proctor/proctor/display"
	"github.com/proctor/proctor/internal/fault"
	"github.com/proctor/proctor/internal/screen"
)

const (
	defaultCols, defaultRows = 120, 30
	nameMax                  = 128
)

// Spec describes a job. Exactly one of Args and Line is required.
type Spec struct {
	Args []string // a program and its arguments, passed untouched
	Line string   // a line for the shell
	// Dir may start with ~, or be relative to the workdir, which is its default.
	Dir string
	// Env holds KEY=VALUE pairs, over the manager's.
	Env []string
	// Name is accepted wherever an id is. It cannot be a number or look like an id.
	Name string

	// Terminal runs the job on a terminal of its own, of Cols × Rows: 120 × 30 by default.
	Terminal   bool
	Cols, Rows int
	// Pipe gives a job without a terminal a pipe for [Job.Type]. Otherwise it reads the null device.
	Pipe bool

	// Stdin, if set, is passed on to the job, and then its end. A Read that is in
	// progress when the job finishes is abandoned.
	Stdin io.Reader
	// Stdout and Stderr, if set, get the job's exact bytes, which are logged as
	// well. A slow writer holds the job back, and one that fails stops it.
	// Either implies StopLeftovers, so that nothing writes once Wait has returned.
	Stdout, Stderr io.Writer

	// Detach lets the job outlive the manager. It rules out the three streams.
	Detach bool
	// StopLeftovers stops whatever still runs when the command itself exits.
	StopLeftovers bool
	// Deadline stops the job after this long, and Idle after this long with no activity.
	Deadline, Idle time.Duration
	Watchdog       *Watchdog
	// Activity, if set, says when the job was last active, in place of its output and input.
	Activity func() time.Time

	// Progress, if set, hears how an image's download goes. Start gives up waiting
	// for one after PullTimeout, if that is set, though the download goes on.
	Progress    func(message string)
	PullTimeout time.Duration
}

func (s *Spec) hasStreams() bool { return s.Stdin != nil || s.Stdout != nil || s.Stderr != nil }

func (s *Spec) check() error {
	problem := ""
	switch {
	case len(s.Args) > 0 && s.Line != "":
		problem = "it has both arguments and a shell line (give one of them)"
	case len(s.Args) == 0 && strings.TrimSpace(s.Line) == "":
		problem = "the command is empty (give one)"
	case strings.ContainsRune(s.Line+s.Dir+strings.Join(s.Args, ""), 0):
		problem = "its command or folder holds a NUL character (remove it)"
	case s.Deadline < 0 || s.Idle < 0:
		problem = "a time limit is negative (leave it out for none)"
	case s.Detach && (s.hasStreams() || s.Activity != nil):
		problem = "a detached job cannot be joined to this program's streams or callbacks (read its log instead)"
	}
	if problem != "" {
		return fault.New(fault.Invalid, "cannot start the job: %s", problem)
	}
	if err := checkSize(s.Cols, s.Rows); err != nil {
		return err
	}
	if err := checkName(s.Name); err != nil {
		return err
	}
	return checkEnv(s.Env)
}

// checkSize lets 0 pass, which keeps the default or present size.
func checkSize(cols, rows int) error {
	if cols < 0 || cols == 1 || cols > screen.MaxCols || rows < 0 || rows > screen.MaxRows {
		return fault.New(fault.Invalid, "cannot make a terminal of that size (cols is 2 to %d, and rows 1 to %d)", screen.MaxCols, screen.MaxRows)
	}
	return nil
}

func checkName(name string) error {
	var problem string
	switch {
	case name == "":
		return nil
	case looksLikeID(name), isNumber(name):
		problem = "it is a number or looks like an id"
	case len(name) > nameMax:
		problem = "it is longer than 128 bytes"
	case display.Field(name) != name || strings.TrimSpace(name) != name || name[0] == '-':
		problem = "it starts with a dash, has spaces at an end, or holds a character that does not print"
	default:
		return nil
	}
	return fault.New(fault.Invalid, "cannot use that name: %s (choose a word such as web)", problem)
}

func isNumber(text string) bool {
	return strings.Trim(strings.Replace(text, ".", "", 1), "0123456789") == "" && text != "."
}

// looksLikeID is true for host-7, DOCKER-7 and 7.
func looksLikeID(text string) bool {
	text = strings.ToLower(text)
	if prefix, rest, ok := strings.Cut(text, "-"); ok && (prefix == "host" || prefix == "docker") {
		text = rest
	}
	return text != "" && len(text) < 20 && strings.Trim(text, "0123456789") == ""
}

func checkEnv(env []string) error {
	for i, pair := range env {
		if name, _, ok := strings.Cut(pair, "="); !ok || name == "" || strings.ContainsRune(pair, 0) {
			return fault.New(fault.Invalid, "cannot set variable number %d: it is not KEY=VALUE with a name and no NUL character; got %s", i+1, display.Describe(pair))
		}
	}
	return nil
}
