// Package panics keeps a bug that one partition meets from stopping the others.
package panics

import (
	"fmt"
	"runtime/debug"
)

// Recover calls f, and returns a panic in it as an error with the stack.
func Recover(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic, please report it: %v\n%s", cause, debug.Stack())
		}
	}()
	return f()
}
