package testenv

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// SmallDisk returns the directory of a new file system with room for so many bytes and files.
func SmallDisk(tb testing.TB, bytes, files int) string {
	tb.Helper()
	dir := tb.TempDir()
	need(tb, "a tmpfs", func(string) (string, error) {
		options := fmt.Sprintf("size=%d,nr_inodes=%d", bytes, files)
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, options); err != nil {
			return "", fmt.Errorf("mount a tmpfs, which takes root: %w", err)
		}
		return dir, nil
	})
	tb.Cleanup(func() { require.NoError(tb, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// FillBytes takes every free byte of a [SmallDisk], and returns the file that has them.
func FillBytes(tb testing.TB, dir string) string {
	tb.Helper()
	f, err := os.CreateTemp(dir, "filler")
	require.NoError(tb, err)
	defer f.Close()
	for block := make([]byte, 4096); err == nil; {
		_, err = f.Write(block)
	}
	require.ErrorIs(tb, err, unix.ENOSPC)
	return f.Name()
}

// FillInodes makes empty files until a [SmallDisk] takes no more.
func FillInodes(tb testing.TB, dir string) {
	tb.Helper()
	for {
		err := os.WriteFile(filepath.Join(dir, "filler"+rand.Text()), nil, 0o600)
		if errors.Is(err, unix.ENOSPC) {
			return
		}
		require.NoError(tb, err)
	}
}
