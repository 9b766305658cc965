package remote

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALogGetsTheClassInEveryEncoding(t *testing.T) {
	class := Class{Name: "COLD", Suffix: ".log"}
	for _, key := range []string{"t/0.log", "t/0.log.zst", "t/0.log.age", "t/0.log.zst.age"} {
		require.Equal(t, "COLD", class.Of(key), key)
	}
	for _, key := range []string{"t.log/0.index", "t/0.batches", "t.log.json"} {
		require.Empty(t, class.Of(key), key)
	}
}
