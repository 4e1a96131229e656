//go:build unix

package upgrade

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	binaryName    = "proctor"
	archiveSuffix = ".tar.gz"
)

// lock locks the binary's folder, which leaves no file behind. Some network file
// systems cannot; the swap is atomic there too.
func (s site) lock() (unlock func(), err error) {
	dir, err := os.Open(filepath.Dir(s.path))
	if err != nil {
		return nil, err
	}
	if errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		_ = dir.Close()
		return nil, errBusy
	}
	return func() { _ = dir.Close() }, nil
}

// replace renames staged over target, so that target names a whole binary at every moment.
func replace(target, staged, previous string) error {
	err := os.Link(target, previous)
	if err != nil {
		err = copyFile(target, previous)
	}
	if err == nil {
		err = os.Rename(staged, target)
	}
	if err != nil {
		_ = os.Remove(previous)
	}
	return err
}
