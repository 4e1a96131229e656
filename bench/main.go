//go:build linux

// Bench measures the built binary through real MCP stdio and its command line,
// beside the machine's floor and any peer, in one run. See docs/performance.md.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// figure is one row of the results.
type figure struct {
	name   string
	target float64
	// anyServer says that a peer can be measured too, and large that it needs -large.
	anyServer, large bool
	measure          measurement
}

type measurement func(*bench, server) (value float64, detail string)

// bench is one run's scratch folder and settings.
type bench struct {
	proctor, shell string
	root, state    string
	clients        []*client
}

func main() {
	var peers []server
	proctor := flag.String("proctor", "", "measure this `binary`, in place of a fresh build")
	only := flag.String("only", "", "measure only the figures that match this `pattern`")
	large := flag.Bool("large", false, "add the figures at ten times the usual size")
	flag.Func("peer", "also measure the MCP server that this `command line` starts; may be repeated", func(line string) error {
		peers = append(peers, server{line: line, tool: "spawn", wait: arguments{"timeoutMs": 60000}, background: arguments{"background": true}})
		return nil
	})
	forPeer := func(name, usage string, set func(*server, string) error) {
		flag.Func(name, usage, func(value string) error {
			if len(peers) == 0 {
				return fmt.Errorf("it must follow -peer")
			}
			return set(&peers[len(peers)-1], value)
		})
	}
	forPeer("tool", "the last peer's `tool` that takes a command (spawn)", func(s *server, name string) error { s.tool = name; return nil })
	forPeer("wait", "its `JSON` arguments for a command that is waited for", func(s *server, text string) error {
		s.wait = nil
		return json.Unmarshal([]byte(text), &s.wait)
	})
	forPeer("background", "its `JSON` arguments for a command that is left running", func(s *server, text string) error {
		s.background = nil
		return json.Unmarshal([]byte(text), &s.background)
	})
	flag.Parse()
	chosen, err := regexp.Compile(*only)
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench: -only wants an RE2 pattern")
		os.Exit(2)
	}
	wanted := slices.DeleteFunc(figures(), func(f figure) bool { return !chosen.MatchString(f.name) || f.large && !*large })
	if len(wanted) == 0 {
		fmt.Fprintln(os.Stderr, "bench: -only matches no figure (docs/performance.md names them, and some need -large)")
		os.Exit(2)
	}
	if !run(*proctor, peers, wanted) {
		os.Exit(1)
	}
}

// run prints the table, and reports whether every target was met.
func run(proctor string, peers []server, wanted []figure) (met bool) {
	// Beside the user's files, since the temp folder may be in memory, and a sandbox may write it.
	root := must(os.MkdirTemp(must(os.UserHomeDir()), ".proctor-bench-"))
	defer os.RemoveAll(root)
	if proctor == "" {
		proctor = filepath.Join(root, "proctor")
		build := exec.Command("go", "build", "-o", proctor, "github.com/proctor/proctor")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		check(build.Run())
	}
	b := &bench{proctor: must(filepath.Abs(proctor)), shell: must(exec.LookPath("bash")), root: root}
	ours := server{tool: "spawn", wait: arguments{"timeoutMs": 60000}, background: arguments{"background": true}}

	heading := "| figure | target | proctor |"
	for _, peer := range peers {
		heading += " " + peer.line + " |"
	}
	fmt.Printf("%s\n|%s\n", heading, strings.Repeat(" --- |", 3+len(peers)))
	met = true
	for _, f := range wanted {
		cell, ok := b.cell(f, ours)
		if !ok {
			cell, met = cell+" **missed**", false
		}
		for _, peer := range peers {
			if cell += " | "; f.anyServer {
				theirs, _ := b.cell(f, peer)
				cell += theirs
			}
		}
		fmt.Printf("| %s | %g | %s |\n", f.name, f.target, cell)
	}
	return met
}

// cell measures one figure in a state folder of its own. A failure costs that cell alone.
func (b *bench) cell(f figure, s server) (text string, met bool) {
	b.state = must(os.MkdirTemp(b.root, "state-"))
	defer func() {
		if cause := recover(); cause != nil {
			text = fmt.Sprintf("failed: %.200v", cause)
		}
		for _, c := range b.clients {
			c.close()
		}
		b.clients = nil
		_ = os.RemoveAll(b.state)
	}()
	value, detail := f.measure(b, s)
	return fmt.Sprintf("%.2f (%s)", value, detail), value <= f.target
}

func (b *bench) env() []string {
	work := filepath.Join(b.root, "work")
	check(os.MkdirAll(work, 0o700))
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + b.root, "LANG=C.UTF-8",
		"PROCTOR_HOME=" + b.state, "DEFAULT_WORKDIR=" + work, "PROCTOR_SANDBOX=off",
		"PROCTOR_SANDBOX_BACKEND=" + os.Getenv("PROCTOR_SANDBOX_BACKEND"),
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
