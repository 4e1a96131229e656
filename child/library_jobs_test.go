//go:build unix

package child_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/internal/testenv"
)

func TestLibraryRunsAJobAndFindsItAgain(t *testing.T) {
	work := t.TempDir()
	libCheck(t, os.Mkdir(filepath.Join(work, "sub"), 0o700))
	u := newLibUser(t, child.Config{Workdir: work, Env: []string{"A=manager", "B=manager"}, Owner: "suite"})
	job := u.start(child.Spec{
		Args: []string{"sh", "-c", `echo "$A $B ${PWD##*/} $0"; echo warning >&2; exit 3`, "$(as is)"},
		Dir:  "sub", Env: []string{"B=job"}, Name: "first",
	})
	if info := u.wait(job); info.ExitCode != 3 || info.Live || !info.Exited || info.EndedBy != "" || info.Owner != "suite" || info.Finished.Before(info.Created) {
		t.Errorf("got %+v", info)
	}
	for _, ref := range []string{job.ID(), strings.TrimPrefix(job.ID(), "host-"), "first"} {
		found, err := u.Get(u.ctx, ref)
		libCheck(t, err)
		if text, err := found.Read(u.ctx, child.Query{}); err != nil || text != (child.Text{Stdout: "manager job sub $(as is)\n", Stderr: "warning\n"}) {
			t.Errorf("by %s: got %+v, %v", ref, text, err)
		}
	}

	u.start(child.Spec{Line: testenv.NewSleepers(t).Command(), Name: "second"})
	wantListed := func(options child.ListOptions, want ...string) {
		t.Helper()
		infos, err := u.List(u.ctx, options)
		var names []string
		for _, info := range infos {
			names = append(names, info.Name)
		}
		if err != nil || !slices.Equal(names, want) {
			t.Errorf("List(%+v) = %q, %v; want %q", options, names, err, want)
		}
	}
	wantListed(child.ListOptions{}, "second")
	wantListed(child.ListOptions{Finished: -1}, "first", "second")
	libCheck(t, u.Remove(u.ctx, "first"))
	wantListed(child.ListOptions{Finished: -1}, "second")
}

func TestLibraryReadsOutputEveryWay(t *testing.T) {
	u := newLibUser(t, child.Config{})
	job := u.ready(child.Spec{Line: `printf '\033[1mready\033[0m\n'; read -r word; echo "got $word"; echo aside >&2; seq 3`, Pipe: true})
	output := job.Output(u.ctx, child.Stdout)
	defer output.Close()
	first, cursor, err := job.Unread(u.ctx, child.Cursor{}, 0)
	libCheck(t, err)
	libCheck(t, libError(job.Type(u.ctx, child.Input{Text: "it", Keys: []string{"Enter"}})))

	if raw, err := io.ReadAll(output); err != nil || string(raw) != "\x1b[1mready\x1b[0m\ngot it\n1\n2\n3\n" {
		t.Errorf("Output gave %q, %v", raw, err)
	}
	if rest, _, err := job.Unread(u.ctx, cursor, 0); err != nil || first.Stdout != "ready\n" || rest.Stdout != "got it\n1\n2\n3\n" {
		t.Errorf("Unread gave %+v, then %+v, %v", first, rest, err)
	}
	for want, query := range map[child.Text]child.Query{
		{Stdout: "2\n3\n", Stderr: "aside\n"}: {Lines: 2},
		{Stderr: "aside\n"}:                   {Stream: child.Stderr},
		{Stdout: "2:got it\n"}:                {Grep: regexp.MustCompile("^got")},
	} {
		if got, err := job.Read(u.ctx, query); err != nil || got != want {
			t.Errorf("Read(%+v) = %+v, %v; want %+v", query, got, err, want)
		}
	}
}

func TestLibraryTypesOnATerminal(t *testing.T) {
	u := newLibUser(t, child.Config{})
	job := u.ready(child.Spec{Line: `echo ready; while read -r line; do echo "$line: $(stty size)"; done`, Terminal: true})
	libCheck(t, job.Resize(u.ctx, 90, 0))
	since, err := job.Type(u.ctx, child.Input{Text: "size\n"})
	libCheck(t, err)
	if reason, err := job.Await(u.ctx, child.Until{Pattern: regexp.MustCompile("size: 30 90"), Since: since}); reason != child.ReasonMatch || err != nil {
		t.Fatalf("got %q, %v, and the output %q", reason, err, u.stdout(job))
	}
	libCheck(t, libError(job.Type(u.ctx, child.Input{EOF: true})))
	if info := u.wait(job); info.ExitCode != 0 {
		t.Errorf("got %+v", info)
	}
}

func TestLibrarySignalsAndStops(t *testing.T) {
	u := newLibUser(t, child.Config{})
	for sig, code := range map[child.Signal]int{child.Graceful: 143, child.Force: 137, child.Interrupt: 130} {
		sleepers := testenv.NewSleepers(t)
		signalled, stopped := u.start(child.Spec{Args: strings.Fields(sleepers.Command())}), u.start(child.Spec{Line: sleepers.Command() + " & exec " + sleepers.Command()})
		sleepers.Await(t, 3)
		libCheck(t, signalled.Signal(u.ctx, sig))
		if info := u.wait(signalled); info.ExitCode != code || info.Signal != sig || info.EndedBy != "" {
			t.Errorf("Signal(%s): got %+v", sig, info)
		}
		libCheck(t, stopped.Stop(u.ctx, child.StopOptions{Signal: sig}))
		if info := u.info(stopped); info.ExitCode != code || info.EndedBy != child.EndedByKill || len(sleepers.Pids()) > 0 {
			t.Errorf("Stop(%s): got %+v, and the survivors %v", sig, info, sleepers.Pids())
		}
		// Neither does anything to a finished job.
		libCheck(t, stopped.Signal(u.ctx, sig))
		libCheck(t, stopped.Stop(u.ctx, child.StopOptions{}))
	}
}

func TestLibraryContextEndsTheCallAndNotTheJob(t *testing.T) {
	u := newLibUser(t, child.Config{})
	ctx, cancel := context.WithCancel(u.ctx)
	job, err := u.Start(ctx, child.Spec{Line: testenv.NewSleepers(t).Command()})
	libCheck(t, err)
	output := job.Output(ctx, child.BothStreams)
	cancel()
	libWantError(t, "Wait", libError(job.Wait(ctx)), context.Canceled)
	libWantError(t, "Output", libError(io.ReadAll(output)), context.Canceled)
	libWantError(t, "Start", libError(u.Start(ctx, child.Spec{Line: "true"})), context.Canceled)
	if info := u.info(job); !info.Live || info.Exited {
		t.Errorf("got %+v", info)
	}
}

func TestLibraryLeavesOnlyDetachedJobsAtClose(t *testing.T) {
	config := child.Config{Home: t.TempDir()}
	owned, detached := testenv.NewSleepers(t), testenv.NewSleepers(t)
	first := newLibUser(t, config)
	first.start(child.Spec{Line: owned.Command(), Name: "owned"})
	job := first.start(child.Spec{Line: detached.Command(), Name: "detached", Detach: true})
	owned.Await(t, 1)
	detached.Await(t, 1)
	first.close()
	if len(owned.Pids()) != 0 || len(detached.Pids()) != 1 {
		t.Fatalf("after Close: owned %v, detached %v", owned.Pids(), detached.Pids())
	}
	libWantError(t, "Wait after Close", libError(job.Wait(first.ctx)), child.ErrClosed)

	second := newLibUser(t, config)
	libWantError(t, "another's job", libError(second.Get(second.ctx, "owned")), child.ErrNotFound)
	job, err := second.Get(second.ctx, "detached")
	libCheck(t, err)
	libCheck(t, second.StopAll(second.ctx))
	if len(detached.Pids()) != 1 {
		t.Error("StopAll stopped a job that its manager did not start")
	}
	libCheck(t, job.Stop(second.ctx, child.StopOptions{}))
	if left := detached.Pids(); len(left) != 0 {
		t.Errorf("Stop left %v", left)
	}
}

func TestLibraryErrorsHaveKinds(t *testing.T) {
	u := newLibUser(t, child.Config{MaxJobs: 2, NoDetach: true})
	start := func(spec child.Spec) error { return libError(u.Start(u.ctx, spec)) }
	sleep := testenv.NewSleepers(t).Command()
	finished := u.start(child.Spec{Line: "true", Pipe: true})
	u.wait(finished)
	deaf := u.start(child.Spec{Line: sleep, Name: "deaf"})

	libWantError(t, "no command", start(child.Spec{}), child.ErrInvalid)
	libWantError(t, "two commands", start(child.Spec{Line: "true", Args: []string{"true"}}), child.ErrInvalid)
	libWantError(t, "a taken name", start(child.Spec{Line: "true", Name: "deaf"}), child.ErrInvalid)
	libWantError(t, "detach", start(child.Spec{Line: "true", Detach: true}), child.ErrInvalid)
	libWantError(t, "a negative time", start(child.Spec{Line: "true", Watchdog: &child.Watchdog{ExtraBuffer: -time.Second}}), child.ErrInvalid)
	libWantError(t, "a missing program", start(child.Spec{Args: []string{"no-such-program"}}), child.ErrSpawn)
	libWantError(t, "a missing folder", start(child.Spec{Line: "true", Dir: "no-such-folder"}), child.ErrSpawn)
	libWantError(t, "an unknown job", libError(u.Get(u.ctx, "host-999")), child.ErrNotFound)
	libWantError(t, "no input", libError(deaf.Type(u.ctx, child.Input{Text: "x"})), child.ErrNoInput)
	libWantError(t, "input too late", libError(finished.Type(u.ctx, child.Input{Text: "x"})), child.ErrTerminated)
	libWantError(t, "an unknown signal", deaf.Signal(u.ctx, "SIGNONE"), child.ErrInvalid)
	libWantError(t, "removing a live job", u.Remove(u.ctx, "deaf"), child.ErrInvalid)
	libWantError(t, "an unknown mode", libError(child.New(child.Config{Mode: "cloud"})), child.ErrInvalid)

	piped := u.start(child.Spec{Line: sleep, Pipe: true})
	libCheck(t, libError(piped.Type(u.ctx, child.Input{EOF: true})))
	libWantError(t, "input after its end", libError(piped.Type(u.ctx, child.Input{Text: "x"})), child.ErrInput)
	libWantError(t, "too many jobs", start(child.Spec{Line: "true"}), child.ErrLimit)

	u.close()
	libWantError(t, "Start after Close", start(child.Spec{Line: "true"}), child.ErrClosed)
	libWantError(t, "Get after Close", libError(u.Get(u.ctx, "deaf")), child.ErrClosed)
	libWantError(t, "List after Close", libError(u.List(u.ctx, child.ListOptions{})), child.ErrClosed)
}

func TestLibraryConfigFromEnv(t *testing.T) {
	from := func(env map[string]string) (child.Config, error) {
		return child.ConfigFromEnv(func(name string) string { return env[name] })
	}
	got, err := from(map[string]string{
		"PROCESS_MODE": " Docker", "DEFAULT_WORKDIR": "/srv", "PROCTOR_MAX_LOG": "2MiB", "PROCTOR_MAX_JOBS": "7", "PROCTOR_SANDBOX": "TRUE",
		"SANDBOX_ALLOW_WRITE": " ~/a, ,b", "PROCTOR_NO_NETWORK": "1", "DOCKER_IMAGE": "alpine:3", "DOCKER_USE_EXISTING": "true",
	})
	want := child.Config{
		Mode: child.ModeDocker, Workdir: "/srv", MaxLog: 2 << 20, MaxJobs: 7,
		Sandbox: child.Sandbox{Use: child.SandboxOn, AllowWrite: []string{"~/a", "b"}, NoNetwork: true},
		Docker:  child.Docker{Image: "alpine:3", UseExisting: true},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
	if got, err := from(nil); err != nil || !reflect.DeepEqual(got, child.Config{}) {
		t.Errorf("with no variables: got %+v, %v", got, err)
	}

	t.Setenv("PROCTOR_MAX_JOBS", "s3cret")
	_, err = child.ConfigFromEnv(nil)
	if libWantError(t, "a bad value", err, child.ErrInvalid); err != nil && (!strings.Contains(err.Error(), "PROCTOR_MAX_JOBS") || strings.Contains(err.Error(), "s3cret")) {
		t.Errorf("the error must name the variable, and not its value: %v", err)
	}
}
