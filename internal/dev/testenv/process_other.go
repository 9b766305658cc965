//go:build !linux

package testenv

import "syscall"

// Only Linux has a parent-death signal. Elsewhere the child shares the
// terminal's process group, so an interrupt still reaches it.
func dieWithParent() *syscall.SysProcAttr { return nil }
