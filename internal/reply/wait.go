package reply

import (
	"context"
	"time"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/internal/fault"
	"github.com/proctor/proctor/internal/keys"
)

// The reasons that are the caller's doing, not the job's.
const (
	ReasonTimeout    = "timeout"
	ReasonBackground = "background"
)

// How long a wait lasts by default: after typing, and otherwise.
const (
	TypingWait  = 2 * time.Second
	DefaultWait = 10 * time.Second
)

// Await waits for the job and returns the reply's reason, which is empty for an
// exit. The end of limit is a timeout, unless ctx, its parent, has ended too.
func Await(ctx, limit context.Context, job *child.Job, until child.Until) (string, error) {
	reason, err := job.Await(limit, until)
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil && limit.Err() != nil:
		return ReasonTimeout, nil
	case reason == child.ReasonExit:
		return "", nil
	}
	return string(reason), err
}

// Unread makes the reply that holds the output after a cursor.
func Unread(ctx context.Context, job *child.Job, from child.Cursor, maxChars int, reason string) (Reply, child.Cursor, error) {
	info, err := job.Info(ctx)
	if err != nil {
		return Reply{}, from, err
	}
	text, next, err := job.Unread(ctx, from, maxChars)
	return Of(info, text, reason), next, err
}

// Read makes the reply that holds the lines of a query.
func Read(ctx context.Context, job *child.Job, query child.Query) (Reply, error) {
	info, err := job.Info(ctx)
	if err != nil {
		return Reply{}, err
	}
	text, err := job.Read(ctx, query)
	return Of(info, text, ""), err
}

// Typing checks what a caller wants typed, and expands its escapes unless it is literal.
func Typing(text string, names []string, literal, eof bool) (child.Input, error) {
	for _, name := range names {
		if err := keys.Check(name); err != nil {
			return child.Input{}, fault.From(err, fault.Invalid)
		}
	}
	if !literal {
		text = string(keys.Unescape(text))
	}
	return child.Input{Text: text, Keys: names, EOF: eof}, nil
}

// Kill stops the job for SIGTERM and SIGKILL, and only delivers any other signal. A grace of 0 is none.
func Kill(ctx context.Context, job *child.Job, sig child.Signal, grace *time.Duration) error {
	if sig != child.Graceful && sig != child.Force {
		return job.Signal(ctx, sig)
	}
	options := child.StopOptions{Signal: sig}
	if grace != nil {
		options.Grace = max(*grace, time.Nanosecond)
	}
	return job.Stop(ctx, options)
}
