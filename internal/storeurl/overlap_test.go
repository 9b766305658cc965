package storeurl_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/storeurl"
)

func TestWithin(t *testing.T) {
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
	} {
		got, err := storeurl.Within(c.inner, c.outer)
		require.NoError(t, err)
		require.Equal(t, c.want, got, "%s in %s", c.inner, c.outer)
	}
}
