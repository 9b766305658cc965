package compat

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// pack returns a tarball of the files in some parts of dir. Git would keep
// neither their times, by which a directory store dates its objects, nor their modes.
func pack(t *testing.T, dir string, parts ...string) string {
	t.Helper()
	var packed strings.Builder
	zipper, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	require.NoError(t, err)
	tarball := tar.NewWriter(zipper)
	add := func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		require.NoError(t, err)
		data, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.False(t, strings.Contains(string(data), dir), "%s names a path of this machine", name)
		header := tar.Header{Name: name, Size: int64(len(data)), Mode: int64(info.Mode().Perm()), ModTime: info.ModTime()}
		require.NoError(t, tarball.WriteHeader(&header))
		_, err = tarball.Write(data)
		return err
	}
	for _, part := range parts {
		require.NoError(t, fs.WalkDir(os.DirFS(dir), part, add))
	}
	require.NoError(t, errors.Join(tarball.Close(), zipper.Close()))
	return packed.String()
}

func unpack(t *testing.T, packed, dir string) {
	t.Helper()
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	defer root.Close()
	unzipped, err := gzip.NewReader(strings.NewReader(packed))
	require.NoError(t, err)
	tarball := tar.NewReader(unzipped)
	for {
		header, err := tarball.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		require.NoError(t, err)
		if header.Typeflag != tar.TypeReg {
			continue
		}
		data, err := io.ReadAll(tarball)
		require.NoError(t, err)
		require.NoError(t, root.MkdirAll(filepath.Dir(header.Name), 0o750))
		require.NoError(t, root.WriteFile(header.Name, data, header.FileInfo().Mode()))
		require.NoError(t, root.Chtimes(header.Name, header.ModTime, header.ModTime))
	}
}
