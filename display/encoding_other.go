//go:build !windows

package display

func systemCodePage() int { return pageUTF8 }
