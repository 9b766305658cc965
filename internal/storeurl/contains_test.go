package storeurl_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/storeurl"
)

func TestContains(t *testing.T) {
	t.Parallel()
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(dir, link))
	for pair, want := range map[[2]string]bool{
		{"s3://b/a", "s3://b/a/?region=x"}:                   true,
		{"s3://b", "s3://b/a/c"}:                             true,
		{"s3://b/a", "s3://b/ab"}:                            false,
		{"s3://b/a/c", "s3://b/a"}:                           false,
		{"s3://b/a", "gs://b/a"}:                             false,
		{"s3://b/a", "s3://c/a"}:                             false,
		{"s3://b/a", "s3://b/a?endpoint=http://127.0.0.1:1"}: false,
		{"file://" + dir, link + "/new/archive"}:             true,
		{dir, dir + "-archive"}:                              false,
	} {
		require.Equal(t, want, storeurl.Contains(pair[0], pair[1]), pair)
	}
}
