package watcher

import (
	"errors"
	"os"
	"sync"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
)

// diskReadSize is the most that one read asks of a disk.
const diskReadSize = 512 << 10

var diskBuffers = sync.Pool{New: func() any { return new([diskReadSize]byte) }}

// A diskReader is [os.File.ReadAt], or a variant of it. It may block.
type diskReader func(file *os.File, p []byte, offset int64) (int, error)

// A cachedReader reads as much of the start of p as the page cache has, without
// waiting for the disk. It returns the way to read what follows.
type cachedReader func(file *os.File, p []byte, offset int64) (n int, rest diskReader)

// timedFile is a file whose reads fail if its disk hangs.
type timedFile struct {
	file  *os.File
	guard *iotimeout.Guard
	dir   string
}

// ReadAt reads through the page cache as usual.
func (f timedFile) ReadAt(p []byte, offset int64) (int, error) {
	return f.readSparingCache(p, offset, readNothing)
}

func readNothing(*os.File, []byte, int64) (int, diskReader) { return 0, (*os.File).ReadAt }

func (f timedFile) readSparingCache(p []byte, offset int64, cached cachedReader) (n int, err error) {
	for n < len(p) && err == nil {
		read, rest := cached(f.file, p[n:], offset+int64(n))
		n += read
		if n < len(p) {
			read, err = f.readDisk(p[n:], offset+int64(n), rest)
			n += read
		}
	}
	return n, err
}

// readDisk reads the start of p through a buffer of its own. A read that has
// timed out can still write to its buffer, when p may hold another upload's bytes.
func (f timedFile) readDisk(p []byte, offset int64, read diskReader) (int, error) {
	buffer, size := diskBuffers.Get().(*[diskReadSize]byte), min(len(p), diskReadSize)
	n, err := iotimeout.Call(f.guard, f.dir, func() (int, error) { return read(f.file, buffer[:size], offset) })
	copy(p, buffer[:n])
	if !errors.Is(err, iotimeout.ErrTimeout) {
		diskBuffers.Put(buffer)
	}
	return n, err
}
