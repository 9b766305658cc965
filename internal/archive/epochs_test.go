package archive

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
)

func TestSharedEndsAtTheFirstLaterEpochThoughThatIsInAPage(t *testing.T) {
	f := newFixture(t)
	for offset := range int64(80) {
		f.add(offset, st.Records(offset, offset+1).InEpoch(int32(offset/10)+1))
	}
	m, err := f.partition.Load(t.Context())
	require.NoError(t, err)
	require.Greater(t, m.Pages[0].End, int64(20))
	r := f.reader(ReaderOptions{})
	for epoch, end := range map[int32]int64{0: 0, 2: 20, 7: 70, 8: 80} {
		got, err := r.Shared(t.Context(), f.id, epoch, math.MaxInt64)
		require.NoError(t, err)
		require.Equal(t, Bounds{0, end, end}, got)
	}
}
