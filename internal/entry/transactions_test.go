package entry_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestAnyPartOfALogHasTheTransactionsOfAnEntryOfItsOwn(t *testing.T) {
	ctx, key := t.Context(), keystest.New(t)
	a, err := manifest.Claim{Cluster: "c"}.Open(ctx, memstoretest.New())
	require.NoError(t, err)
	p := a.Partition(layout.Partition{Topic: "t", TopicID: st.TopicID})
	batches := st.Batches{
		entrytest.Noisy(0, 1, 0, 9000)[0], st.Txn(1, 1, 2), st.Txn(2, 2, 3), st.Marker(1, 3, st.Abort),
		st.Txn(1, 4, 5), st.Marker(2, 5, st.Commit), st.Marker(1, 6, st.Commit),
	}
	for _, encoding := range append([]string{""}, entrytest.Encodings...) {
		whole, err := entrytest.Write(ctx, entry.Writer{Partition: p, Encoding: entrytest.Encoding(encoding, key.Recipients)}, 0, batches)
		require.NoError(t, err)
		require.Equal(t, encoding, whole.Encoding)
		for first := range whole.End {
			for end := first + 1; end <= whole.End; end++ {
				part, err := entrytest.Write(ctx, entry.Writer{Partition: p}, first, batches[first:end])
				require.NoError(t, err)
				got, err := entry.NewLog(p, whole.Entry, nil).Transactions(ctx, part.Range)
				require.NoError(t, err)
				require.Equal(t, part.Transactions, got, "%q %v", encoding, part.Range)
			}
		}
	}
}
