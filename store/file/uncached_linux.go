package file

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// uncached returns a writer whose bytes start for the disk at once, and then leave the page cache. That
// is faster than leaving them all to the final sync, and does not evict the pages of a broker on this host.
func uncached(f *os.File) io.Writer { return &uncachedWriter{file: f} }

type uncachedWriter struct {
	file *os.File
	// plain means that a write with the flag has failed. It needs Linux 6.14, and a file system that has it.
	plain bool
}

func (w *uncachedWriter) Write(p []byte) (int, error) {
	written := 0
	if !w.plain {
		const currentPosition = -1
		n, err := unix.Pwritev2(int(w.file.Fd()), [][]byte{p}, currentPosition, unix.RWF_DONTCACHE)
		written, w.plain = max(n, 0), err != nil
	}
	if written == len(p) {
		return written, nil
	}
	n, err := w.file.Write(p[written:]) // A fault of the disk's shows here again.
	return written + n, err
}
