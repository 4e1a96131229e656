package child_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/internal/testenv"
)

// A parent-death signal follows the thread that forked, so one must never be what ends a job.
func TestQuietJobOutlivesTheThreadThatStartedIt(t *testing.T) {
	sleepers := testenv.NewSleepers(t)
	manager, err := child.New(child.Config{Home: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer manager.Close()
	var job *child.Job
	thread := os.Getpid()
	for thread == os.Getpid() { // the first thread never ends
		started := make(chan struct{})
		go func() {
			defer close(started)
			runtime.LockOSThread()
			if thread = syscall.Gettid(); thread != os.Getpid() {
				job, err = manager.Start(t.Context(), child.Spec{Line: "echo ready; " + sleepers.Command()})
			}
		}()
		<-started
	}
	if err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the thread to end", func() bool {
		_, err := os.Stat(fmt.Sprint("/proc/self/task/", thread))
		return err != nil
	})
	sleepers.Await(t, 1)
	// Longer than a watchdog's check interval, had there been one.
	quiet, cancel := context.WithTimeout(t.Context(), 1200*time.Millisecond)
	defer cancel()
	if info, err := job.Wait(quiet); !errors.Is(err, context.DeadlineExceeded) || info.Stale || len(sleepers.Pids()) != 1 {
		t.Errorf("%+v, %v", info, err)
	}
}
