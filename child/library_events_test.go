//go:build unix

package child_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/internal/testenv"
)

func libQuickWatchdog() *child.Watchdog {
	return &child.Watchdog{CheckInterval: 10 * time.Millisecond, ProcessTimeout: 500 * time.Millisecond, ExtraBuffer: 200 * time.Millisecond}
}

// libPulse is an Activity that says "just now" until it is stilled.
type libPulse struct{ still atomic.Bool }

func (p *libPulse) activity() time.Time {
	if p.still.Load() {
		return time.Time{}
	}
	return time.Now()
}

func TestLibraryTellsOfEveryEvent(t *testing.T) {
	u := newLibUser(t, child.Config{})
	events := u.Events(u.ctx)
	job := u.start(child.Spec{
		Line: testenv.NewSleepers(t).Command(), Name: "quiet", Detach: true,
		Watchdog: &child.Watchdog{CheckInterval: time.Millisecond, ProcessTimeout: time.Millisecond, MarkOnly: true},
	})
	if e := <-events; e.Kind != child.EventStarted || e.Job != job || e.Name != "quiet" || e.Time.IsZero() {
		t.Fatalf("got %+v", e)
	}
	u.wantEvents(events, "stale quiet")
	if info := u.info(job); !info.Stale || !info.Live {
		t.Errorf("got %+v", info)
	}
	libCheck(t, u.StopAll(u.ctx))
	u.wantEvents(events, "signal quiet SIGTERM", "stopped quiet", "stopped_all")

	<-u.start(child.Spec{Line: "true", Name: "later"}).Done()
	u.close()
	u.wantEvents(events, "started later", "stopped later", "shutdown")
	for _, ended := range []<-chan child.Event{events, u.Events(u.ctx)} {
		if e, open := <-ended; open || u.ctx.Err() != nil {
			t.Errorf("after the shutdown: got %+v, %v", e, u.ctx.Err())
		}
	}
}

func TestLibrarySlowObserverMissesEventsAndBlocksNothing(t *testing.T) {
	const published = 3000
	u := newLibUser(t, child.Config{})
	ctx, cancel := context.WithCancel(u.ctx)
	slow, quick, cancelled := u.Events(u.ctx), u.Events(u.ctx), u.Events(ctx)
	cancel()
	if _, open := <-cancelled; open {
		t.Error("the channel outlives its context")
	}
	for range published {
		libCheck(t, u.StopAll(u.ctx))
		u.wantEvents(quick, "stopped_all")
	}
	u.close()
	var last child.Event
	count := 0
	for last = range slow {
		count++
	}
	if last.Kind != child.EventShutdown || last.Missed == 0 || count-1+last.Missed != published {
		t.Errorf("got %d events, and last %+v", count, last)
	}
}

func TestLibraryWatchdogGoesByActivity(t *testing.T) {
	t.Parallel()
	u, sleep := newLibUser(t, child.Config{Watchdog: libQuickWatchdog()}), testenv.NewSleepers(t).Command()
	var pulse libPulse
	silent := u.start(child.Spec{Line: sleep, Name: "silent", Activity: pulse.activity})
	// This one starts later, so its end proves that the first has outlasted the watchdog's time.
	noisy := u.start(child.Spec{Line: "while sleep 0.05; do echo busy; done", Activity: func() time.Time { return time.Time{} }})
	if info := u.wait(noisy); info.EndedBy != child.EndedByIdle {
		t.Errorf("output counted in spite of Activity: %+v", info)
	}
	if info := u.info(silent); !info.Live {
		t.Fatalf("Activity did not count: %+v", info)
	}
	pulse.still.Store(true)
	if info := u.wait(silent); info.EndedBy != child.EndedByIdle || info.Signal != child.Graceful {
		t.Errorf("got %+v", info)
	}
}

func TestLibraryStopPolicyServesEveryGracefulStop(t *testing.T) {
	t.Parallel()
	config := child.Config{Grace: testenv.Patience, StopPolicy: func(ctx context.Context, job *child.Job) error {
		return libError(job.Type(ctx, child.Input{Text: "quit\n"}))
	}}
	for name, c := range map[string]struct {
		spec child.Spec
		stop func(libUser, *child.Job)
		want child.Cause
	}{
		"Stop":     {stop: func(u libUser, j *child.Job) { libCheck(u.t, j.Stop(u.ctx, child.StopOptions{})) }, want: child.EndedByKill},
		"StopAll":  {stop: func(u libUser, _ *child.Job) { libCheck(u.t, u.StopAll(u.ctx)) }, want: child.EndedByKill},
		"Close":    {stop: func(u libUser, _ *child.Job) { u.close() }, want: child.EndedByOwner},
		"deadline": {spec: child.Spec{Deadline: time.Millisecond}, want: child.EndedByDeadline},
		"watchdog": {spec: child.Spec{Watchdog: libQuickWatchdog()}, want: child.EndedByIdle},
	} {
		t.Run(name, func(t *testing.T) {
			u := newLibUser(t, config)
			c.spec.Line, c.spec.Pipe = `read -r word; echo "heard $word"`, true
			job := u.start(c.spec)
			if c.stop != nil {
				c.stop(u, job)
			}
			if info := u.wait(job); info.ExitCode != 0 || info.EndedBy != c.want || u.stdout(job) != "heard quit\n" {
				t.Errorf("got %q and %+v", u.stdout(job), info)
			}
		})
	}
}

func TestLibraryFailedStopPolicyFallsBackToSIGTERMWithTheWholeGrace(t *testing.T) {
	u := newLibUser(t, child.Config{Grace: time.Millisecond, StopPolicy: func(context.Context, *child.Job) error { return errors.New("no way") }})
	job := u.ready(child.Spec{Line: `trap 'sleep 0.2; exit 7' TERM; echo ready; read -r _`, Pipe: true})
	libCheck(t, job.Stop(u.ctx, child.StopOptions{Grace: testenv.Patience}))
	if info := u.info(job); info.ExitCode != 7 {
		t.Errorf("got %+v", info)
	}
}

func TestLibraryStuckStopPolicyIsFollowedBySIGKILL(t *testing.T) {
	ended := make(chan struct{})
	u := newLibUser(t, child.Config{Grace: 300 * time.Millisecond, StopPolicy: func(ctx context.Context, _ *child.Job) error {
		<-ctx.Done()
		close(ended)
		return ctx.Err()
	}})
	job := u.start(child.Spec{Line: testenv.NewSleepers(t).Command()})
	libCheck(t, job.Stop(u.ctx, child.StopOptions{}))
	if info := u.info(job); info.Signal != child.Force {
		t.Errorf("got %+v", info)
	}
	select {
	case <-ended:
	case <-u.ctx.Done():
		t.Error("the policy's context did not end with the job")
	}
}

// register starts a shell line with os/exec, waits for its first output, and looks after it as Register asks.
func (u libUser) register(line string, r child.Registration) (*child.Registered, *exec.Cmd) {
	u.t.Helper()
	cmd := exec.Command("sh", "-c", line)
	output, err := cmd.StdoutPipe()
	libCheck(u.t, err)
	libCheck(u.t, cmd.Start())
	libCheck(u.t, libError(output.Read(make([]byte, 1))))
	r.Process = cmd.Process
	registered, err := u.Register(r)
	libCheck(u.t, err)
	go func() {
		_ = cmd.Wait()
		registered.Release()
	}()
	return registered, cmd
}

func TestLibraryStopsRegisteredProcesses(t *testing.T) {
	t.Parallel()
	u, sleepers := newLibUser(t, child.Config{}), testenv.NewSleepers(t)
	events, line := u.Events(u.ctx), "echo; exec "+sleepers.Command()

	stubborn, cmd := u.register("trap '' TERM; "+line, child.Registration{Name: "stubborn"})
	libCheck(t, stubborn.Stop(u.ctx, child.StopOptions{Grace: 20 * time.Millisecond}))
	u.wantEvents(events, "started stubborn", "signal stubborn SIGTERM", "signal stubborn SIGKILL", "stopped stubborn")
	if state := cmd.ProcessState.String(); !strings.Contains(state, "killed") {
		t.Errorf("got %s", state)
	}
	libCheck(t, stubborn.Stop(u.ctx, child.StopOptions{}))

	var pulse libPulse
	pulse.still.Store(true)
	u.register(line, child.Registration{Name: "hung", Watchdog: libQuickWatchdog(), Activity: pulse.activity})
	u.wantEvents(events, "started hung", "stale hung", "signal hung SIGTERM", "stopped hung")

	u.register(line, child.Registration{Name: "a"})
	libCheck(t, u.StopAll(u.ctx))
	u.wantEvents(events, "started a", "signal a SIGTERM", "stopped a", "stopped_all")

	released, _ := u.register(line, child.Registration{Name: "released"})
	released.Release()
	u.register(line, child.Registration{Name: "b"})
	u.close()
	u.wantEvents(events, "started released", "stopped released", "started b", "signal b SIGTERM", "stopped b", "shutdown")
	sleepers.Await(t, 1)
}

func TestLibraryRegisterRefusesOrSparesWhatItCannotStop(t *testing.T) {
	u := newLibUser(t, child.Config{})
	register := func(r child.Registration) error { return libError(u.Register(r)) }
	self, err := os.FindProcess(os.Getpid())
	libCheck(t, err)
	gone := exec.Command("true")
	libCheck(t, gone.Run())
	libWantError(t, "no process", register(child.Registration{}), child.ErrInvalid)
	libWantError(t, "this process", register(child.Registration{Process: self}), child.ErrInvalid)
	libWantError(t, "a watchdog without Activity", register(child.Registration{Process: gone.Process, Watchdog: &child.Watchdog{}}), child.ErrInvalid)

	events := u.Events(u.ctx)
	libCheck(t, register(child.Registration{Process: gone.Process, Name: "gone"}))
	u.close()
	u.wantEvents(events, "started gone", "stopped gone", "shutdown")
	libWantError(t, "after Close", register(child.Registration{Process: gone.Process}), child.ErrClosed)
}
