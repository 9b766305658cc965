package logdir

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestUsageHasTheTimesOfCommittedRecords(t *testing.T) {
	const none = segment.None
	at := func(offset int64) int64 { return st.BaseTime + 1000*offset }
	large := st.Batch{First: 0, Value: make([]byte, 5<<20)}
	for name, c := range map[string]struct {
		segments       map[int64]st.Piece
		first, end     int64
		oldest, newest int64
	}{
		"whole":                 {map[int64]st.Piece{0: st.Run(0, 50, 10), 50: st.Run(50, 80, 10)}, 0, 80, at(0), at(79)},
		"between the bounds":    {map[int64]st.Piece{0: st.Run(0, 50, 10), 50: st.Run(50, 80, 10)}, 20, 60, at(20), at(59)},
		"just rolled":           {map[int64]st.Piece{0: st.Run(0, 50, 10), 50: st.Raw{}}, 0, 50, at(0), at(49)},
		"compacted at the head": {map[int64]st.Piece{0: st.Raw{}, 50: st.Run(70, 80, 10)}, 0, 80, at(70), at(79)},
		"none left committed":   {map[int64]st.Piece{0: st.Run(70, 80, 10)}, 0, 70, none, none},
		"all deleted":           {map[int64]st.Piece{0: st.Run(0, 50, 10)}, 50, 50, none, none},
		"no timestamps":         {map[int64]st.Piece{0: st.Legacy{First: 0, End: 5}}, 0, 5, none, none},
		"damaged at the head":   {map[int64]st.Piece{0: st.Raw("not a batch"), 50: st.Run(50, 80, 10)}, 0, 80, none, at(79)},
		"far, with no index":    {map[int64]st.Piece{0: st.Batches{large, st.Records(1, 5)}}, 0, 5, at(0), none},
	} {
		t.Run(name, func(t *testing.T) {
			disk := st.NewDir(t, st.ClusterID, 1)
			log, want := disk.Partition("t", 0, st.TopicID), Usage{Oldest: c.oldest, Newest: c.newest}
			for base, piece := range c.segments {
				log.Append(base, piece)
				want.Bytes += int64(len(piece.Bytes()))
			}
			usage, err := identify(t, open(t, disk), log, 0).Usage(manifest.Range{First: c.first, End: c.end})
			require.NoError(t, err)
			require.Equal(t, want, usage)
		})
	}
}
