package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/entry/seekable"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// eachEncoding runs a test on synctest's clock.
func eachEncoding(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	secret := keystest.New(t)
	for _, encoding := range entrytest.Encodings {
		t.Run(encoding, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, encodedFixture(t, encoding, secret)) })
		})
	}
}

// logMeter counts what is asked for of .log objects.
type logMeter struct {
	*memstoretest.Store
	requests, bytes atomic.Int64
}

func (m *logMeter) GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	if strings.Contains(key, layout.LogSuffix) {
		m.requests.Add(1)
		m.bytes.Add(length)
	}
	return m.Store.GetRange(ctx, key, offset, length)
}

func (f *fixture) meterLogs() *logMeter {
	m := &logMeter{Store: f.store}
	f.reopen(m)
	return m
}

// quarterRandom has 16 KB at each offset, of which compression leaves 4.
func quarterRandom(first, end int64) st.Batches { return entrytest.Noisy(first, end, 4000, 12_000) }

func TestASeekFetchesOnlyTheFrameThatItNeeds(t *testing.T) {
	eachEncoding(t, func(t *testing.T, f *fixture) {
		f.add(0, quarterRandom(0, 400))
		// The last chunk and the header, and then a frame or four chunks, with the chunks in which it starts and ends.
		most := int64(seekable.MaxFrameSize/4 + 4<<16)
		if f.encoding == manifest.Zstd {
			most = seekable.MaxFrameSize/4 + 16<<10
		}
		for _, offset := range []int64{0, 170, 399} {
			m := f.meterLogs()
			found, err := f.reader(ReaderOptions{}).OffsetAt(t.Context(), f.id, st.BaseTime+1000*offset, true)
			require.NoError(t, err)
			require.Equal(t, offset, found.Offset)
			require.LessOrEqual(t, m.requests.Load(), int64(3))
			require.Less(t, m.bytes.Load(), most)

			m = f.meterLogs()
			got, err := f.reader(ReaderOptions{}).Fetch(t.Context(), f.id, offset, 0, true)
			require.NoError(t, err)
			require.Equal(t, offset+1, got.Next)
			require.LessOrEqual(t, m.requests.Load(), int64(3))
			require.Less(t, m.bytes.Load(), most)
		}
	})
}

func TestReadingOnDownloadsEachStoredByteAboutOnce(t *testing.T) {
	eachEncoding(t, func(t *testing.T, f *fixture) {
		stored := f.add(0, quarterRandom(0, 300)).Stored.Size + f.add(300, quarterRandom(300, 310)).Stored.Size
		for _, options := range []ReaderOptions{{}, {ReadsAll: true}, {CacheBytes: smallBlocks}, {ReadRate: 100 << 10}} {
			m, began := f.meterLogs(), time.Now()
			require.Equal(t, between(0, 310), f.readAll(f.reader(options), 0, true))
			// Neighbouring blocks both fetch the chunk in which they meet.
			again := map[bool]int64{true: m.requests.Load() << 16}[f.encoding != manifest.Zstd]
			require.InDelta(t, stored, m.bytes.Load(), float64(min(again+stored/100, stored/2)), "%+v", options)
			if options.ReadRate > 0 {
				require.InDelta(t, m.bytes.Load()/options.ReadRate, time.Since(began).Seconds(), 1.5, "it counts stored bytes")
			}
		}
	})
}

func TestTheLogsAheadAreOpenedTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := encodedFixture(t, manifest.Zstd, keystest.Key{})
		f.add(0, quarterRandom(0, 1))
		f.add(1, quarterRandom(1, 40))
		f.add(40, quarterRandom(40, 80))
		m := f.meterLogs()
		v, err := f.reader(ReaderOptions{}).view(t.Context(), f.id, 0)
		require.NoError(t, err)
		require.NotNil(t, v.nextLog(t.Context(), 0, firstBlockSize, 8<<20, true))
		synctest.Wait()
		require.EqualValues(t, 2, m.requests.Load(), "the small one will be read whole")
	})
}

func TestAHeadAndItsDivergedEntryShareAnObjectAndNoRecords(t *testing.T) {
	t.Parallel()
	for _, encoding := range []string{manifest.Age, manifest.ZstdAge} {
		for _, end := range []int64{10, 120} { // read whole, and in blocks
			f, cut := encodedFixture(t, encoding, keystest.New(t)), end/2
			whole := f.add(0, quarterRandom(0, end))
			r := f.reader(ReaderOptions{Refresh: time.Nanosecond})
			require.Equal(t, between(0, end), f.readAll(r, 0, true))

			head, err := f.writer().ShareHead(t.Context(), whole, cut)
			require.NoError(t, err)
			f.edit(func(edit *manifest.Edit) error {
				err := edit.Truncate(t.Context(), cut, time.Unix(2, 0))
				_, addErr := edit.Add(t.Context(), head.Entry, head.Transactions)
				return errors.Join(err, addErr)
			})
			f.cuts++
			next := st.Records(cut, cut+1).InEpoch(1)
			f.add(cut, next)

			require.Equal(t, between(0, cut+1), f.readAll(r, 0, true))
			var got []byte
			for offset := int64(0); offset <= cut; {
				fetched, err := r.Fetch(t.Context(), f.id, offset, 8<<20, true)
				require.NoError(t, err)
				got, offset = append(got, fetched.Batches...), fetched.Next
			}
			require.Equal(t, manifest.Describe(st.Join(quarterRandom(0, cut), next)), manifest.Describe(got))
			require.Equal(t, between(cut, end), f.readLayer(1, true))
			require.Empty(t, f.verify(f.secret.Keyring).Problems)
		}
	}
}

func (f *fixture) verify(keyring *keys.Keyring) Verdict {
	topic, err := f.archive.Topic(f.t.Context(), f.id.Topic, f.id.TopicID)
	require.NoError(f.t, err)
	return slices.Collect(Verify(f.t.Context(), f.archive, []manifest.Topic{topic}, VerifyOptions{Deep: true, Keyring: keyring}))[0]
}

func TestAMissingKeyLastsAndIsNoDamage(t *testing.T) {
	t.Parallel()
	f := encodedFixture(t, manifest.ZstdAge, keystest.New(t))
	f.add(0, st.Txn(7, 0, 2), st.Records(2, 6), st.Txn(7, 6, 8), quarterRandom(8, 60))
	f.encoding = manifest.Zstd
	f.add(60, st.Run(60, 100, 10))
	f.expire(3)
	keyring := keystest.New(t).Keyring
	r := f.reader(ReaderOptions{Keyring: keyring, SkipGaps: true})

	bounds, err := r.Bounds(t.Context(), f.id)
	require.NoError(t, err)
	require.Equal(t, Bounds{3, 6, 100}, bounds, "the stable offset needs no key")
	_, errOfFetch := f.read(r, 3, 0, false)
	_, errOfSeek := f.read(r, 50, 0, false)
	_, errOfTime := r.OffsetAt(t.Context(), f.id, st.BaseTime, false)
	for _, err := range []error{errOfFetch, errOfSeek, errOfTime} {
		require.ErrorIs(t, err, ErrNoKey)
		require.NotErrorIs(t, err, ErrDamaged)
		require.True(t, Lasting(err))
	}
	require.Equal(t, between(60, 100), f.readAll(r, 60, false))

	keyring.Replace(f.secret.Keyring)
	require.Equal(t, between(3, 100), f.readAll(r, 3, false))
}

func TestVerifyWithoutAKeyChecksWhatIsStored(t *testing.T) {
	t.Parallel()
	f := encodedFixture(t, manifest.Age, keystest.New(t))
	key := f.key(f.add(0, quarterRandom(0, 20)), layout.LogSuffix)
	verdict := f.verify(nil)
	require.Empty(t, verdict.Problems)
	require.EqualValues(t, 1, verdict.LockedEntries)
	require.ErrorIs(t, errors.Join(f.verify(keystest.New(t).Keyring).Problems...), ErrNoKey)

	sound := f.store.Read(key)
	for _, object := range [][]byte{flipped(sound, 100_000, 1), append(slices.Clone(sound), 0)} {
		f.store.Write(key, object)
		for _, keyring := range []*keys.Keyring{nil, f.secret.Keyring} {
			require.ErrorIs(t, errors.Join(f.verify(keyring).Problems...), ErrDamaged)
		}
	}
}

func TestDamageToAnEncodedLogIsLocalAndIsNotKept(t *testing.T) {
	eachEncoding(t, func(t *testing.T, f *fixture) {
		e := f.add(0, quarterRandom(0, 150))
		key := f.key(e, layout.LogSuffix)
		sound := f.store.Read(key)
		// The first lies in the bytes that an open log keeps.
		for _, position := range []int{int(e.Stored.Header.Size) + 100, len(sound) / 3} {
			f.store.Write(key, flipped(sound, position, 1))
			r := f.reader(ReaderOptions{})
			offsets, err := f.read(r, 0, 1<<20, true)
			require.ErrorIs(t, err, ErrDamaged)
			require.Equal(t, between(0, int64(len(offsets))), offsets)
			require.Equal(t, between(140, 150), f.readAll(r, 140, true))

			f.store.Write(key, sound)
			_, _ = f.read(r, 0, 1<<20, true) // the read above has cached the damage again
			require.Equal(t, between(0, 150), f.readAll(r, 0, true))
		}
	})
}

func TestAFailedReadOfAnEncodedLogHoldsNoConnection(t *testing.T) {
	eachEncoding(t, func(t *testing.T, f *fixture) {
		key := f.key(f.add(0, quarterRandom(0, 40)), layout.LogSuffix)
		requireIdle := func(r *Reader) {
			synctest.Wait()
			require.True(t, r.downloads.slots.TryAcquire(maxDownloads))
			r.downloads.slots.Release(maxDownloads)
			require.Zero(t, r.cache.Usage().Pinned)
		}
		for failing := range int64(4) {
			var requests atomic.Int64
			f.store.Before(func(_ context.Context, _ memstoretest.Op, k string) error {
				if k == key && requests.Add(1) > failing {
					return fmt.Errorf("the connection broke: %w", io.ErrUnexpectedEOF)
				}
				return nil
			})
			r := f.reader(ReaderOptions{})
			_, err := f.read(r, 0, 1<<20, true)
			require.False(t, Lasting(err), err)
			require.Equal(t, requests.Load() > failing, err != nil)
			requireIdle(r)
			f.store.Before(nil)
			require.Equal(t, between(0, 40), f.readAll(r, 0, true))
		}
		f.store.Write(key, flipped(f.store.Read(key), 10_000, 1))
		r := f.reader(ReaderOptions{})
		_, err := f.read(r, 0, 1<<20, true)
		require.ErrorIs(t, err, ErrDamaged)
		requireIdle(r)
	})
}
