//go:build unix

package commands_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/proctor/proctor/internal/testenv"
	"github.com/proctor/proctor/internal/version"
)

// installation is a copy of the built binary, first on the PATH, with a state folder of its own.
type installation struct {
	*testing.T
	dir, path string
	env       []string
}

func buildVersion(t *testing.T, stamp string) string {
	path := filepath.Join(t.TempDir(), "proctor")
	build := exec.Command(testenv.Program(t, "go"), "build", "-buildvcs=false", "-o", path,
		"-ldflags", "-s -w -X "+version.Module+"/internal/version.version="+stamp, version.Module)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return path
}

func installCopy(t *testing.T, binary string) installation {
	in := installation{T: t, dir: t.TempDir()}
	data, err := os.ReadFile(binary)
	in.check(err)
	in.path = in.write("bin/proctor", string(data))
	in.env = append(os.Environ(), "PROCTOR_HOME="+in.at("state"), "PATH="+in.at("bin")+":"+os.Getenv("PATH"))
	t.Cleanup(func() { in.succeed("kill", "--all", "-s", "KILL") })
	return in
}

func (in installation) at(name string) string { return filepath.Join(in.dir, name) }

func (in installation) check(err error) {
	in.Helper()
	if err != nil {
		in.Fatal(err)
	}
}

func (in installation) write(name, content string) string {
	in.Helper()
	in.check(os.MkdirAll(filepath.Dir(in.at(name)), 0o755))
	in.check(os.WriteFile(in.at(name), []byte(content), 0o755))
	return in.at(name)
}

// command prepares a program, which is killed if it hangs or outlasts the test.
func (in installation) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 4*testenv.Patience)
	in.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = in.dir, in.env
	return cmd
}

func (in installation) run(args ...string) (stdout, stderr string, status int) {
	in.Helper()
	var out, errs strings.Builder
	cmd := in.command(in.path, args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		in.Fatal(err)
	}
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

func (in installation) succeed(args ...string) string {
	in.Helper()
	stdout, stderr, status := in.run(args...)
	if status != 0 {
		in.Fatalf("%q exits %d: %s%s", args, status, stdout, stderr)
	}
	return stdout
}

// prints checks that the command succeeds with want in its output.
func (in installation) prints(want string, args ...string) {
	in.Helper()
	if got := in.succeed(args...); !strings.Contains(got, want) {
		in.Fatalf("%q prints %q, want %q in it", args, got, want)
	}
}
