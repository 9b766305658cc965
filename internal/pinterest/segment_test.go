package pinterest_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/pinterest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// large has 10 kB for each offset.
func large(first, end int64) (batches st.Batches) {
	for offset := first; offset < end; offset++ {
		batches = append(batches, st.Batch{First: offset, Value: make([]byte, 10_000)})
	}
	return batches
}

func noLeader() (*pinterest.Live, error) { return nil, nil }

func TestASegmentIsExaminedAndReadInAFewRequests(t *testing.T) {
	t.Parallel()
	b := newBucket(t)
	data := st.Raw(large(0, 800).Bytes())
	b.upload(0, data)
	log := b.examine(pinterest.Choice{}, nil)
	require.Equal(t, 3, b.Count(memstoretest.GetRange), "either end, and the index")
	require.Less(t, b.asked.Swap(0), int64(140<<10))
	requireLog(t, log, data)
	require.Equal(t, 3+3, b.Count(memstoretest.GetRange))
	require.EqualValues(t, len(data), b.asked.Load())
}

func TestAnIndexIsOnlyAHint(t *testing.T) {
	t.Parallel()
	name := strings.TrimSuffix(key(0), "log") + "index"
	for what, change := range map[string]func(b *bucket, index []byte){
		"missing": func(b *bucket, _ []byte) { require.NoError(t, b.Delete(t.Context(), name)) },
		"empty":   func(b *bucket, _ []byte) { b.put(name, nil) },
		"padded":  func(b *bucket, index []byte) { b.put(name, append(index, make([]byte, 1<<20)...)) },
		"shifted": func(b *bucket, index []byte) { b.put(name, index[3:]) },
		"garbage": func(b *bucket, _ []byte) { b.put(name, bytes.Repeat([]byte{0, 0, 0, 1, 0, 0, 7, 7}, 99)) },
		"refused": func(b *bucket, _ []byte) {
			b.Before(memstoretest.Fail(memstoretest.GetRange, ".index", store.ErrDenied))
		},
	} {
		b := newBucket(t)
		b.upload(0, large(0, 30))
		b.upload(20, large(20, 40))
		index, _, err := b.Get(t.Context(), name)
		require.NoError(t, err)
		change(b, index)
		log := b.examine(pinterest.Choice{}, nil)
		require.NoError(t, log.Err, what)
		requireLog(t, log, large(0, 40))
	}
}

func TestADamagedEndIsNamedUnlessAnotherSegmentHasItsOffsets(t *testing.T) {
	t.Parallel()
	last := run(10, 15, 0).Bytes()
	for what, tail := range map[string]st.Raw{"torn": last[:70], "stump": last[:5], "flipped": st.Flip(st.Raw(last)), "zeros": make([]byte, 999)} {
		b := newBucket(t)
		b.upload(0, run(0, 10, 0), tail)
		b.upload(15, run(15, 20, 0))
		b.upload(20, tail)
		log := b.examine(pinterest.Choice{}, nil)
		require.ErrorContains(t, log.Err, "left out the rest of "+key(0), what)
		require.ErrorContains(t, log.Err, "left out the rest of "+key(20), what)
		requireLog(t, log, run(0, 10, 0), run(15, 20, 0))

		b.upload(5, run(5, 25, 0))
		log = b.examine(pinterest.Choice{}, nil)
		require.NoError(t, log.Err, what)
		requireLog(t, log, run(0, 25, 0))
	}
}

func TestASegmentThatChangesAfterItWasExaminedIsNotRead(t *testing.T) {
	t.Parallel()
	for what, change := range map[string]func(*bucket){
		"deleted":         func(b *bucket) { require.NoError(t, b.Delete(t.Context(), key(0))) },
		"shorter":         func(b *bucket) { b.upload(0, run(0, 5, 0)) },
		"another topic's": func(b *bucket) { b.upload(0, later(run(0, 10, 0), hour)) },
		"another tail":    func(b *bucket) { b.upload(0, run(0, 5, 0), run(5, 10, 1)) },
	} {
		b := newBucket(t)
		b.upload(0, run(0, 10, 0))
		log := b.examine(pinterest.Choice{}, nil)
		change(b)
		_, err := read(log)
		require.ErrorIs(t, err, manifest.ErrStale, what)
	}
}

func TestASegmentThatVanishesBetweenListingsIsNamed(t *testing.T) {
	t.Parallel()
	b := newBucket(t)
	b.upload(0, run(0, 10, 0))
	b.upload(10, run(10, 20, 0))
	work := b.begin(pinterest.Choice{})
	_, err := work.Outline(t.Context())
	require.NoError(t, err)
	require.NoError(t, b.Delete(t.Context(), key(0)))
	log, err := work.Examine(t.Context(), nil, noLeader)
	require.NoError(t, err)
	require.ErrorContains(t, log.Err, "deleted from the bucket before they were copied (1, from "+firstLog)
	requireLog(t, log, run(10, 20, 0))
}

// Whatever an object holds, an import gets sound batches of it, or damage.
func FuzzExamine(f *testing.F) {
	f.Add(run(0, 20, 0).Bytes(), []byte{})
	f.Add(st.Join(run(0, 10, 0), run(10, 20, 1))[:300], run(5, 15, 0).Bytes())
	f.Add(st.Legacy{First: 3}.Bytes(), run(5, 15, 2).Bytes())
	f.Fuzz(func(t *testing.T, first, second []byte) {
		b := newBucket(t)
		b.put(key(0), first)
		b.put(key(5), second)
		log, end := b.examine(pinterest.Choice{}, nil), int64(0)
		for _, s := range log.Segments() {
			require.True(t, s.First >= end && s.Len() > 0, "%v", extents(log))
			end = s.End
		}
		_, err := read(log)
		require.NotErrorIs(t, err, manifest.ErrStale)
	})
}
