package sandbox

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/proctor/proctor/child/internal/backend"
	"github.com/proctor/proctor/child/internal/host"
)

// aloneLauncher runs jobs as the keeper's own children, under Landlock and nothing else.
type aloneLauncher struct {
	ground
	host *host.Launcher
}

func newAloneLauncher(p *policy) (backend.Launcher, error) {
	// The thread that forks a command shares its domain for a moment, and must not be traced then.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, cellFailure(p, err)
	}
	plain, err := host.NewLauncher()
	if err != nil {
		return nil, err
	}
	return &aloneLauncher{ground: ground{policy: p}, host: plain}, nil
}

// aloneLacks says, as a phrase that starts with "cannot", what this version of Landlock leaves open by itself.
func aloneLacks(p *policy, current plan, abi int) string {
	var lacks []string
	for _, e := range current.entries {
		inside := current.above(e).access == writable
		switch {
		case e.access == writable:
		case e.origin == bySocket:
			if abi < abiSockets || withinAny(e.path, append([]string{p.workdir}, p.named...)) {
				lacks = append(lacks, "shut the sockets of Docker, D-Bus and systemd")
			}
		case inside && e.origin == byState:
			lacks = append(lacks, "hide proctor's state inside a writable folder")
		case inside && e.origin == byUser:
			lacks = append(lacks, "deny a path inside a writable folder")
		case inside:
			lacks = append(lacks, protectLack)
		}
	}
	if p.required != yes { // this is said only once, and a repository can appear at any time
		lacks = append(lacks, protectLack)
	}
	if len(current.missing) > 0 {
		lacks = append(lacks, "deny a path inside a writable folder")
	}
	if abi < abiScopes {
		lacks = append(lacks, "stop signals to other processes")
	}
	if abi < abiTruncate {
		lacks = append(lacks, "stop a file from being truncated")
	}
	if p.proxied() {
		lacks = append(lacks, "apply domain rules")
	}
	if len(lacks) == 0 {
		return ""
	}
	slices.Sort(lacks)
	return "cannot " + strings.Join(slices.Compact(lacks), ", nor ") + ", without namespaces (" + installAdvice + ")"
}

const protectLack = "protect git hooks, start-up files or proctor's binary inside a writable folder"

func (l *aloneLauncher) Prepare() {
	l.clearTemp(false)
	l.host.Prepare()
}

func (l *aloneLauncher) Start(_ context.Context, cmd backend.Command, sink backend.Sink) (backend.Tree, error) {
	l.clearTemp(false)
	current, err := l.admit(cmd)
	if err != nil {
		return nil, err
	}
	if l.policy.required == yes {
		if lack := aloneLacks(l.policy, current, landlockABI()); lack != "" {
			return nil, unavailable("cannot sandbox the command: Landlock %s", lack)
		}
	}
	confined := confinement{rules: aloneRuleset(l.policy, current)}
	defer unix.Close(confined.rules.fd)
	if l.policy.network == networkNone {
		confined.families = []uint32{unix.AF_UNIX, unix.AF_NETLINK}
	}
	var unconfined error
	tree, err := l.host.StartBy(func(path string, args []string, attributes *syscall.ProcAttr) (int, error) {
		if attributes.Sys.Setctty {
			confined.rules.allowOpen(readFiles|changeFiles, int(attributes.Files[0]))
		}
		pid, err := confined.fork(path, args, attributes)
		if errors.Is(err, errConfine) {
			unconfined = unavailable("%v (run proctor doctor)", err)
		}
		return pid, err
	}, l.withVariables(cmd, nil), sink)
	if unconfined != nil {
		return nil, unconfined
	}
	return tree, err
}

func (l *aloneLauncher) Close() {
	l.host.Close()
	l.clearTemp(true)
}
