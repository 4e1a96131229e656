// Package version says which build of proctor this is.
package version

import "runtime/debug"

// The release build sets these with -ldflags -X.
var version, source string

// String returns the version that the release build stamped in, else the one that
// the go command recorded, else "devel".
func String() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		// In a program that imports proctor, the main module's version is that program's.
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == Module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}

// Module is proctor's module path.
const Module = "github.com/proctor/proctor"

// Source returns where this build's upgrades come from, or "" if it is not a release.
func Source() string { return source }
