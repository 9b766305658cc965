package parts

import "golang.org/x/sys/unix"

// mmap returns memory that takes no pages until it is written, or nil. It asks
// for no huge pages: finding those can make the kernel reclaim the broker's cache.
func mmap(size int64) []byte {
	const flags = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE
	memory, _ := unix.Mmap(-1, 0, int(size), unix.PROT_READ|unix.PROT_WRITE, flags) // The heap serves instead.
	return memory
}

func munmap(memory []byte) { _ = unix.Munmap(memory) }

func discard(memory []byte) { _ = unix.Madvise(memory, unix.MADV_DONTNEED) }
