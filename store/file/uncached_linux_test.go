package file

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestUncachedWritesFollowEachOtherWhereverTheFlagIsKnown(t *testing.T) {
	onDisk, err := os.Create(filepath.Join(t.TempDir(), "object"))
	require.NoError(t, err)
	fd, err := unix.MemfdCreate("object", 0) // its file system refuses the flag
	require.NoError(t, err)
	for _, f := range []*os.File{onDisk, os.NewFile(uintptr(fd), "object")} {
		w, want := uncached(f), bytes.Repeat([]byte("sediment."), 100_000)
		for _, part := range [][]byte{want[:1], want[1:70_001], nil, want[70_001:]} {
			n, err := w.Write(part)
			require.NoError(t, err)
			require.Len(t, part, n)
		}
		got, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<20))
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got))
		require.NoError(t, f.Close())
	}
}

func TestAnUncachedWriteReportsAFullDisk(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer full.Close()
	_, err = uncached(full).Write([]byte("x"))
	require.ErrorIs(t, err, unix.ENOSPC)
}
