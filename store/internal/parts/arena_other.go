//go:build !linux

package parts

func mmap(int64) []byte { return nil }

func munmap([]byte) {}

func discard([]byte) {}
