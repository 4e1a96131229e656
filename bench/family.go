//go:build linux

package main

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

type process struct {
	pid, parent int
	name        string
	dead        bool
}

func readProcess(pid int) (p process, ok bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	open, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	if end <= 0 {
		return p, false
	}
	fields := strings.Fields(string(stat[end+1:]))
	parent, _ := strconv.Atoi(fields[1])
	return process{pid, parent, string(stat[open+1 : end]), fields[0] == "Z"}, true
}

// familyOf lists a process and then its descendants.
func familyOf(root int) []process {
	children := map[int][]process{}
	for _, entry := range must(os.ReadDir("/proc")) {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := readProcess(pid); ok {
				children[p.parent] = append(children[p.parent], p)
			}
		}
	}
	family := []process{{pid: root}}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i].pid]...)
	}
	return family
}

// adoptOrphans makes whatever a peer leaves behind a child of the bench.
func adoptOrphans() { check(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)) }

// killChildren ends all that the bench has started, one generation after another.
func killChildren() {
	for found := true; found; time.Sleep(10 * time.Millisecond) {
		found = false
		for _, p := range familyOf(os.Getpid())[1:] {
			found = found || !p.dead
			// The handle comes before the proof, so no later holder of the pid answers to it.
			handle := must(os.FindProcess(p.pid))
			if now, _ := readProcess(p.pid); now.parent == os.Getpid() {
				_ = handle.Kill()
			}
			_ = handle.Release()
		}
	}
}

func reapChildren() {
	for {
		if pid, _ := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}
