//go:build unix

package upgrade

import (
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/proctor/proctor/internal/testenv"
)

func needProgram(t *testing.T, name string) { testenv.Program(t, name) }

func TestLinkAndModeAreKept(t *testing.T) {
	u := installed(t, "v1.0.0")
	target := u.Path
	check(t, os.Chmod(target, 0o750))
	u.Path = filepath.Join(t.TempDir(), "link")
	check(t, os.Symlink(target, u.Path))
	expect(t, u, Request{Method: Release, From: mirrorOf(t, "v2.0.0")}, Installed, "v2.0.0")
	info, err := os.Stat(target)
	check(t, err)
	if to, _ := os.Readlink(u.Path); to != target || info.Mode() != 0o750 {
		t.Errorf("the link leads to %q, and the mode is %v", to, info.Mode())
	}
}

func TestBinaryIsWholeAtEveryMoment(t *testing.T) {
	u := installed(t, "v1.0.0")
	expect(t, u, Request{Method: Release, From: mirrorOf(t, "v2.0.0")}, Installed, "v2.0.0")
	size := len(read(t, u.Path))
	var done atomic.Bool
	var reader sync.WaitGroup
	defer reader.Wait()
	defer done.Store(true)
	reader.Go(func() {
		for !done.Load() {
			if data, err := os.ReadFile(u.Path); len(data) != size {
				t.Errorf("read %d bytes of %d: %v", len(data), size, err)
				return
			}
		}
	})
	for range 20 {
		_, err := u.Rollback(t.Context())
		check(t, err)
	}
}

func TestSystemPackageIsLeftAlone(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a package database to ask")
	}
	u, tools := installed(t, "v1.0.0"), t.TempDir()
	u.Run = runCommand
	t.Setenv("PATH", tools)
	t.Setenv("OWNED", u.Path)
	write(t, filepath.Join(tools, "rpm"), []byte("#!/bin/sh\ntest \"$1 $2\" = \"-qf $OWNED\"\n"))
	req := Request{Method: Release, From: mirrorOf(t, "v2.0.0")}
	expectFailure(t, u, req, "belongs to rpm")
	t.Setenv("OWNED", "another")
	expect(t, u, req, Installed, "v2.0.0")
}
