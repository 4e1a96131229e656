package display

import "golang.org/x/sys/windows"

// systemCodePage returns the OEM code page, in which console programs write to a pipe.
func systemCodePage() int {
	page, _, _ := windows.NewLazySystemDLL("kernel32.dll").NewProc("GetOEMCP").Call()
	return int(page)
}
