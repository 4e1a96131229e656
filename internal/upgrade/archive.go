package upgrade

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

const maxUnpackedBytes = 512 << 20

// unpacker takes the binary out of an archive. It writes no other entry, yet refuses
// an archive with one that would be unsafe to write, since no release is built that way.
type unpacker struct {
	to    string
	size  uint64
	found bool
}

// unpack writes the binary at the top of a .tar.gz or .zip archive to the path to.
func unpack(archive, to string) error {
	u := unpacker{to: to}
	read := u.readTar
	if strings.HasSuffix(archive, ".zip") {
		read = u.readZip
	}
	if err := read(archive); err != nil {
		return err
	}
	if !u.found {
		return errors.New("it holds no " + binaryName)
	}
	return nil
}

func (u *unpacker) readTar(archive string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(unzipped); ; {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		mode := h.FileInfo().Mode()
		if h.Typeflag == tar.TypeLink {
			mode |= fs.ModeSymlink
		}
		if err := u.take(h.Name, mode, uint64(h.Size), entries); err != nil {
			return err
		}
	}
}

func (u *unpacker) readZip(archive string) error {
	entries, err := zip.OpenReader(archive)
	if err != nil {
		return err
	}
	defer entries.Close()
	for _, entry := range entries.File {
		content, err := entry.Open()
		if err != nil {
			return err
		}
		if err := errors.Join(u.take(entry.Name, entry.Mode(), entry.UncompressedSize64, content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

// take relies on both readers giving no more of an entry than its stated size.
func (u *unpacker) take(name string, mode fs.FileMode, size uint64, content io.Reader) error {
	const headerBytes = 512
	u.size += min(size, maxUnpackedBytes) + headerBytes
	switch {
	case !staysInside(name):
		return errors.New("it holds a stray path, which leads out of the archive")
	case !mode.IsRegular() && !mode.IsDir():
		return errors.New("it holds a link or a device")
	case u.size > maxUnpackedBytes:
		return errors.New("it unpacks to more than 512 MiB")
	case path.Clean(name) != binaryName || mode.IsDir():
		return nil
	case u.found:
		return errors.New("it holds two binaries")
	}
	u.found = true
	return writeBinary(u.to, content)
}

// staysInside reports whether a slash-separated name is below its root on every system.
func staysInside(name string) bool {
	return fs.ValidPath(path.Clean(name)) && !strings.ContainsAny(name, `\:`) && !strings.Contains("/"+name+"/", "/../")
}
