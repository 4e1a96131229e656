package sandbox

import (
	"strings"
	"testing"
)

func TestAloneSaysWhatEachKernelLeavesOpen(t *testing.T) {
	root := grow(t, "work/", "state/", "run/docker.sock")
	p := &policy{required: yes, workdir: root + "/work", writable: under(root, "work"), state: root + "/state", sockets: under(root, "run/docker.sock")}
	for abi, want := range map[int][]string{abiSockets: nil, abiScopes: {"sockets"}, 4: {"sockets", "signals"}, abiRename: {"sockets", "signals", "truncated"}} {
		lack := aloneLacks(p, p.plan(""), abi)
		for _, word := range want {
			if !strings.Contains(lack, word) {
				t.Errorf("version %d: %q lacks %q", abi, lack, word)
			}
		}
		if (lack == "") != (want == nil) || strings.Count(lack, ", nor ") != max(0, len(want)-1) {
			t.Errorf("version %d: %q", abi, lack)
		}
	}
}
