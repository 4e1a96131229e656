package upgrade

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRollback(t *testing.T) {
	u := installed(t, "devel")
	if _, err := u.Rollback(t.Context()); err == nil || !strings.Contains(err.Error(), "no earlier binary") {
		t.Errorf("got %v", err)
	}
	expect(t, u, Request{Method: Release, From: mirrorOf(t, "v2.0.0")}, Installed, "v2.0.0")
	for _, want := range []string{"devel", "v2.0.0"} {
		result, err := u.Rollback(t.Context())
		if err != nil || result.Status != RolledBack || result.Version != want {
			t.Fatalf("got %+v and %v, want %s", result, err, want)
		}
		u.Current = want
		expectInPlace(t, u)
	}

	write(t, site{path: u.Path}.previous(), []byte{0})
	if _, err := u.Rollback(t.Context()); err == nil {
		t.Error("a damaged binary is put back")
	}
	expectInPlace(t, u)
}

func TestOneUpgradeAtATime(t *testing.T) {
	u, req := installed(t, "v1.0.0"), Request{Method: Release, From: mirrorOf(t, "v2.0.0")}
	before, err := locate(u.Path)
	check(t, err)
	killed, err := before.stage()
	check(t, err)
	if _, err := u.Upgrade(t.Context(), req); err == nil || !strings.Contains(err.Error(), "under way") {
		t.Errorf("got %v", err)
	}
	killed.unlock()
	expect(t, u, req, Installed, "v2.0.0")
	if _, err := before.stage(); err == nil {
		t.Error("an upgrade that was overtaken goes on, and may go backwards")
	}
}

func TestFailedSwapKeepsBothBinaries(t *testing.T) {
	u := installed(t, "v1.0.0")
	expect(t, u, Request{Method: Release, From: mirrorOf(t, "v2.0.0")}, Installed, "v2.0.0")
	s, err := locate(u.Path)
	check(t, err)
	aside := filepath.Join(t.TempDir(), "previous")
	if replace(s.path, s.beside("missing"), aside) == nil {
		t.Error("a missing binary is swapped in")
	}
	if _, err := os.Stat(aside); err == nil {
		t.Error("a failed swap leaves a copy")
	}
	expectInPlace(t, u)
	if result, err := u.Rollback(t.Context()); err != nil || result.Version != "v1.0.0" {
		t.Errorf("got %+v and %v", result, err)
	}
}

func TestPackageManagersKeepTheirBinaries(t *testing.T) {
	req := Request{Method: Release, From: mirrorOf(t, "v2.0.0")}
	for dir, manager := range map[string]string{
		"Cellar/proctor/1.0.0/bin": "Homebrew", "nix/store/x-proctor/bin": "Nix", "scoop/apps/proctor/1.0.0": "Scoop", "env/bin": "conda",
	} {
		u, root := installed(t, "v1.0.0"), t.TempDir()
		u.Path = filepath.Join(root, dir, binaryName)
		write(t, u.Path, proctor(t, "v1.0.0"))
		write(t, filepath.Join(root, "env/conda-meta/proctor-1.0.0-0.json"), nil)
		expectFailure(t, u, req, "belongs to "+manager)
		expect(t, u, Request{Method: Release, From: req.From, Check: true}, Available, "v2.0.0")
	}
}
