package child

import (
	"cmp"
	"context"

	"github.com/proctor/proctor/child/internal/backend"
	"github.com/proctor/proctor/child/internal/wire"
	"github.com/proctor/proctor/internal/fault"
	"github.com/proctor/proctor/internal/keys"
)

const (
	inputMax = 16 << 20
	keysMax  = 10000
)

// Input is what to type, in the order of its fields.
type Input struct {
	// Text goes as it is into a pipe. On a terminal a newline is the Enter key,
	// and several lines are a paste if the program asks for that.
	Text string
	// Raw says that Text already is what a keyboard sends.
	Raw bool
	// Keys are names such as Enter, Up, F5, C-c and M-x.
	Keys []string
	// EOF closes a pipe, or types the terminal's end-of-input key.
	EOF bool
}

// Type queues input for the job, whole or not at all, and does not wait for it
// to be read. The cursor marks the output so far, and makes a pattern skip the echo.
func (j *Job) Type(ctx context.Context, input Input) (Cursor, error) {
	for _, key := range input.Keys {
		if err := keys.Check(key); err != nil {
			return Cursor{}, fault.From(err, fault.Invalid)
		}
	}
	if len(input.Text) > inputMax || len(input.Keys) > keysMax {
		return Cursor{}, fault.New(fault.Limit, "cannot type more than 16 MiB or 10,000 keys at once (use a file)")
	}
	if err := j.checkOpen(j.record.Input != backend.NoInput, "type into", "terminal or input pipe"); err != nil {
		return Cursor{}, err
	}
	typing := &wire.Typing{Raw: input.Raw, Keys: input.Keys, EOF: input.EOF}
	m, err := j.ask(ctx, &wire.Request{Op: wire.OpType, Typing: typing}, []byte(input.Text))
	if err != nil || input.Raw {
		return Cursor{}, err
	}
	cursor := j.cursorAt(m.State)
	if j.record.Input == backend.Terminal && !m.Secret {
		cursor.echo = []byte(input.Text)
	}
	return cursor, nil
}

// Resize changes the size of the job's terminal. A 0 leaves that dimension as it is.
func (j *Job) Resize(ctx context.Context, cols, rows int) error {
	if err := cmp.Or(checkSize(cols, rows), j.checkOpen(j.record.Input == backend.Terminal, "resize", "terminal")); err != nil {
		return err
	}
	_, err := j.ask(ctx, &wire.Request{Op: wire.OpResize, Cols: cols, Rows: rows}, nil)
	return err
}

func (j *Job) checkOpen(has bool, action, part string) error {
	if !has {
		return errLacks(j.ID(), action, part)
	}
	if j.finished() {
		return fault.New(fault.Terminated, "cannot %s %s: it has finished (start a new job)", action, j.ID())
	}
	return nil
}

func errLacks(id, action, part string) error {
	how := "tty, or run -t"
	if part != "terminal" {
		how = "tty or stdin, or run -t or -i"
	}
	return fault.New(fault.NoInput, "cannot %s %s: it has no %s (start it with %s)", action, id, part, how)
}
