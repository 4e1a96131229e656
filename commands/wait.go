package commands

import (
	"cmp"
	"context"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/internal/reply"
)

func (a *app) waitCommand() *cli.Command {
	return &cli.Command{
		Name: "wait", Usage: "wait for a job to exit, print a pattern or listen on a port", UsageText: "proctor wait [FLAGS] JOB",
		Description: "Without --for or --port, the exit status is the job's. It is 124 at the timeout.\n\n" + examples(
			"proctor wait build", "until it exits",
			"proctor wait web --port 3000 --timeout 30", "until it listens, for at most 30 seconds",
			"proctor wait web --for 'Ready in'", "until its output matches",
		),
		Flags: []cli.Flag{
			valueFlag("for", "return when its output, from the start, matches `PATTERN`"),
			valueFlag("port", "return when it listens on `PORT`"),
			valueFlag("timeout", "give up after `DURATION`, and leave it running"),
			maxCharsFlag(),
		},
		Action: a.wait,
	}
}

func (a *app) wait(c *cli.Context) error {
	a.failureStatus = statusOwnFailure
	f := &flags{Context: c}
	f.arguments(1, 1)
	until, patience, maxChars := child.Until{Pattern: f.awaited("for"), Port: f.port("port")}, f.limit("timeout"), f.maxChars()
	return withJob(f, func(job *child.Job) error { return a.awaitJob(c.Context, job, until, patience, maxChars) })
}

// await is reply.Await for at most patience, or without limit if that is 0.
func await(ctx context.Context, job *child.Job, until child.Until, patience time.Duration) (string, error) {
	if patience == 0 {
		return reply.Await(ctx, ctx, job, until)
	}
	limit, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return reply.Await(ctx, limit, job, until)
}

// awaitJob waits, and turns what came of it into output and an exit status.
func (a *app) awaitJob(ctx context.Context, job *child.Job, until child.Until, patience time.Duration, maxChars int) error {
	reason, err := await(ctx, job, until, patience)
	if err == nil {
		err = a.printReply(ctx, job, maxChars, reason)
	}
	switch {
	case err != nil:
		return err
	case reason == reply.ReasonTimeout:
		if !a.json {
			a.warn("gave up waiting for " + job.ID() + ", which runs on (see proctor logs " + job.ID() + ")")
		}
		return exitStatus(statusTimeout)
	case reason != "":
		return nil
	}
	info, err := job.Info(ctx)
	if err != nil {
		return err
	}
	if !a.json {
		a.explainEnd(info)
	}
	if until.Pattern == nil && until.Port == 0 {
		return statusOf(info)
	}
	if !a.json {
		const shown = 10
		text, _ := job.Read(ctx, child.Query{Lines: shown}) // the failure stands without them
		_ = a.console.Err.Printf("%s%s", endLine(text.Stdout), endLine(text.Stderr))
		a.warn(info.ID + " ended before it was ready: " + stateText(info))
	}
	return cmp.Or(statusOf(info), statusFailure)
}
