package winjob

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// The wrappers in x/sys take their buffers as uintptr, which does not survive a moving stack.
var (
	kernel32         = windows.NewLazySystemDLL("kernel32.dll")
	isProcessInJob   = kernel32.NewProc("IsProcessInJob")
	queryInformation = kernel32.NewProc("QueryInformationJobObject")
	setInformation   = kernel32.NewProc("SetInformationJobObject")
)

func query(job windows.Handle, class uintptr, buffer unsafe.Pointer, size uintptr) error {
	if ok, _, err := queryInformation.Call(uintptr(job), class, uintptr(buffer), size, 0); ok == 0 {
		return os.NewSyscallError("QueryInformationJobObject", err)
	}
	return nil
}

func set[T any](job windows.Handle, class uintptr, value *T) error {
	if ok, _, err := setInformation.Call(uintptr(job), class, uintptr(unsafe.Pointer(value)), unsafe.Sizeof(*value)); ok == 0 {
		return os.NewSyscallError("SetInformationJobObject", err)
	}
	return nil
}
