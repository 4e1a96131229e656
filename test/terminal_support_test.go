//go:build linux

package test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/proctor/proctor/internal/testenv"
)

// dialogueTimeout is far more than any step needs, so that a step that reaches it has missed its prompt.
const dialogueTimeout = 25_000

// dialogue is an agent's exchange with one job.
type dialogue struct {
	t      *testing.T
	user   *testenv.User
	client *testenv.Client
	id     string
}

// newDialogue starts a server for a parallel test that needs these programs.
func newDialogue(t *testing.T, programs ...string) *dialogue {
	t.Helper()
	t.Parallel()
	user := testenv.NewUser(t)
	for _, program := range programs {
		testenv.Program(t, program)
	}
	return &dialogue{t: t, user: user, client: user.Serve(t)}
}

func (d *dialogue) call(tool string, args testenv.Args) dialogueTurn {
	d.t.Helper()
	if tool != "spawn" {
		args["id"] = d.id
	}
	if args["timeoutMs"] == nil && tool != "stdout" && tool != "kill" {
		args["timeoutMs"] = dialogueTimeout
	}
	reply := d.client.Call(tool, args)
	d.id = reply.ID
	return dialogueTurn{d.t, reply}
}

func (d *dialogue) start(command string) dialogueTurn {
	d.t.Helper()
	return d.call("spawn", testenv.Args{"command": command, "tty": true})
}

func (d *dialogue) say(input string, keys ...string) dialogueTurn {
	d.t.Helper()
	return d.call("stdin", testenv.Args{"input": input, "keys": keys})
}

func (d *dialogue) press(keys ...string) dialogueTurn {
	d.t.Helper()
	return d.say("", keys...)
}

func (d *dialogue) write(name, content string) {
	d.t.Helper()
	if err := os.WriteFile(filepath.Join(d.user.Work, name), []byte(content), 0o600); err != nil {
		d.t.Fatal(err)
	}
}

// dialogueTurn is a reply, with checks that can be chained.
type dialogueTurn struct {
	t *testing.T
	testenv.Reply
}

func (r dialogueTurn) require(holds bool, what string) dialogueTurn {
	r.t.Helper()
	if !holds {
		r.t.Fatalf("want %s; got status %q, reason %q, waiting %q, note %q, stdout %.3000q", what, r.Status, r.Reason, r.Waiting, r.Note, r.Stdout)
	}
	return r
}

// asks checks that the wait ended because the job wants input, and that nothing needs a remark.
func (r dialogueTurn) asks() dialogueTurn {
	r.t.Helper()
	return r.require(r.Reason == "input" && r.Note == "", "a plain wish for input")
}

func (r dialogueTurn) exits(code int) dialogueTurn {
	r.t.Helper()
	return r.require(r.Exited(code), "the expected exit")
}

func (r dialogueTurn) is(text string) dialogueTurn {
	r.t.Helper()
	return r.require(r.Stdout == text, "exactly "+text)
}

func (r dialogueTurn) has(text string) dialogueTurn {
	r.t.Helper()
	return r.require(strings.Contains(r.Stdout, text), text)
}

func (r dialogueTurn) lacks(text string) dialogueTurn {
	r.t.Helper()
	return r.require(!strings.Contains(r.Stdout, text), "no "+text)
}

func (r dialogueTurn) begins(text string) dialogueTurn {
	r.t.Helper()
	return r.require(strings.HasPrefix(r.Stdout, text), "a start of "+text)
}

func (r dialogueTurn) ends(text string) dialogueTurn {
	r.t.Helper()
	return r.require(strings.HasSuffix(r.Stdout, text), "an end of "+text)
}
