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

func TestOffsetsOfAReleaseWithoutEpochsAreLoadedAndDeleted(t *testing.T) {
	dir, orders := t.TempDir(), Partition{Topic: "orders", TopicID: "id"}
	loaded := map[string]Position{}
	open := func() *file {
		f, err := openFile(dir, "archive", func(id string, _ Partition, p Position, _ time.Time) { loaded[id] = p })
		require.NoError(t, err)
		return f
	}
	f, saved := open(), map[Partition]Position{orders: {Offset: 5, LeaderEpoch: 3}}
	require.NoError(t, f.put("old", saved, time.UnixMilli(1)))
	require.NoError(t, f.db.Update(func(tx *bolt.Tx) error { return tx.DeleteBucket(f.epochs) }))
	require.NoError(t, f.close())

	f = open()
	require.Equal(t, map[string]Position{"old": {Offset: 5, LeaderEpoch: noEpoch}}, loaded)
	require.NoError(t, f.put("new", saved, time.UnixMilli(2)))
	require.NoError(t, f.delete("old"))
	require.NoError(t, f.delete("new"))
	require.NoError(t, f.db.View(func(tx *bolt.Tx) error {
		require.Nil(t, tx.Bucket(f.epochs).Bucket([]byte("new")))
		return nil
	}))
	require.NoError(t, f.close())
}
