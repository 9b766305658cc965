//go:build !linux

package file

import (
	"io"
	"os"
)

func uncached(f *os.File) io.Writer { return f }
