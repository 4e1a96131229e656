package mcpserver

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/display"
	"github.com/proctor/proctor/internal/parse"
	"github.com/proctor/proctor/internal/reply"
)

const (
	defaultLines   = 100
	finishedListed = 20
	// commandListed keeps one long script from filling a list.
	commandListed = 2000
)

func (c *call) spawn(ctx context.Context) (json.RawMessage, error) {
	a := c.args
	timeout := a.milliseconds("timeoutMs", reply.DefaultWait)
	spec := child.Spec{
		Line: a.text("command"), Dir: a.text("cwd"), Name: a.text("name"),
		Env:      append(unattended(a.flag("tty")), a.variables("env")...),
		Terminal: a.flag("tty"), Cols: a.count("cols"), Rows: a.count("rows"), Pipe: a.flag("stdin"), Detach: a.flag("detach"),
		Deadline: a.milliseconds("deadlineMs", 0), Idle: a.milliseconds("idleMs", 0),
		Progress: c.progress.say, PullTimeout: min(max(timeout, time.Millisecond), callMax),
	}
	until, background, maxChars := c.until(), a.flag("background"), a.count("maxChars")
	if a.err != nil {
		return nil, a.err
	}
	job, err := c.manager.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	defer job.Retain()()
	reason := reply.ReasonBackground
	if !background || !until.Input {
		reason, err = c.await(ctx, job, until, timeout)
	}
	var r reply.Reply
	if err == nil {
		r, err = c.unread(ctx, job, maxChars, reason)
	}
	if ctx.Err() != nil {
		// The client will never learn the id.
		return nil, cmp.Or(job.Stop(context.WithoutCancel(ctx), child.StopOptions{}), ctx.Err())
	}
	r.Pid = r.ID
	return encode(r, err)
}

func (c *call) wait(ctx context.Context) (json.RawMessage, error) {
	a := c.args
	until, timeout, maxChars := c.until(), a.milliseconds("timeoutMs", reply.DefaultWait), a.count("maxChars")
	job, err := c.job(ctx)
	if err != nil {
		return nil, err
	}
	defer job.Retain()()
	until.Since = c.cursors.get(c.client, job)
	reason, err := c.await(ctx, job, until, timeout)
	if err != nil {
		return nil, err
	}
	return encode(c.unread(ctx, job, maxChars, reason))
}

func (c *call) stdin(ctx context.Context) (json.RawMessage, error) {
	a := c.args
	until, timeout := c.until(), reply.TypingWait
	if until.Pattern != nil {
		timeout = reply.DefaultWait
	}
	timeout = a.milliseconds("timeoutMs", timeout)
	cols, rows := a.count("cols"), a.count("rows")
	input, err := reply.Typing(a.text("input"), a.list("keys"), a.flag("literal"), a.flag("eof"))
	a.err = cmp.Or(a.err, err)
	job, err := c.job(ctx)
	if err == nil && cols+rows > 0 {
		err = job.Resize(ctx, cols, rows)
	}
	if err != nil {
		return nil, err
	}
	defer job.Retain()()
	if until.Since, err = job.Type(ctx, input); err != nil {
		return nil, err
	}
	if input.Text == "" && len(input.Keys) == 0 && !input.EOF {
		until.Since = c.cursors.get(c.client, job) // nothing was typed, so this is a plain wait
	}
	reason, err := c.await(ctx, job, until, timeout)
	if err != nil {
		return nil, err
	}
	return encode(c.unread(ctx, job, 0, reason))
}

func (c *call) stdout(ctx context.Context) (json.RawMessage, error) {
	a := c.args
	query := child.Query{
		Lines: a.count("lines"), From: int64(a.count("from")), Column: a.count("column"), Stream: c.stream(),
		Grep: a.pattern("grep"), Context: a.count("context"), Screen: a.flag("screen"), MaxChars: a.count("maxChars"),
	}
	if query.Grep == nil {
		query.Lines = cmp.Or(query.Lines, defaultLines)
	}
	if query.Column > 1 && query.From == 0 {
		a.fail("column needs from, the line that it counts in")
	}
	job, err := c.job(ctx)
	if err != nil {
		return nil, err
	}
	query.Seen = new(c.cursors.get(c.client, job))
	r, err := reply.Read(ctx, job, query)
	c.cursors.set(c.client, job, *query.Seen)
	return encode(r, err)
}

func (c *call) stream() child.Stream {
	if !c.args.has("stream") {
		return child.BothStreams
	}
	name, err := parse.Word(c.args.text("stream"), "stdout", "stderr", "both")
	if err != nil {
		c.args.fail("stream %v", err)
	}
	return map[string]child.Stream{"stdout": child.Stdout, "stderr": child.Stderr}[name]
}

func (c *call) ps(ctx context.Context) (json.RawMessage, error) {
	infos, err := c.manager.List(ctx, child.ListOptions{Finished: finishedListed})
	rows := make([]reply.Row, len(infos))
	for i, info := range infos {
		if rows[i] = reply.RowOf(info); len(info.Command) > commandListed {
			if letters := []rune(info.Command); len(letters) > commandListed {
				rows[i].Command = string(letters[:commandListed]) + "…"
			}
		}
	}
	return encode(rows, err)
}

func (c *call) kill(ctx context.Context) (json.RawMessage, error) {
	a := c.args
	sig, err := child.ParseSignal(cmp.Or(a.text("signal"), string(child.Graceful)))
	a.err = cmp.Or(a.err, err)
	var grace *time.Duration
	if a.has("graceMs") {
		grace = new(a.milliseconds("graceMs", 0))
	}
	job, err := c.job(ctx)
	if err != nil {
		return nil, err
	}
	limit, cancel := c.limit(ctx, callMax)
	defer cancel()
	var r struct {
		reply.State
		Reason string `json:"reason,omitempty"`
	}
	if err := reply.Kill(limit, job, sig, grace); err != nil {
		if limit.Err() == nil {
			return nil, err
		}
		r.Reason = reply.ReasonTimeout // the stop goes on
	}
	info, err := job.Info(ctx)
	r.State = reply.StateOf(info)
	return encode(r, err)
}

// job finds the call's job. It comes after reading the other arguments, and reports what was wrong with those.
func (c *call) job(ctx context.Context) (*child.Job, error) {
	id := c.args.text("id")
	if c.args.err != nil {
		return nil, c.args.err
	}
	return c.manager.Get(ctx, id)
}

func (c *call) until() child.Until {
	until := child.Until{Pattern: c.args.pattern("waitFor"), Port: c.args.port("waitPort")}
	until.Input = until.Pattern == nil && until.Port == 0
	return until
}

func (c *call) await(ctx context.Context, job *child.Job, until child.Until, timeout time.Duration) (string, error) {
	c.progress.say("waiting for " + job.ID())
	limit, cancel := c.limit(ctx, timeout)
	defer cancel()
	return reply.Await(ctx, limit, job, until)
}

// unread makes the reply with what this client has yet to be given.
func (c *call) unread(ctx context.Context, job *child.Job, maxChars int, reason string) (reply.Reply, error) {
	r, next, err := reply.Unread(ctx, job, c.cursors.get(c.client, job), maxChars, reason)
	// The reply to a cancelled call is never read.
	if err = cmp.Or(err, ctx.Err()); err == nil {
		c.cursors.set(c.client, job, next)
	}
	return r, err
}

func encode(result any, err error) (json.RawMessage, error) {
	if err != nil {
		return nil, err
	}
	return display.MarshalJSON(result)
}
