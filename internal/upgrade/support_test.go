package upgrade

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// TestMain lets a copy of the test binary play proctor: see program.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "--version" {
		path, _ := os.Executable()
		self, _ := os.ReadFile(path)
		fmt.Println(string(self[bytes.LastIndexByte(self, 0)+1:]))
		_, _ = io.Copy(io.Discard, os.Stdin) // A test keeps it running with a pipe.
		return
	}
	os.Exit(m.Run())
}

// program returns an executable that prints says.
func program(t *testing.T, says string) []byte {
	if runtime.GOOS != "windows" {
		return []byte("#!/bin/sh\necho " + says + "\n")
	}
	self, err := os.Executable()
	check(t, err)
	return append(read(t, self), "\x00"+says...)
}

func proctor(t *testing.T, version string) []byte { return program(t, "proctor version "+version) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, data, 0o755))
}

func runCommand(ctx context.Context, c Command) error {
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.Dir, os.Environ(), c.Stdout, c.Stderr
	for name, value := range c.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd.Run()
}

// installed returns the upgrader of a binary of this version, in a folder of its own.
func installed(t *testing.T, version string) *Upgrader {
	path := filepath.Join(t.TempDir(), binaryName)
	write(t, path, proctor(t, version))
	run := func(ctx context.Context, c Command) error {
		// Asking the system's package database takes longer than the rest of a test.
		if c.Stdout == io.Discard {
			return fs.ErrNotExist
		}
		return runCommand(ctx, c)
	}
	return &Upgrader{Path: path, Current: version, Run: run, Output: t.Output(), Step: func(string) {}, Progress: func(_, _ int64) {}}
}

// expect makes a request, and checks its result and which version is in place afterwards.
func expect(t *testing.T, u *Upgrader, req Request, status Status, found string) {
	t.Helper()
	result, err := u.Upgrade(t.Context(), req)
	check(t, err)
	if result.Status != status || result.Version != found || result.Current != u.Current {
		t.Fatalf("got %+v, want %s and %s", result, status, found)
	}
	if status == Installed {
		u.Current = found
	}
	expectInPlace(t, u)
}

func expectInPlace(t *testing.T, u *Upgrader) {
	t.Helper()
	if version, err := u.try(t.Context(), u.Path); err != nil || version != u.Current {
		t.Fatalf("the binary in place is %q (%v), want %s", version, err, u.Current)
	}
	if litter, _ := filepath.Glob(filepath.Join(filepath.Dir(u.Path), "*staging*")); len(litter) > 0 {
		t.Errorf("left behind: %v", litter)
	}
}

// expectFailure checks that the request fails for the given cause and changes nothing.
func expectFailure(t *testing.T, u *Upgrader, req Request, cause string) {
	t.Helper()
	_, err := u.Upgrade(t.Context(), req)
	if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v, want an error about %q that repeats no secret", err, cause)
	}
	expectInPlace(t, u)
}

type entry struct {
	name string
	data []byte
	link bool
}

func archiveOf(t *testing.T, suffix string, entries ...entry) []byte {
	var buf bytes.Buffer
	if suffix == ".zip" {
		w := zip.NewWriter(&buf)
		for _, e := range entries {
			h := &zip.FileHeader{Name: e.name}
			if e.link {
				h.SetMode(fs.ModeSymlink)
			}
			f, err := w.CreateHeader(h)
			check(t, err)
			_, err = f.Write(e.data)
			check(t, err)
		}
		check(t, w.Close())
		return buf.Bytes()
	}
	zipped := gzip.NewWriter(&buf)
	w := tar.NewWriter(zipped)
	for _, e := range entries {
		h := &tar.Header{Name: e.name, Size: int64(len(e.data)), Mode: 0o755}
		if e.link {
			h.Typeflag, h.Linkname = tar.TypeSymlink, "elsewhere"
		}
		check(t, w.WriteHeader(h))
		_, err := w.Write(e.data)
		check(t, err)
	}
	check(t, w.Close())
	check(t, zipped.Close())
	return buf.Bytes()
}

func archiveName(version string) string { return archivePrefix + version[1:] + platformSuffix }

// publish adds an archive to a mirror folder, and returns its path.
func publish(t *testing.T, dir, version string, entries ...entry) string {
	name, archive := version+"/"+archiveName(version), archiveOf(t, archiveSuffix, entries...)
	write(t, filepath.Join(dir, name), archive)
	write(t, filepath.Join(dir, version, checksumsName), fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(archive), archiveName(version)))
	index, _ := os.ReadFile(filepath.Join(dir, checksumsName))
	write(t, filepath.Join(dir, checksumsName), fmt.Appendf(index, "%x *./%s\r\n", sha256.Sum256(archive), name))
	return filepath.Join(dir, name)
}

func mirrorOf(t *testing.T, versions ...string) string {
	dir := t.TempDir()
	for _, v := range versions {
		publish(t, dir, v, entry{name: "LICENSE"}, entry{name: binaryName, data: proctor(t, v)})
	}
	return dir
}
