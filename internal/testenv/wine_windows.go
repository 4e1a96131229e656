package testenv

import (
	"testing"

	"golang.org/x/sys/windows"
)

// UnderWine reports whether this is Wine, and not Windows.
func UnderWine() bool {
	return windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil
}

// WineLacks skips, under Wine alone, a test of something that Wine does not have.
func WineLacks(t testing.TB, what string) {
	t.Helper()
	if UnderWine() {
		t.Skipf("Wine lacks %s", what)
	}
}

// Process is a process that a test holds open, so that its pid cannot name another.
type Process struct {
	Pid    int
	Handle windows.Handle
}

// Hold opens a living process that the test has caused, and ends it with the test.
func Hold(t testing.TB, pid int) Process {
	t.Helper()
	const access = windows.SYNCHRONIZE | windows.PROCESS_TERMINATE | windows.PROCESS_SET_QUOTA | windows.PROCESS_QUERY_INFORMATION
	handle, err := windows.OpenProcess(access, false, uint32(pid))
	if err != nil {
		t.Fatalf("cannot open process %d: %v", pid, err)
	}
	p := Process{pid, handle}
	t.Cleanup(func() {
		p.Kill()
		_, _ = windows.WaitForSingleObject(handle, uint32(Patience.Milliseconds()))
		_ = windows.CloseHandle(handle)
	})
	return p
}

// Kill ends the process, with no chance to clean up.
func (p Process) Kill() { _ = windows.TerminateProcess(p.Handle, 1) }

// Alive reports whether the process still runs.
func (p Process) Alive() bool {
	state, _ := windows.WaitForSingleObject(p.Handle, 0)
	return state != windows.WAIT_OBJECT_0
}

// AwaitEnd fails the test unless the process ends.
func (p Process) AwaitEnd(t testing.TB) {
	t.Helper()
	if state, _ := windows.WaitForSingleObject(p.Handle, uint32(Patience.Milliseconds())); state != windows.WAIT_OBJECT_0 {
		t.Fatalf("process %d is still running", p.Pid)
	}
}
