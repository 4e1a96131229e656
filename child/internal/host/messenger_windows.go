package host

import (
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/proctor/proctor/child/internal/backend"
	"github.com/proctor/proctor/winjob"
)

// A messenger is this binary, run for a moment inside a job's Job to deliver a signal.
// Only a process attached to a console can raise an event there, and it gets the
// event too. The keeper must not take that risk: its death ends the job without grace.

const (
	messengerName = "proctor-messenger"
	reachedNobody = 3 // a messenger's exit code
	// messengerPatience bounds the wait for its answer, in milliseconds.
	messengerPatience = 3000
)

func init() {
	if len(os.Args) == 2 && os.Args[0] == messengerName {
		sig := backend.Signal(os.Args[1])
		reached := raiseOnConsoles(sig)
		if sig == backend.SIGTERM || sig == backend.SIGHUP {
			reached = closeWindows() || reached
		}
		if !reached {
			os.Exit(reachedNobody)
		}
		os.Exit(0)
	}
}

// consoleEvent is a signal's stand-in. Ctrl-Break would be a poor SIGTERM: Java and PowerShell take it as a call to debug.
func consoleEvent(sig backend.Signal) (event uint32, ok bool) {
	switch sig {
	case backend.SIGINT, backend.SIGTERM, backend.SIGHUP:
		return windows.CTRL_C_EVENT, true
	case "SIGQUIT":
		return windows.CTRL_BREAK_EVENT, true
	}
	return 0, false
}

func startMessenger(job *winjob.Job, sig backend.Signal) (process windows.Handle, pid int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, 0, err
	}
	return program{path: self, line: messengerName + " " + string(sig), env: Mended(nil)}.create(job, attachment{})
}

func awaitMessenger(process windows.Handle) (reached bool) {
	var code uint32
	_, _ = windows.WaitForSingleObject(process, messengerPatience)
	return windows.GetExitCodeProcess(process, &code) != nil || code != reachedNobody
}

// raiseOnConsoles raises the event once on each console that the Job has to itself.
func raiseOnConsoles(sig backend.Signal) (reached bool) {
	event, ok := consoleEvent(sig)
	if !ok {
		return false
	}
	survive := windows.NewCallback(func(uintptr) uintptr { return 1 })
	pids, _ := winjob.Own().Pids()
	done := []int{os.Getpid()}
	for _, pid := range pids {
		if slices.Contains(done, pid) {
			continue
		}
		if attached, _, _ := attachConsole.Call(uintptr(pid)); attached == 0 {
			continue
		}
		// Attaching resets the handlers.
		_, _, _ = setConsoleCtrlHandler.Call(survive, 1)
		sharers := consoleSharers()
		done = append(done, sharers...)
		if len(sharers) > 1 && !hasStranger(sharers) && windows.GenerateConsoleCtrlEvent(event, 0) == nil {
			reached = true
			time.Sleep(20 * time.Millisecond) // lets the event arrive here while the handler stands
		}
		_, _, _ = freeConsole.Call()
	}
	return reached
}

func consoleSharers() (pids []int) {
	for list := make([]uint32, 64); ; {
		count, _, _ := getConsoleProcessList.Call(uintptr(unsafe.Pointer(&list[0])), uintptr(len(list)))
		if int(count) > len(list) {
			list = make([]uint32, 2*count)
			continue
		}
		for _, pid := range list[:count] {
			pids = append(pids, int(pid))
		}
		return pids
	}
}

// hasStranger reports whether a process outside the Job shares the console, as when a member has attached to a person's.
func hasStranger(sharers []int) bool {
	members, _ := winjob.Own().Pids()
	still := consoleSharers() // one that has just ended is in neither list
	return slices.ContainsFunc(sharers, func(pid int) bool { return !slices.Contains(members, pid) && slices.Contains(still, pid) })
}

// closeWindows asks the Job's visible windows to close, as their close buttons do.
func closeWindows() (reached bool) {
	const wmClose = 0x10
	members, _ := winjob.Own().Pids()
	_ = windows.EnumWindows(windows.NewCallback(func(window windows.HWND, _ uintptr) uintptr {
		var pid uint32
		if _, err := windows.GetWindowThreadProcessId(window, &pid); err == nil && slices.Contains(members, int(pid)) && windows.IsWindowVisible(window) {
			posted, _, _ := postMessage.Call(uintptr(window), wmClose, 0, 0)
			reached = reached || posted != 0
		}
		return 1
	}), nil)
	return reached
}
