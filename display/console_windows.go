package display

import (
	"github.com/mattn/go-isatty"
	"golang.org/x/sys/windows"
)

// enableSequences makes a console read escape sequences, which old ones cannot.
func enableSequences(fd uintptr) (restore func(), ok bool) {
	console := windows.Handle(fd)
	var mode uint32
	if windows.GetConsoleMode(console, &mode) != nil {
		return func() {}, isatty.IsCygwinTerminal(fd)
	}
	err := windows.SetConsoleMode(console, mode|windows.ENABLE_PROCESSED_OUTPUT|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING)
	return func() { _ = windows.SetConsoleMode(console, mode) }, err == nil
}
