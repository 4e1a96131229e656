// Package shell puts text into a POSIX shell's command line.
package shell

import "strings"

// Quote makes one word of any text, in which the shell expands nothing.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
