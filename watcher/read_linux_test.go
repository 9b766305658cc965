package watcher

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
)

const cachedFileSize = 16 << 20

var unsupported = readMethod{cached: func(int, []byte, int64) (int, error) { return -1, unix.EOPNOTSUPP }}

func readingBy(methods ...readMethod) cachedReader {
	return func(file *os.File, p []byte, offset int64) (int, diskReader) {
		return readCachedBy(file, p, offset, methods...)
	}
}

// halfCached returns a file of which only the second half is in the page cache.
func halfCached(t *testing.T) (*os.File, []byte) {
	data := make([]byte, cachedFileSize)
	_, _ = rand.Read(data)
	file, err := os.Create(filepath.Join(t.TempDir(), "segment"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	_, err = file.Write(data)
	require.NoError(t, errors.Join(err, file.Sync(), unix.Fadvise(int(file.Fd()), 0, cachedFileSize/2, unix.FADV_DONTNEED)))
	return file, data
}

// resident returns the share of each half of the file that is in the page cache.
func resident(t *testing.T, file *os.File) (halves [2]float64) {
	mapped, err := unix.Mmap(int(file.Fd()), 0, cachedFileSize, unix.PROT_READ, unix.MAP_SHARED)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(mapped)) }()
	pages := make([]byte, cachedFileSize/os.Getpagesize())
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mapped[0])), cachedFileSize, uintptr(unsafe.Pointer(&pages[0])))
	require.Zero(t, errno)
	for i, page := range pages {
		halves[2*i/len(pages)] += float64(page&1) * 2 / float64(len(pages))
	}
	return halves
}

func requireReads(t *testing.T, file *os.File, want []byte, cached cachedReader) {
	var got []byte
	buffer := make([]byte, 250_000) // no multiple of a page
	for {
		n, err := timedFile{file, new(iotimeout.Guard), ""}.readSparingCache(buffer, int64(len(got)), cached)
		if got = append(got, buffer[:n]...); errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
	}
	require.True(t, bytes.Equal(want, got))
}

func TestReadsLeaveThePageCacheAsTheyFoundIt(t *testing.T) {
	for name, method := range map[string]readMethod{"new kernels": dontCache, "old kernels": dropAfterRead} {
		t.Run(name, func(t *testing.T) {
			file, data := halfCached(t)
			if _, err := method.cached(int(file.Fd()), make([]byte, 1), cachedFileSize-1); errors.Is(err, errors.ErrUnsupported) {
				t.Skip("this kernel or file system cannot read that way")
			}
			if before := resident(t, file); before != [2]float64{0, 1} {
				t.Skipf("the page cache cannot be arranged here: the halves are %v resident", before)
			}
			requireReads(t, file, data, readingBy(unsupported, method))
			after := resident(t, file)
			require.Less(t, after[0], 0.05)
			require.Greater(t, after[1], 0.96, "one read may straddle the halves")
		})
	}
}

func TestAPlainReadTakesOverWhereNoOtherWorks(t *testing.T) {
	file, data := halfCached(t)
	requireReads(t, file, data, readingBy(unsupported, unsupported))
}
