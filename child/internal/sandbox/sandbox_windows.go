package sandbox

import (
	"io/fs"

	"github.com/proctor/proctor/child/internal/backend"
)

const (
	installAdvice = "use --mode docker"
	noSandbox     = "Windows has no host sandbox (" + installAdvice + ")"
)

type fileID struct{}

func identify(fs.FileInfo) fileID { return fileID{} }

func choose(Rules, string, string) (*policy, string) { return nil, noSandbox }

func newLauncher(*policy, OpenGate) (backend.Launcher, error) {
	return nil, unavailable("cannot sandbox the command: %s", noSandbox)
}

func runHelper([]string) int { return 1 }
