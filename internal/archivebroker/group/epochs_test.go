package group

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
)

func TestAnEpochIsKeptOnlyWithItsOwnCommit(t *testing.T) {
	dir, orders := t.TempDir(), Partition{Topic: "orders", TopicID: "id"}
	var loaded Position
	open := func() *file {
		f, err := openFile(dir, "archive", func(_ string, _ Partition, p Position, _ time.Time) { loaded = p })
		require.NoError(t, err)
		return f
	}
	f, committed := open(), Position{Offset: 5, LeaderEpoch: 3, Metadata: "note"}
	require.NoError(t, f.put("audit", map[Partition]Position{orders: committed}, time.UnixMilli(1)))
	require.NoError(t, f.close())
	f = open()
	require.Equal(t, committed, loaded)

	// A release that knows no epochs commits the same offset.
	require.NoError(t, f.update(func(groups *bolt.Bucket) error {
		return groups.Bucket([]byte("audit")).Put(encode(orders, Position{Offset: 5}, time.UnixMilli(2)))
	}))
	require.NoError(t, f.close())
	require.NoError(t, open().close())
	require.Equal(t, Position{Offset: 5, LeaderEpoch: noEpoch}, loaded)
}
