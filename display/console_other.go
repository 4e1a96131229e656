//go:build !windows

package display

// enableSequences has nothing to do: a Unix terminal always reads escape sequences.
func enableSequences(uintptr) (restore func(), ok bool) { return func() {}, true }
