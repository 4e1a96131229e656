//go:build unix

package sandbox

import (
	"io/fs"
	"syscall"
)

// fileID tells a file from one that has replaced it.
type fileID struct{ device, inode uint64 }

func identify(info fs.FileInfo) (id fileID) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		id = fileID{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev's type varies
	}
	return id
}
