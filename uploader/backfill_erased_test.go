package uploader

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/erasure/erasuretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestABackfillOfAnOldDiskNeedsTheKeyOfAnErasure(t *testing.T) {
	f, key := newFixture(t), keystest.New(t)
	encoding := Encoding{EncryptTo: key.Recipients}
	encrypted := func(o *BackfillOptions) {
		o.Format, o.Encoding = manifest.Format2, func(string) Encoding { return encoding }
	}
	f.log.Append(0, erasuretest.Keyed(0, "a"))
	f.log.Append(4, erasuretest.Keyed(4, "x c"))
	f.log.SetHighWatermark(6)
	first := f.backfill(encrypted)
	require.NoError(t, first.Err)
	archive, err := manifest.Open(t.Context(), f.store, st.ClusterID)
	require.NoError(t, err)
	archived := erasuretest.Partition{
		T: t, Archive: archive, Archived: archive.Partition(first.Partition), Keyring: key.Keyring, Encoding: encoding,
	}
	archived.Erase("x")
	f.log.Append(1, erasuretest.Keyed(1, "x"), erasuretest.Keyed(2, "b"))
	f.log.Append(3, erasuretest.Keyed(3, "x"))
	f.log.Append(6, erasuretest.Keyed(6, "x"))
	f.log.SetHighWatermark(7)

	foretold := f.backfill(encrypted, func(o *BackfillOptions) { o.DryRun = true })
	result := f.backfill(encrypted)
	require.ErrorIs(t, result.Err, erasure.ErrUnreadable)
	require.Regexp(t, `^left out offsets \[1, 4\): .*--identity-file$`, result.Err.Error())
	require.EqualError(t, foretold.Err, result.Err.Error())
	require.Equal(t, result.Bytes, foretold.Bytes)
	require.Equal(t, "a c x", archived.Keys())

	result = f.backfill(encrypted, func(o *BackfillOptions) { o.Keyring = key.Keyring })
	require.NoError(t, result.Err)
	require.EqualValues(t, 2, result.Erased)
	require.Equal(t, "a b c x", archived.Keys())
	require.Zero(t, archived.Manifest().Totals().Gaps)
}
