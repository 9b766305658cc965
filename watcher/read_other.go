//go:build !linux

package watcher

import "os"

func readCached(file *os.File, p []byte, offset int64) (int, diskReader) {
	return readNothing(file, p, offset)
}
