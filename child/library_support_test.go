//go:build unix

package child_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/internal/testenv"
)

// Keepers are this binary, and under the race detector each would sleep for a second before it exits.
func init() { _ = os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")) }

// libUser is a program that uses the library, with a state folder of its own.
type libUser struct {
	*child.Manager
	t   *testing.T
	ctx context.Context
}

func newLibUser(t *testing.T, config child.Config) libUser {
	t.Helper()
	if config.Home == "" {
		config.Home = t.TempDir()
	}
	manager, err := child.New(config)
	libCheck(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	t.Cleanup(cancel)
	u := libUser{manager, t, ctx}
	t.Cleanup(u.close)
	return u
}

func libCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func libWantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got the error %v, want %v", what, got, want)
	}
}

// libError is the error of a call that also has a result.
func libError[T any](_ T, err error) error { return err }

// close fails the test, rather than hanging it, if Close does not return.
func (u libUser) close() {
	u.t.Helper()
	closed := make(chan error, 1)
	go func() { closed <- u.Close() }()
	select {
	case err := <-closed:
		libCheck(u.t, err)
	case <-u.ctx.Done():
		u.t.Fatal("Close did not return")
	}
}

func (u libUser) start(spec child.Spec) *child.Job {
	u.t.Helper()
	job, err := u.Start(u.ctx, spec)
	libCheck(u.t, err)
	return job
}

// ready starts a job, and waits for it to print "ready".
func (u libUser) ready(spec child.Spec) *child.Job {
	u.t.Helper()
	job := u.start(spec)
	u.awaitText(job, "ready")
	return job
}

func (u libUser) awaitText(job *child.Job, pattern string) {
	u.t.Helper()
	if reason, err := job.Await(u.ctx, child.Until{Pattern: regexp.MustCompile(pattern)}); reason != child.ReasonMatch || err != nil {
		u.t.Fatalf("waiting for %q: reason %q, error %v", pattern, reason, err)
	}
}

func (u libUser) wait(job *child.Job) child.Info {
	u.t.Helper()
	info, err := job.Wait(u.ctx)
	libCheck(u.t, err)
	return info
}

func (u libUser) info(job *child.Job) child.Info {
	u.t.Helper()
	info, err := job.Info(u.ctx)
	libCheck(u.t, err)
	return info
}

func (u libUser) stdout(job *child.Job) string {
	u.t.Helper()
	text, err := job.Read(u.ctx, child.Query{})
	libCheck(u.t, err)
	return text.Stdout
}

// wantEvents takes the next events, each written as its kind, name and signal.
func (u libUser) wantEvents(events <-chan child.Event, want ...string) {
	u.t.Helper()
	var got []string
	for range want {
		e := <-events // closed when u.ctx ends
		got = append(got, strings.Join(strings.Fields(string(e.Kind)+" "+e.Name+" "+string(e.Signal)), " "))
	}
	if !slices.Equal(got, want) {
		u.t.Fatalf("got the events %q, want %q", got, want)
	}
}
