package docker

import (
	"slices"
	"strconv"
	"strings"

	"github.com/proctor/proctor/child/internal/backend"
)

// callName names the system calls that wait for input. The number of read tells amd64 from arm64 and its kin.
func callName(readCall, number string) string {
	var table string
	switch readCall {
	case "0":
		table = " 0=read 19=read 275=read 23=select 270=select 7=poll 271=poll 232=epoll 281=epoll 441=epoll2 "
	case "63":
		table = " 63=read 65=read 76=read 72=select 73=poll 22=epoll 441=epoll2 "
	default:
		return "hidden"
	}
	if number == "hidden" || number == "running" {
		return number
	}
	_, rest, _ := strings.Cut(table, " "+number+"=")
	name, _, _ := strings.Cut(rest, " ")
	return name
}

// reading judges an answer to "calls".
func (a answer) reading(readCall string, terminal bool) backend.Reading {
	front := map[string]bool{}
	for _, p := range a.processes() {
		if terminal && p.group != p.front {
			continue
		}
		if p.state == 'R' || p.state == 'D' {
			return backend.Busy // one part of a pipeline reads while another still works
		}
		front[strconv.Itoa(p.Pid)] = p.state == 'S'
	}
	best, hidden := backend.Busy, false
	for _, line := range a.all("call") {
		// The pid; how the first argument relates to the input; whether descriptor 0 is the input; the call; its arguments.
		words := append(strings.Fields(line), make([]string, 10)...)
		if !front[words[0]] {
			continue
		}
		name := callName(readCall, words[3])
		if name == "running" {
			return backend.Busy
		}
		reading := judgeCall(name, words[1], words[2] == "yes", words[4:])
		best, hidden = max(best, reading), hidden || reading == backend.Unknown
	}
	if best == backend.Busy && hidden {
		return backend.Unknown
	}
	return best
}

func judgeCall(name, first string, zeroIsInput bool, args []string) backend.Reading {
	polling := func(timed bool) backend.Reading {
		if timed {
			return backend.PollingTimed
		}
		return backend.Polling
	}
	switch {
	case name == "read" && first == "itself":
		return backend.Blocked
	case name == "epoll" && first == "watched":
		return polling(!strings.HasSuffix(args[3], "ffffffff"))
	case name == "epoll2" && first == "watched":
		return polling(args[3] != "0x0")
	case name == "select" && args[0] == "0x1" && args[1] != "0x0" && zeroIsInput:
		return polling(args[4] != "0x0")
	case name == "select" && args[0] != "0x0", name == "poll" && args[1] != "0x0", name == "hidden":
		return backend.Unknown // the descriptors are in memory, which a shell cannot read
	}
	return backend.Busy
}

// mode reads the output of stty -a.
func (a answer) mode() backend.TerminalMode {
	const lineMax = 4095
	words := strings.Fields(string(a))
	return backend.TerminalMode{Lines: slices.Contains(words, "icanon"), Silent: slices.Contains(words, "-echo"), LineMax: lineMax}
}
