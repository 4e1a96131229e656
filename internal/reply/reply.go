// Package reply is the JSON that the tools and --json have in common, and the waits behind it.
package reply

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/internal/fault"
)

// State is how a job stands.
type State struct {
	ID       string        `json:"id"`
	Pid      string        `json:"pid,omitempty"`
	Status   string        `json:"status"`
	ExitCode *int          `json:"exitCode,omitempty"`
	Signal   child.Signal  `json:"signal,omitempty"`
	EndedBy  child.Cause   `json:"endedBy,omitempty"`
	Waiting  child.Waiting `json:"waiting,omitempty"`
	Left     int           `json:"left,omitempty"`
	Ports    []int         `json:"ports,omitempty"`
	Stale    bool          `json:"stale,omitempty"`
	Note     string        `json:"note,omitempty"`
}

// Reply is a job's state and output.
type Reply struct {
	State
	Reason string `json:"reason,omitempty"`
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
}

// Row is a job in a list.
type Row struct {
	State
	Name      string `json:"name,omitempty"`
	Command   string `json:"command"`
	Cwd       string `json:"cwd"`
	TTY       bool   `json:"tty"`
	CreatedAt string `json:"createdAt"`
	OSPid     int    `json:"osPid,omitempty"`
	Sandbox   string `json:"sandbox,omitempty"`
}

// Failure is what stands in place of a reply.
type Failure struct {
	Error   fault.Code `json:"error"`
	Message string     `json:"message"`
}

// TimeLayout is RFC 3339 to the millisecond.
const TimeLayout = "2006-01-02T15:04:05.000Z07:00"

// StateOf converts a job's description.
func StateOf(info child.Info) State {
	s := State{
		ID: info.ID, Status: "running", Signal: info.Signal, EndedBy: info.EndedBy,
		Waiting: info.Waiting, Ports: info.Ports, Stale: info.Stale, Note: info.Note,
	}
	if info.Exited {
		s.Status, s.Left = "terminated", len(info.Processes)
	}
	if info.ExitCode != -1 {
		s.ExitCode = &info.ExitCode
	}
	if info.Waiting == child.WaitingPassword {
		s.addNote("It asks for a secret: a person can type it with `proctor attach " + info.ID + "`, so that it never passes through a model.")
	}
	return s
}

func (s *State) addNote(note string) {
	s.Note = strings.TrimSpace(s.Note + " " + note)
}

// RowOf converts a job's description for a list.
func RowOf(info child.Info) Row {
	row := Row{
		State: StateOf(info), Name: info.Name, Command: info.Command, Cwd: info.Dir, TTY: info.Terminal,
		CreatedAt: info.Created.UTC().Format(TimeLayout), OSPid: info.Pid, Sandbox: info.Sandbox,
	}
	row.Pid = info.ID
	return row
}

// Of joins a job's description and output. Take the description first, so that a job that reads as ended has all its output.
func Of(info child.Info, text child.Text, reason string) Reply {
	r := Reply{State: StateOf(info), Reason: reason, Stdout: text.Stdout, Stderr: text.Stderr}
	r.addNote(text.Note)
	if reason == string(child.ReasonInput) && r.Waiting == "" && info.Live {
		r.Waiting = child.WaitingInput // a program at a prompt may stir for an instant
	}
	if info.Exited && (reason == ReasonTimeout || reason == string(child.ReasonInput)) && r.Left == 0 {
		r.Reason = "" // the exit came between the wait and the look
	}
	if info.ExitCode != 0 && !info.Terminal && wantsTerminal(text) {
		r.addNote("It seems to need a terminal: run it again with tty, or make it non-interactive.")
	}
	return r
}

// wantsTerminal recognises what programs say when they cannot prompt.
func wantsTerminal(text child.Text) bool {
	complaints := strings.ToLower(text.Stderr)
	return slices.ContainsFunc([]string{
		"not a tty", "no tty", "not a terminal", "not to a terminal", "not from a terminal", "terminal is required",
		"terminal is dumb", "/dev/tty", "could not read username", "could not read password", "inappropriate ioctl",
		"error opening terminal", "problem with the editor", "host key verification failed", "raw mode is not supported",
	}, func(sign string) bool { return strings.Contains(complaints, sign) })
}

// FailureOf converts an error.
func FailureOf(err error) Failure {
	switch {
	case errors.Is(err, child.ErrClosed):
		return Failure{fault.Internal, "proctor is shutting down"}
	case errors.Is(err, context.Canceled):
		return Failure{fault.Internal, "the call was cancelled"}
	}
	return Failure{fault.From(err, fault.Internal).Code, err.Error()}
}
