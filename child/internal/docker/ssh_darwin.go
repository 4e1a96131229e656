package docker

import "syscall"

// tiedToThread has nothing to offer here: ssh ends when its pipes close, or its own timeouts pass.
func tiedToThread() *syscall.SysProcAttr { return nil }
