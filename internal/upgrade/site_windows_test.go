package upgrade

import (
	"os/exec"
	"testing"

	"github.com/proctor/proctor/internal/testenv"
)

func needProgram(t *testing.T, name string) {
	testenv.WineLacks(t, name)
	testenv.Program(t, name)
}

func TestRunningBinaryIsReplaced(t *testing.T) {
	u := installed(t, "v1.0.0")
	running := exec.Command(u.Path, "--version")
	stdin, err := running.StdinPipe()
	check(t, err)
	check(t, running.Start())
	// The second upgrade finds the previous binary in use.
	from := mirrorOf(t, "v2.0.0", "v3.0.0")
	for _, version := range []string{"v2.0.0", "v3.0.0"} {
		if _, err := u.Upgrade(t.Context(), Request{Method: Release, From: from, Version: version}); err != nil {
			t.Error(err)
		}
	}
	check(t, stdin.Close())
	check(t, running.Wait())

	_, err = u.Rollback(t.Context())
	check(t, err)
	u.Current = "v2.0.0"
	expectInPlace(t, u)
}
