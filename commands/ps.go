package commands

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/display"
	"github.com/proctor/proctor/internal/reply"
)

// commandWidth bounds the table's command where no terminal does.
const commandWidth = 200

func (a *app) psCommand() *cli.Command {
	return &cli.Command{
		Name: "ps", Usage: "list jobs, whoever started them", UsageText: "proctor ps [-a] [-q] [--tree]",
		Description: examples(
			"proctor ps", "the live jobs",
			"proctor ps -a", "the finished ones too",
			"proctor ps --tree", "with each job's processes",
			"proctor ps --json | jq '.[].ports'", "for a script",
		),
		Flags: []cli.Flag{
			switchFlag("all", "list finished jobs too", "a"),
			switchFlag("quiet", "print only ids", "q"),
			switchFlag("tree", "show each job's processes"),
		},
		Action: a.ps,
	}
}

func (a *app) ps(c *cli.Context) error {
	f := &flags{Context: c}
	f.arguments(0, 0)
	f.exclude("quiet", "tree")
	// It is over in milliseconds, and a collection would take several of them.
	debug.SetGCPercent(800)
	return withJobs(f, func(manager *child.Manager) error {
		var options child.ListOptions
		if f.Bool("all") {
			options.Finished = -1
		}
		infos, err := manager.List(c.Context, options)
		switch {
		case err != nil:
			return err
		case a.json:
			return a.console.Out.JSON(listedJobs(infos, f.Bool("tree")))
		case f.Bool("quiet"):
			var ids strings.Builder
			for _, info := range infos {
				ids.WriteString(info.ID + "\n")
			}
			return a.console.Out.Printf("%s", ids.String())
		}
		width, _ := a.console.Out.Size()
		return a.console.Out.Printf("%s", jobTable(infos, f.Bool("tree"), time.Now()).Render(width))
	})
}

// listedJob is the tool's row, and what only a script wants.
type listedJob struct {
	reply.Row
	Owner       string          `json:"owner,omitempty"`
	OwnerPid    int             `json:"ownerPid,omitempty"`
	Detached    bool            `json:"detached,omitempty"`
	FinishedAt  string          `json:"finishedAt,omitempty"`
	Processes   int             `json:"processes,omitempty"`
	CPUMs       int64           `json:"cpuMs,omitempty"`
	MemoryBytes int64           `json:"memoryBytes,omitempty"`
	Tree        []listedProcess `json:"tree,omitempty"`
}

type listedProcess struct {
	OSPid       int    `json:"osPid"`
	Parent      int    `json:"parent"`
	Command     string `json:"command"`
	CPUMs       int64  `json:"cpuMs"`
	MemoryBytes int64  `json:"memoryBytes"`
}

func listedJobs(infos []child.Info, tree bool) []listedJob {
	jobs := make([]listedJob, len(infos))
	for i, info := range infos {
		cpu, memory := usageOf(info.Processes)
		jobs[i] = listedJob{
			Row: reply.RowOf(info), Owner: info.Owner, OwnerPid: info.OwnerPid, Detached: info.Detached,
			Processes: len(info.Processes), CPUMs: cpu.Milliseconds(), MemoryBytes: memory,
		}
		if !info.Live {
			jobs[i].FinishedAt = info.Finished.UTC().Format(reply.TimeLayout)
		}
		for _, p := range info.Processes {
			if tree {
				jobs[i].Tree = append(jobs[i].Tree, listedProcess{p.Pid, p.Parent, p.Command, p.CPU.Milliseconds(), p.Memory})
			}
		}
	}
	return jobs
}

func usageOf(processes []child.Process) (cpu time.Duration, memory int64) {
	for _, p := range processes {
		cpu, memory = cpu+p.CPU, memory+p.Memory
	}
	return cpu, memory
}

func jobTable(infos []child.Info, tree bool, now time.Time) *display.Table {
	table := display.NewTable(
		display.Column{Title: "ID"}, display.Column{Title: "NAME", Shrink: true, Drop: 1},
		display.Column{Title: "COMMAND", Shrink: true}, display.Column{Title: "STATE", Shrink: true},
		display.Column{Title: "AGE", Right: true, Drop: 3}, display.Column{Title: "PROCS", Right: true, Drop: 5},
		display.Column{Title: "CPU", Right: true, Drop: 7}, display.Column{Title: "MEM", Right: true, Drop: 6},
		display.Column{Title: "PORTS", Shrink: true, Drop: 2}, display.Column{Title: "OWNER", Drop: 4},
	)
	for _, info := range infos {
		count, cpu, memory := "-", "-", "-"
		if len(info.Processes) > 0 {
			time, bytes := usageOf(info.Processes)
			count, cpu, memory = strconv.Itoa(len(info.Processes)), cpuText(time), sizeText(bytes)
		}
		ports := strings.ReplaceAll(strings.Trim(fmt.Sprint(info.Ports), "[]"), " ", ",")
		table.Add(info.ID, cmp.Or(info.Name, "-"), cmp.Or(shorten(info.Command), "?"), stateText(info), ageText(now.Sub(info.Created)),
			count, cpu, memory, cmp.Or(ports, "-"), ownerText(info))
		if tree {
			addProcesses(table, info.Processes)
		}
	}
	return table
}

// addProcesses lists each process under its parent.
func addProcesses(table *display.Table, processes []child.Process) {
	const depthShown = 12
	children, members := map[int][]child.Process{}, map[int]bool{}
	for _, p := range processes {
		parent := p.Parent
		if !members[parent] {
			parent = 0
		}
		children[parent], members[p.Pid] = append(children[parent], p), p.Pid != 0
	}
	var add func(parent, depth int)
	add = func(parent, depth int) {
		below := children[parent]
		delete(children, parent)
		for _, p := range below {
			branch := strings.Repeat("  ", min(depth, depthShown)) + "└ " + strconv.Itoa(p.Pid) + " "
			table.Add("", "", branch+shorten(p.Command), "", "", "", cpuText(p.CPU), sizeText(p.Memory))
			add(p.Pid, depth+1)
		}
	}
	add(0, 0)
}

func shorten(command string) string {
	if letters := []rune(command); len(letters) > commandWidth {
		return string(letters[:commandWidth]) + "…"
	}
	return command
}

func stateText(info child.Info) string {
	state := "exited " + strconv.Itoa(info.ExitCode)
	switch {
	case info.EndedBy == child.EndedByLost:
		state = "lost"
	case info.Waiting != "" && !info.Exited:
		return "wants " + string(info.Waiting)
	case info.Stale && !info.Exited:
		return "stale"
	case !info.Exited:
		return "running"
	case info.ExitCode == -1:
		return "damaged"
	case info.EndedBy != "":
		state += " (" + string(info.EndedBy) + ")"
	case info.Signal != "":
		state += " (" + string(info.Signal) + ")"
	}
	if len(info.Processes) > 0 {
		state += fmt.Sprintf(", %d left", len(info.Processes))
	}
	return state
}

func ownerText(info child.Info) string {
	switch {
	case info.Owner == "":
		return "?"
	case info.Detached:
		return "detached"
	}
	return info.Owner + ":" + strconv.Itoa(info.OwnerPid)
}

func ageText(age time.Duration) string {
	switch age = max(age, 0); {
	case age < 2*time.Minute:
		return fmt.Sprintf("%ds", age/time.Second)
	case age < 2*time.Hour:
		return fmt.Sprintf("%dm", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%dh", age/time.Hour)
	}
	return fmt.Sprintf("%dd", age/(24*time.Hour))
}

func cpuText(cpu time.Duration) string {
	if cpu < 100*time.Second {
		return fmt.Sprintf("%.1fs", cpu.Seconds())
	}
	return ageText(cpu)
}

func sizeText(bytes int64) string {
	switch {
	case bytes < 10<<20:
		return fmt.Sprintf("%.1fM", float64(bytes)/(1<<20))
	case bytes < 1<<30:
		return fmt.Sprintf("%dM", bytes>>20)
	}
	return fmt.Sprintf("%.1fG", float64(bytes)/(1<<30))
}
