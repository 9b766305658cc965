package parts

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// reserve maps the arena's memory, for as long as the arena lives, or returns nil.
// It asks for no huge pages: finding those can make the kernel reclaim the broker's cache.
func (a *arena) reserve() []byte {
	memory, err := unix.Mmap(-1, 0, int(a.size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return nil
	}
	runtime.AddCleanup(a, func(memory []byte) { _ = unix.Munmap(memory) }, memory)
	return memory
}

func discard(memory []byte) { _ = unix.Madvise(memory, unix.MADV_DONTNEED) }

// populate saves a fault for each page, from Linux 5.14 on.
func populate(memory []byte) { _ = unix.Madvise(memory, unix.MADV_POPULATE_WRITE) }
