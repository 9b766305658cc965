package deleted

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/erasure"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

var orders = layout.Partition{Topic: "orders", TopicID: layout.ZeroTopicID}

// batch has a value for each key, or a tombstone if the key starts with a dash.
func batch(producer, first int64, keys string) st.Encoded {
	e := st.Encoded{Magic: 2, Compression: st.Lz4, Producer: producer}
	for i, key := range strings.Fields(keys) {
		r := kgo.Record{Offset: first + int64(i), Key: []byte(strings.TrimPrefix(key, "-")), Timestamp: time.UnixMilli(st.BaseTime)}
		if key[0] != '-' {
			r.Value = []byte{}
		}
		e.Records = append(e.Records, r)
	}
	return e
}

// find returns the end that each of the keys is found with.
func find(t *testing.T, a *manifest.Archive, maxKeys int, keys ...string) (ends map[string]int64, calls int) {
	f := Finder{Reader: archive.NewReader(a, archive.ReaderOptions{}), MaxKeys: maxKeys}
	defer f.Reader.Close()
	names := map[erasure.Digest]string{}
	for _, key := range keys {
		names[f.Salt.Key([]byte(key))] = key
	}
	ends = map[string]int64{}
	require.NoError(t, f.Find(t.Context(), orders, func(digests []erasure.Digest, end int64) error {
		calls++
		for _, d := range digests {
			require.NotContains(t, ends, names[d])
			ends[names[d]] = end
		}
		return nil
	}))
	return ends, calls
}

func TestAKeyIsDeletedIfItsLastCommittedRecordIsATombstone(t *testing.T) {
	a := archivetest.Open(t, memstoretest.New(), "c")
	archivetest.Add(t, a, orders, 0, batch(0, 0, "gone back spared undone pending -back -gone back -undone"))
	archivetest.Add(t, a, orders, 9, batch(7, 9, "-spared undone"), st.Marker(7, 11, st.Abort), batch(8, 12, "-pending"))
	ends, _ := find(t, a, 0, "gone", "back", "spared", "undone", "pending")
	require.Equal(t, map[string]int64{"gone": 12, "undone": 12}, ends)
}

func TestATombstoneCountsOnlyUpToTheNextGap(t *testing.T) {
	a := archivetest.Open(t, memstoretest.New(), "c")
	archivetest.Add(t, a, orders, 0, batch(0, 0, "early late back -early -back"))
	archivetest.Add(t, a, orders, 10, batch(0, 10, "-late back"))
	ends, _ := find(t, a, 0, "early", "late", "back")
	require.Equal(t, map[string]int64{"early": 5, "late": 12}, ends)
}

func TestMoreKeysThanFitTakeFurtherPasses(t *testing.T) {
	var keys, log []string
	want := map[string]int64{}
	for i := range 300 {
		keys, log = append(keys, fmt.Sprint("k", i)), append(log, fmt.Sprint("-k", i))
	}
	for i, key := range keys {
		if i%3 == 0 {
			log = append(log, key)
		} else {
			want[key] = 400
		}
	}
	a := archivetest.Open(t, memstoretest.New(), "c")
	archivetest.Add(t, a, orders, 0, batch(0, 0, strings.Join(log, " ")))
	ends, calls := find(t, a, 20, keys...)
	require.Equal(t, want, ends)
	require.Greater(t, calls, 10)
}

func TestTheLiveTopicDecidesOnlyFromItsLogStartOn(t *testing.T) {
	const logStart = 10
	for state, want := range map[keyState]bool{
		{logStart, value, noRecord, 0}:         true,
		{logStart - 1, value, noRecord, 0}:     false,
		{logStart - 1, value, tombstone, 0}:    true,
		{logStart - 1, tombstone, noRecord, 0}: true,
		{logStart, value, value, 0}:            false,
		{logStart, tombstone, value, 0}:        false,
	} {
		require.Equal(t, want, state.isDeleted(logStart), "%+v", state)
	}
}
