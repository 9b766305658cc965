package uploader_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/pinterest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/uploader"
)

type pinterestImport struct {
	t              *testing.T
	bucket, target *memstoretest.Store
}

func segmentKey(base int64) string { return fmt.Sprintf("prod/t-0/%020d.log", base) }

// newPinterestImport has offsets 0 to 29, in three segments.
func newPinterestImport(t *testing.T) pinterestImport {
	t.Parallel()
	i := pinterestImport{t, memstoretest.New(), memstoretest.New()}
	for base := int64(0); base < 30; base += 10 {
		require.NoError(t, i.upload(base, st.Run(base, base+10, 5)))
	}
	return i
}

func (i pinterestImport) upload(base int64, piece st.Piece) error {
	return i.bucket.Put(context.Background(), segmentKey(base), bytes.NewReader(piece.Bytes()), 1<<20)
}

func (i pinterestImport) run() uploader.Backfilled {
	bucket, err := pinterest.Open(i.t.Context(), i.bucket, "")
	require.NoError(i.t, err)
	results, err := uploader.Backfill(i.t.Context(), uploader.BackfillOptions{
		Options: uploader.Options{Store: i.target, Format: manifest.Format2},
		Source:  uploader.FromPinterest(bucket, pinterest.Choice{}, false),
	})
	require.NoError(i.t, err)
	require.Len(i.t, results, 1)
	return results[0]
}

// beforeUploads changes the bucket once its segments have been examined.
func (i pinterestImport) beforeUploads(change func() error) {
	i.target.Before(memstoretest.Once(memstoretest.PutIf, layout.ManifestName, change))
}

func TestAnImportGoesOnPastASegmentThatVanishes(t *testing.T) {
	i := newPinterestImport(t)
	i.beforeUploads(func() error { return i.bucket.Delete(t.Context(), segmentKey(10)) })
	result := i.run()
	require.ErrorContains(t, result.Err, "deleted from the bucket before they were copied")
	require.EqualValues(t, 20, result.Records)
	require.Equal(t, []manifest.Range{{First: 10, End: 20}}, result.Gaps)
}

func TestAnImportExaminesASegmentAgainThatIsOverwritten(t *testing.T) {
	i := newPinterestImport(t)
	i.beforeUploads(func() error { return i.upload(10, st.Run(10, 20, 5).InEpoch(7)) })
	result := i.run()
	require.ErrorContains(t, result.Err, "leader epochs step back from 7")
	require.EqualValues(t, 20, result.Records, "the last segment cannot follow the new one")
}

func TestAnImportAddsNothingToASealedPartition(t *testing.T) {
	i := newPinterestImport(t)
	result := i.run()
	require.NoError(t, result.Err)
	archive, err := manifest.Claim{Cluster: "prod"}.Open(t.Context(), i.target)
	require.NoError(t, err)
	partition := archive.Partition(result.Partition)
	m, err := partition.Load(t.Context())
	require.NoError(t, err)
	_, err = partition.Update(t.Context(), m, (*manifest.Edit).Seal)
	require.NoError(t, err)

	require.NoError(t, i.run().Err)
	require.NoError(t, i.upload(30, st.Run(30, 40, 5)))
	result = i.run()
	require.ErrorIs(t, result.Err, manifest.ErrSealed)
	require.Zero(t, result.Entries)
}
