package rewrite_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

type fixture struct {
	*rewrite.Rewriter
	t     *testing.T
	store *memstoretest.Store
}

func newFixture(t *testing.T) *fixture {
	s := memstoretest.New()
	a, id := archivetest.Open(t, s, "c"), layout.Partition{Topic: "t", TopicID: layout.ZeroTopicID}
	return &fixture{t: t, store: s, Rewriter: &rewrite.Rewriter{
		Archive: a, Topic: manifest.Topic{Name: id.Topic, ID: id.TopicID}, Partition: a.Partition(id),
		Encrypter: &keys.Encrypter{}, Decoder: segment.NewDecoder(0),
	}}
}

func (f *fixture) add(first int64, pieces ...st.Piece) string {
	return archivetest.Add(f.t, f.Archive, f.Partition.Partition, first, pieces...)
}

func (f *fixture) manifest() *manifest.Manifest {
	m, err := f.Partition.Load(f.t.Context())
	require.NoError(f.t, err)
	return m
}

func (f *fixture) update(change func(*manifest.Edit) error) {
	_, err := f.Partition.Update(f.t.Context(), f.manifest(), change)
	require.NoError(f.t, err)
}

func (f *fixture) writeMerged(m *manifest.Manifest, encoding entry.Encoding) (rewrite.Replacement, error) {
	var parts []rewrite.Part
	for _, e := range m.Entries {
		parts = append(parts, rewrite.Whole(e))
	}
	return f.Write(f.t.Context(), m.Generation, encoding, parts...)
}

// clean rewrites the only entry, and returns its batches.
func (f *fixture) clean(filter segment.Filter, floor int64) []segment.Batch {
	ctx, m := f.t.Context(), f.manifest()
	part, err := f.Search(ctx, m.Entries[0], filter, floor)
	require.NoError(f.t, err)
	replacement, err := f.Write(ctx, m.Generation, entry.Encoding{}, part)
	require.NoError(f.t, err)
	m, err = f.Commit(ctx, m, replacement)
	require.NoError(f.t, err)
	f.requireOnlyNamed()
	return slices.Collect(segment.Split(f.log(m.Entries[0]), m.Entries[0].First))
}

func (f *fixture) log(e manifest.Entry) []byte {
	checked, err := entry.NewLog(f.Partition, e, f.Keyring).OpenChecked(f.t.Context())
	require.NoError(f.t, err)
	defer checked.Close()
	data, err := io.ReadAll(checked)
	require.NoError(f.t, err)
	return data
}

func (f *fixture) offsets(batches []segment.Batch) (offsets []int64) {
	var r segment.Record
	for _, b := range batches {
		require.NoError(f.t, f.Decoder.Records(f.t.Context(), b, b.First, b.End, &r, func() bool {
			offsets = append(offsets, r.Offset)
			return true
		}))
	}
	return offsets
}

func (f *fixture) requireOnlyNamed() {
	f.t.Helper()
	want := []string{f.Partition.Key(layout.ManifestName)}
	for _, e := range f.manifest().Entries {
		for name := range e.Objects() {
			want = append(want, f.Partition.Key(name))
		}
	}
	require.ElementsMatch(f.t, want, f.store.Keys(f.Partition.Key("")))
}

func keyed(magic int8, c st.Compression, first int64, keys string) st.Encoded {
	e := st.Encoded{Magic: magic, Compression: c}
	for i, key := range strings.Fields(keys) {
		offset := first + int64(i)
		e.Records = append(e.Records, kgo.Record{
			Offset: offset, Key: []byte(key), Value: []byte("of " + key), Timestamp: time.UnixMilli(st.BaseTime + offset),
		})
	}
	return e
}

func without(key string) *erasure.Filter {
	var salt erasure.Salt
	return erasure.Keys(salt, []erasure.Digest{salt.Key([]byte(key))}).Below([]erasure.Bound{{End: 1000, Epoch: 9}})
}

func TestAMergedEntryHasItsPartsBytesInEachEncoding(t *testing.T) {
	key := keystest.New(t)
	for _, name := range append([]string{""}, entrytest.Encodings...) {
		f := newFixture(t)
		first := []st.Piece{entrytest.Noisy(0, 300, 10, 2000), st.Txn(7, 300, 305)}
		second := []st.Piece{st.Marker(7, 305, st.Abort).InEpoch(2), st.Txn(8, 306, 310).InEpoch(2)}
		f.add(0, first...)
		f.add(305, second...)
		before := f.manifest()

		replacement, err := f.writeMerged(before, entrytest.Encoding(name, key.Recipients))
		require.NoError(t, err, "the check needs no identity")
		after, err := f.Commit(t.Context(), before, replacement)
		require.NoError(t, err)

		f.Keyring = key.Keyring
		merged := after.Entries[0]
		require.Equal(t, st.Join(append(first, second...)...), f.log(merged))
		require.Equal(t, []any{name, 1, before.Entries[1].Uploaded, int64(4)}, []any{merged.Encoding, merged.Merges, merged.Uploaded, merged.Unstable})
		require.Equal(t, before.Generation+1, after.Generation)
		require.Equal(t, before.Open, after.Open)
		f.requireOnlyNamed()
	}
}

func TestErasingKeepsOffsetsAndTheCodecInEachFormat(t *testing.T) {
	for magic := range int8(3) {
		for _, c := range st.Compressions {
			if magic < 2 && c.Codec == kgo.CodecZstd {
				continue
			}
			t.Run(fmt.Sprint(magic, " ", c.Name), func(t *testing.T) {
				f := newFixture(t)
				untouched := keyed(magic, c, 4, "a b")
				f.add(0, keyed(magic, c, 0, "gone a b gone"), untouched, keyed(magic, c, 6, "gone gone"))
				batches := f.clean(without("gone"), 0)

				e := f.manifest().Entries[0]
				require.Equal(t, []int64{1, 2, 4, 5}, f.offsets(batches))
				require.Equal(t, []int64{0, 8, 4, 4}, []int64{e.First, e.End, e.Records, e.Erased})
				require.Equal(t, manifest.DeletionsKept, e.Deletions)
				require.Equal(t, c.Codec, batches[0].Codec())
				require.True(t, bytes.Contains(f.log(e), untouched.Bytes()))
				require.NotContains(t, string(f.log(e)), "gone")
			})
		}
	}
}

func TestAnEntryThatLosesEveryRecordKeepsItsAge(t *testing.T) {
	f := newFixture(t)
	f.add(0, keyed(2, st.Gzip, 0, "gone gone"))
	age := f.manifest().Entries[0].Written()
	require.Empty(t, f.offsets(f.clean(without("gone"), 0)))
	e := f.manifest().Entries[0]
	require.EqualValues(t, -1, e.MaxTimestamp)
	require.True(t, age.Equal(e.Written()))
}

func TestWhatLiesBelowTheFloorGoesEvenInsideABatch(t *testing.T) {
	f := newFixture(t)
	f.add(0, st.Run(0, 30, 10))
	f.update(func(e *manifest.Edit) error {
		_, err := e.Expire(t.Context(), 17)
		return err
	})
	require.Equal(t, []int64{17, 18, 19, 20}, f.offsets(f.clean(nil, 17))[:4])
	e := f.manifest().Entries[0]
	require.Equal(t, []int64{10, 13, 0}, []int64{e.First, e.Records, e.Erased})

	again, err := f.Search(t.Context(), e, nil, 17)
	require.NoError(t, err)
	require.False(t, again.Cleaned.Changed())
}

func TestAnOldEntryStaysUnlessBothCopiesAreSound(t *testing.T) {
	for name, harm := range map[string]func(f *fixture, lastKey string){
		"a record of the old one": func(f *fixture, key string) { f.store.Write(key, st.Flip(st.Raw(f.store.Read(key)))) },
		"an epoch, which no batch's checksum covers": func(f *fixture, key string) {
			f.store.Write(key, st.Records(5, 10).InEpoch(1).Bytes())
		},
		"the new one, in the store": func(f *fixture, _ string) {
			f.store.After(func(_ context.Context, op memstoretest.Op, key string) error {
				if op == memstoretest.Put && strings.HasSuffix(key, layout.LogSuffix) {
					f.store.Write(key, st.Flip(st.Raw(f.store.Read(key))))
				}
				return nil
			})
		},
	} {
		f := newFixture(t)
		f.add(0, st.Records(0, 5))
		harm(f, f.add(5, st.Records(5, 10)))
		_, err := f.writeMerged(f.manifest(), entry.Encoding{})
		require.ErrorIs(t, err, manifest.ErrDamaged, name)
		f.requireOnlyNamed()
	}
}

func TestACommitThatIsRefusedLeavesNoCopy(t *testing.T) {
	for want, meanwhile := range map[error]func(f *fixture){
		manifest.ErrStale: func(f *fixture) { f.update(func(e *manifest.Edit) error { return e.MarkErased(10) }) },
		retention.ErrHeld: func(f *fixture) {
			_, err := f.Archive.UpdateTopic(t.Context(), f.Topic.Name, f.Topic.ID, func(topic *manifest.Topic) error {
				topic.Hold = true
				return nil
			})
			require.NoError(t, err)
		},
	} {
		f := newFixture(t)
		f.add(0, st.Records(0, 5))
		f.add(5, st.Records(5, 10))
		m := f.manifest()
		replacement, err := f.writeMerged(m, entry.Encoding{})
		require.NoError(t, err)
		meanwhile(f)
		_, err = f.Commit(t.Context(), m, replacement)
		require.ErrorIs(t, err, want)
		require.Len(t, f.manifest().Entries, 2)
		f.requireOnlyNamed()
	}
}
