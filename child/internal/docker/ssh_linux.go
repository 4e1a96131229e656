package docker

import "syscall"

// tiedToThread ends ssh with this process, and keeps a terminal's Ctrl-C from it.
func tiedToThread() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
