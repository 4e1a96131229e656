package mcpserver

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// unattended returns the variables that keep a job from waiting for a person who is not there.
func unattended(terminal bool) []string {
	env := []string{"PAGER=cat", "GIT_PAGER=cat", "MANPAGER=cat"}
	if terminal {
		return env
	}
	// Without a terminal, vim draws into the log and waits for ever. A failed editor is reported at once.
	if editor := os.Getenv("EDITOR"); editor == "" || needsTerminal(editor) {
		env = append(env, "EDITOR=false")
	}
	if needsTerminal(os.Getenv("VISUAL")) {
		env = append(env, "VISUAL=false")
	}
	return env
}

func needsTerminal(editor string) bool {
	program, _, _ := strings.Cut(editor, " ")
	return slices.Contains([]string{"vi", "vim", "nvim", "nano", "pico", "emacs", "micro", "hx", "joe", "editor"}, filepath.Base(program))
}
