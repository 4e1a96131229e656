package upgrade

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

const (
	binaryName    = "proctor.exe"
	archiveSuffix = ".zip"
)

// lock holds a file that nobody else can open, and that goes when its holder does.
func (s site) lock() (unlock func(), err error) {
	name, err := windows.UTF16PtrFromString(s.beside("lock"))
	if err != nil {
		return nil, err
	}
	file, err := windows.CreateFile(name, windows.GENERIC_WRITE, 0, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return nil, errBusy
	}
	if err != nil {
		return nil, err
	}
	return func() { _ = windows.CloseHandle(file) }, nil
}

// replace takes two renames, because a running binary can be moved but not overwritten.
func replace(target, staged, previous string) error {
	if err := rename(target, previous); err != nil {
		return err
	}
	err := rename(staged, target)
	if err != nil && rename(previous, target) != nil {
		return fmt.Errorf("%w (the old binary is now %s: rename it back)", err, previous)
	}
	return err
}

// rename outwaits a virus scanner, which holds a new binary open for a moment.
func rename(from, to string) error {
	for pause := 10 * time.Millisecond; ; pause *= 2 {
		err := os.Rename(from, to)
		held := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
		if !held || pause > 2*time.Second {
			return err
		}
		time.Sleep(pause)
	}
}
