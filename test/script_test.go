//go:build unix

package test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/proctor/proctor/internal/testenv"
)

// TestScripts runs the transcripts in testdata/script. Besides testscript's own commands they have:
//
//	status N ARG...    runs proctor, which must exit with N
//	job VAR            sets VAR to the id that the last command printed
func TestScripts(t *testing.T) {
	t.Parallel()
	binary := testenv.Binary(t)
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("..", "testdata", "script"),
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("PROCTOR_HOME", filepath.Join(env.WorkDir, "state"))
			sweep := exec.Command(binary, "kill", "--all", "-s", "KILL")
			sweep.Env = env.Vars
			env.Defer(func() { _ = sweep.Run() })
			return os.Mkdir(env.Getenv("HOME"), 0o700)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": scriptStatus, "job": scriptJob},
	})
}

func scriptStatus(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) == 0 {
		ts.Fatalf("usage: status N ARG...")
	}
	status, err := 0, ts.Exec("proctor", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func scriptJob(ts *testscript.TestScript, negated bool, args []string) {
	id := strings.TrimSpace(ts.ReadFile("stdout"))
	if negated || len(args) != 1 || !strings.HasPrefix(id, "host-") || strings.Contains(id, "\n") {
		ts.Fatalf("usage: job VAR, after a command that prints one id")
	}
	ts.Setenv(args[0], id)
}
