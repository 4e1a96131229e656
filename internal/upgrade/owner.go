package upgrade

import (
	"context"
	"io"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// packageManager names the package manager that installed the binary, or returns "".
func (u *Upgrader) packageManager(ctx context.Context, path string) string {
	if manager := managerByPath(path); manager != "" || runtime.GOOS != "linux" {
		return manager
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	spellings := []string{path}
	if strings.HasPrefix(path, "/usr/bin/") {
		// A package may list its files by the folder's old name.
		spellings = append(spellings, strings.TrimPrefix(path, "/usr"))
	}
	for _, query := range [][]string{{"dpkg", "-S"}, {"rpm", "-qf"}, {"pacman", "-Qo"}, {"apk", "info", "-W"}} {
		if _, err := exec.LookPath(query[0]); err != nil {
			continue
		}
		for _, spelling := range spellings {
			if u.Run(ctx, Command{Args: append(query, spelling), Stdout: io.Discard, Stderr: io.Discard}) == nil {
				return query[0]
			}
		}
	}
	return ""
}

// managerByPath knows the managers that keep what they install in a tree of their own.
func managerByPath(path string) string {
	slashed := strings.ToLower(strings.ReplaceAll(path, `\`, "/"))
	for _, tree := range [][2]string{
		{"/cellar/", "Homebrew"}, {"/caskroom/", "Homebrew"}, {"/opt/local/bin/", "MacPorts"},
		{"/nix/store/", "Nix"}, {"/gnu/store/", "Guix"}, {"/snap/proctor/", "Snap"},
		{"/scoop/apps/", "Scoop"}, {"/chocolatey/lib/", "Chocolatey"}, {"/winget/packages/", "WinGet"},
		{"/mise/installs/", "mise"}, {"/.asdf/installs/", "asdf"}, {"/node_modules/", "npm"},
	} {
		if strings.Contains(slashed, tree[0]) {
			return tree[1]
		}
	}
	if records, _ := filepath.Glob(filepath.Join(path, "..", "..", "conda-meta", "proctor-*.json")); len(records) > 0 {
		return "conda"
	}
	return ""
}
