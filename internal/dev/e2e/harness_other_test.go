//go:build !linux

package e2e

import "syscall"

// dieWithParent has no means outside Linux.
func dieWithParent() *syscall.SysProcAttr { return nil }
