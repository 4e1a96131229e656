//go:build unix

package sandbox

import "github.com/proctor/proctor/child/internal/backend"

const installAdvice = "use --mode docker"

func choose(Rules, string, string) (*policy, string) { return nil, "no back end is built in" }

func newLauncher(*policy, OpenGate) (backend.Launcher, error) {
	return nil, unavailable("cannot sandbox the command: no back end is built in")
}

func runHelper([]string) int { return 1 }
