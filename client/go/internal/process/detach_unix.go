//go:build unix

package process

import (
	"os/exec"
	"syscall"
)

// detach keeps a terminal's Ctrl-C from the server, so that its parent can still use it while shutting down.
func detach(command *exec.Cmd) { command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
