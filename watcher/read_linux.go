package watcher

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A preader reads the start of p, or fails with errors.ErrUnsupported if the
// kernel or the file system cannot read that way.
type preader func(fd int, p []byte, offset int64) (int, error)

// readMethod is a way to read that leaves the page cache as it was. cached waits for no read from the disk.
type readMethod struct{ cached, disk preader }

var (
	// dontCache needs Linux 6.14.
	dontCache = readMethod{preadWith(unix.RWF_DONTCACHE | unix.RWF_NOWAIT), preadWith(unix.RWF_DONTCACHE)}
	// dropAfterRead needs Linux 4.14. It drops from the cache only what it had to
	// wait for. To drop all would evict the broker's pages.
	dropAfterRead = readMethod{preadWithoutReadahead, preadAndDrop}
)

func readCached(file *os.File, p []byte, offset int64) (int, diskReader) {
	return readCachedBy(file, p, offset, dontCache, dropAfterRead)
}

func readCachedBy(file *os.File, p []byte, offset int64, methods ...readMethod) (int, diskReader) {
	for _, method := range methods {
		if n, err := method.cached.on(file, p, offset); !errors.Is(err, errors.ErrUnsupported) {
			return n, method.disk.readAt
		}
	}
	return 0, dontCache.disk.readAt
}

func (read preader) on(file *os.File, p []byte, offset int64) (n int, readErr error) {
	conn, err := file.SyscallConn()
	if err == nil {
		err = conn.Control(func(fd uintptr) { n, readErr = read(int(fd), p, offset) })
	}
	return max(n, 0), errors.Join(err, readErr)
}

// readAt has a plain read take over from one that is short or fails, and report why.
func (read preader) readAt(file *os.File, p []byte, offset int64) (int, error) {
	n, _ := read.on(file, p, offset)
	rest, err := file.ReadAt(p[n:], offset+int64(n))
	return n + rest, err
}

func preadWith(flags int) preader {
	return func(fd int, p []byte, offset int64) (int, error) { return unix.Preadv2(fd, [][]byte{p}, offset, flags) }
}

func preadWithoutReadahead(fd int, p []byte, offset int64) (int, error) {
	// What the kernel read ahead would later pass for the broker's.
	_ = unix.Fadvise(fd, 0, 0, unix.FADV_RANDOM)
	return unix.Preadv2(fd, [][]byte{p}, offset, unix.RWF_NOWAIT)
}

func preadAndDrop(fd int, p []byte, offset int64) (int, error) {
	n, err := unix.Pread(fd, p, offset)
	if n > 0 {
		// Only whole pages are dropped.
		page := int64(os.Getpagesize())
		from, to := offset/page*page, (offset+int64(n)+page-1)/page*page
		_ = unix.Fadvise(fd, from, to-from, unix.FADV_DONTNEED)
	}
	return n, err
}
