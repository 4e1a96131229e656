//go:build unix

package testenv

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Sleepers are sleep processes that one test can tell from all others, by their
// duration. It counts them without proctor's help.
type Sleepers struct{ duration string }

// NewSleepers kills those that remain when the test ends.
func NewSleepers(t testing.TB) Sleepers {
	s := Sleepers{fmt.Sprintf("300.%09d", rand.IntN(1e9))}
	t.Cleanup(func() {
		for _, pid := range s.Pids() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	return s
}

// Command is the shell command that starts one.
func (s Sleepers) Command() string { return "sleep " + s.duration }

// Pids lists the living ones.
func (s Sleepers) Pids() (pids []int) {
	for _, p := range Processes() {
		if program, argument, _ := strings.Cut(p.Command, " "); strings.HasSuffix(program, "sleep") && argument == s.duration {
			pids = append(pids, p.Pid)
		}
	}
	return pids
}

// Await waits until exactly count of them live.
func (s Sleepers) Await(t testing.TB, count int) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%d sleepers", count), func() bool { return len(s.Pids()) == count })
}

// Process is a living process of this machine.
type Process struct {
	Pid, Parent int
	Command     string
}

// Processes lists them all, but for zombies.
func Processes() (all []Process) {
	if runtime.GOOS != "linux" {
		table, _ := exec.Command("ps", "-axww", "-o", "pid=,ppid=,state=,command=").Output()
		for line := range strings.Lines(string(table)) {
			if words := strings.Fields(line); len(words) > 3 && words[2][0] != 'Z' {
				all = append(all, process(words[0], words[1], strings.Join(words[3:], " ")))
			}
		}
		return all
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if name := entry.Name(); name[0] >= '1' && name[0] <= '9' {
			stat, _ := os.ReadFile("/proc/" + name + "/stat")
			command, _ := os.ReadFile("/proc/" + name + "/cmdline")
			if words := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(words) > 1 && words[0] != "Z" {
				all = append(all, process(name, words[1], strings.ReplaceAll(strings.TrimRight(string(command), "\x00"), "\x00", " ")))
			}
		}
	}
	return all
}

func process(pid, parent, command string) Process {
	p := Process{Command: command}
	p.Pid, _ = strconv.Atoi(pid)
	p.Parent, _ = strconv.Atoi(parent)
	return p
}
