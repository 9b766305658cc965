package storeurl_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/storeurl"
)

func TestWithin(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(dir, link))
	for _, c := range []struct {
		inner, outer string
		want         bool
	}{
		{"s3://b/kafka/", "s3://b/kafka", true},
		{"s3://b/kafka/copy?storage_class=STANDARD_IA", "s3://b/kafka", true},
		{"s3://b/kafka", "s3://b", true},
		{"s3://b/kafka2", "s3://b/kafka", false},
		{"s3://b", "s3://b/kafka", false},
		{"gs://b/kafka", "s3://b/kafka", false},
		{"s3://b/kafka?endpoint=http://127.0.0.1:1", "s3://b/kafka?endpoint=http://127.0.0.1:2", false},
		{"azblob://c/kafka?credentials_file=/west", "azblob://c/kafka?credentials_file=/east", false},
		{"a/b", "./a", true},
		{"s3://c/kafka", "s3://b/kafka", false},
		{"s3://b/kafka?region=x", "s3://b/kafka", true},
		{"s3://b/kafka?credentials_file=/writer", "s3://b/kafka?credentials_file=/reader", true},
		{"s3://b/kafka?endpoint=http://127.0.0.1:1/", "s3://b/kafka?endpoint=http://127.0.0.1:1", true},
		{link + "/new/archive", "file://" + dir, true},
		{dir + "-archive", dir, false},
	} {
		got, err := storeurl.Within(c.inner, c.outer)
		require.NoError(t, err)
		require.Equal(t, c.want, got, "%s in %s", c.inner, c.outer)
	}
}
