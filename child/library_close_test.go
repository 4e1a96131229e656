//go:build unix

package child_test

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/internal/testenv"
)

// libLeaks notes the goroutines and descriptors of this moment. Its methods fail the test for any others.
type libLeaks struct {
	t           *testing.T
	goroutines  goleak.Option
	descriptors int
}

func newLibLeaks(t *testing.T) libLeaks {
	// The first pipe opens the runtime's poller, which stays.
	read, write, err := os.Pipe()
	libCheck(t, errors.Join(err, read.Close(), write.Close()))
	// A collection would close a forgotten file, and so hide it.
	percent := debug.SetGCPercent(-1)
	t.Cleanup(func() { debug.SetGCPercent(percent) })
	return libLeaks{t, goleak.IgnoreCurrent(), libDescriptors(t)}
}

func libDescriptors(t *testing.T) int {
	folder, err := os.Open("/dev/fd")
	libCheck(t, err)
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	libCheck(t, err)
	return len(names)
}

func (l libLeaks) checkDescriptors() {
	l.t.Helper()
	testenv.Eventually(l.t, "the descriptors to be closed", func() bool { return libDescriptors(l.t) <= l.descriptors })
}

func (l libLeaks) check() {
	l.t.Helper()
	goleak.VerifyNone(l.t, l.goroutines)
	l.checkDescriptors()
}

func TestLibraryCloseLeavesNothing(t *testing.T) {
	leaks, sleepers := newLibLeaks(t), testenv.NewSleepers(t)
	sleep := sleepers.Command()
	config := child.Config{
		Home: t.TempDir(), Warm: true, AllJobs: true, Watchdog: &child.Watchdog{},
		StopPolicy: func(ctx context.Context, job *child.Job) error { return job.Signal(ctx, child.Force) },
	}
	u, visitor := newLibUser(t, config), newLibUser(t, config)
	u.Events(context.Background())
	u.wait(u.start(child.Spec{Line: "true"}))
	libWantError(t, "Start", libError(u.Start(u.ctx, child.Spec{Args: []string{"no-such-program"}, Stdin: strings.NewReader("x"), Stdout: io.Discard})), child.ErrSpawn)
	u.start(child.Spec{Line: sleep, Terminal: true, Activity: time.Now})
	u.start(child.Spec{Line: sleep, Stdin: strings.NewReader(strings.Repeat("unread", 1<<17)), Stdout: io.Discard, Stderr: new(strings.Builder)})
	job := u.start(child.Spec{Line: sleep, Pipe: true})
	u.register("echo; exec "+sleep, child.Registration{Activity: time.Now})
	job.Output(context.Background(), child.BothStreams)
	libCheck(t, libError(visitor.Get(u.ctx, job.ID())))
	libCheck(t, libError(visitor.List(u.ctx, child.ListOptions{Finished: -1})))
	sleepers.Await(t, 4)

	visitor.close()
	u.close()
	if left := sleepers.Pids(); len(left) > 0 {
		t.Errorf("Close left %v", left)
	}
	leaks.check()
}

func TestLibraryBlockedStreamsKeepNoDescriptor(t *testing.T) {
	leaks, u := newLibLeaks(t), newLibUser(t, child.Config{})
	silent, feed := io.Pipe()
	drain, stuck := io.Pipe()
	u.ready(child.Spec{Line: "echo ready; cat", Stdin: silent, Stdout: stuck})
	u.close()
	leaks.checkDescriptors()
	libCheck(t, errors.Join(feed.Close(), drain.Close()))
	leaks.check()
}

func TestLibraryCloseRacesWithStart(t *testing.T) {
	leaks, sleepers := newLibLeaks(t), testenv.NewSleepers(t)
	for round := range 12 {
		u := newLibUser(t, child.Config{Warm: round%2 == 0})
		events := u.Events(u.ctx)
		var calls sync.WaitGroup
		for _, stdout := range []io.Writer{nil, nil, io.Discard} {
			calls.Go(func() {
				var err error
				for err == nil {
					_, err = u.Start(u.ctx, child.Spec{Args: strings.Fields(sleepers.Command()), Stdout: stdout})
				}
				libWantError(t, "Start", err, child.ErrClosed)
			})
		}
		live := round / 2
		for range live {
			u.wantEvents(events, "started")
		}
		calls.Go(func() { _ = u.Close() })
		u.close()
		if left := sleepers.Pids(); len(left) > 0 {
			t.Fatalf("round %d: Close left %v", round, left)
		}
		calls.Wait()
		for e := range events {
			live += map[child.EventKind]int{child.EventStarted: 1, child.EventStopped: -1}[e.Kind]
		}
		if live != 0 {
			t.Errorf("round %d: %d more jobs started than stopped", round, live)
		}
	}
	leaks.check()
}
