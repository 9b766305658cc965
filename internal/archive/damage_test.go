package archive

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
)

func flipped(data []byte, position int, mask byte) []byte {
	data = bytes.Clone(data)
	data[position] ^= mask
	return data
}

// Offsets, lengths and epochs lie outside a batch's checksum, so each of their bits is tried.
func TestNoFlippedBitGivesAWrongBatch(t *testing.T) {
	f := newFixture(t)
	var run st.Batches
	for i := range int64(9) {
		run = append(run, st.Batch{First: 64 + 2*i, End: 66 + 2*i, Epoch: int32(2 * (1 + i/4)), Value: make([]byte, 1000)})
	}
	key, sound := f.key(f.add(64, run), layout.LogSuffix), run.Bytes()
	size := len(sound) / len(run)
	for victim := range run {
		for bit := range 28 * 8 {
			f.store.Write(key, flipped(sound, victim*size+bit/8, 1<<(bit%8)))
			r := NewReader(f.archive, ReaderOptions{CacheBytes: smallBlocks})
			for i := max(victim-1, 0); i < min(victim+3, len(run)); i++ {
				got, err := r.Fetch(t.Context(), f.id, run[i].End-1, 0, false)
				if i == victim || i > victim && err != nil {
					require.ErrorIs(t, err, ErrDamaged, "batch %d, bit %d of batch %d", i, bit, victim)
					require.ErrorContains(t, err, key)
					continue
				}
				require.True(t, bytes.Equal(run[i].Bytes(), got.Batches), "batch %d, bit %d of batch %d: %v", i, bit, victim, err)
			}
			r.Close()
		}
	}
}

func TestRecordsAroundADamagedOneAreRead(t *testing.T) {
	f := newFixture(t)
	run := st.Run(0, 9, 3)
	key := f.key(f.add(0, run), layout.LogSuffix)
	f.store.Write(key, st.Join(run[0], st.Flip(run[1]), run[2]))
	r := f.reader(ReaderOptions{})
	offsets, err := f.read(r, 0, 1<<20, false)
	require.Equal(t, between(0, 3), offsets)
	require.ErrorContains(t, err, key+" is damaged: damaged batch at position")
	require.Equal(t, between(6, 9), f.readAll(r, 6, false))

	f.store.Write(key, run.Bytes())
	_, _ = f.read(r, 3, 0, false) // the read above has cached the damaged block again
	require.Equal(t, between(0, 9), f.readAll(r, 0, false), "the damage was kept")
}

func TestOffsetMovedInsideAHoleIsFoundInASmallEntry(t *testing.T) {
	f := newFixture(t)
	e := f.add(0, st.Records(4, 5), st.Records(20, 21))
	f.store.Write(f.key(e, layout.LogSuffix), st.Join(st.Raw(flipped(st.Records(4, 5).Bytes(), 7, 1)), st.Records(20, 21)))
	offsets, err := f.read(f.reader(ReaderOptions{}), 0, 0, false)
	require.ErrorIs(t, err, ErrDamaged)
	require.Empty(t, offsets)
}

func TestDamageAtTheEdgesOfBlocks(t *testing.T) {
	f := newFixture(t)
	run := append(bulky(0, 1, minBlockSize), st.Records(1, 3), st.Records(3, 4), st.Records(9, 10))
	e := f.add(0, run)
	f.store.Write(f.key(e, layout.LogSuffix), st.Join(st.Flip(run[0]), run[1], run[2], st.Records(8, 9)))
	offsets, err := f.read(f.reader(ReaderOptions{CacheBytes: smallBlocks}), 1, 0, false)
	require.Equal(t, []int64{1, 2, 3}, offsets)
	require.ErrorContains(t, err, "the last batch ends at offset 9, and the manifest says 10")
}

func TestDamagedObjectIsNamed(t *testing.T) {
	harms := map[string]func(*fixture, string){
		"missing":   func(f *fixture, key string) { f.store.Remove(key) },
		"truncated": func(f *fixture, key string) { f.store.Write(key, f.store.Read(key)[:5]) },
		"flipped":   func(f *fixture, key string) { f.store.Write(key, flipped(f.store.Read(key), 3, 1)) },
	}
	secret := keystest.New(t)
	for name, harm := range harms {
		for _, suffix := range []string{layout.LogSuffix, layout.IndexSuffix, layout.TimeIndexSuffix, layout.TxnSuffix} {
			for _, encoding := range append([]string{""}, entrytest.Encodings...) {
				t.Run(name+suffix+encoding, func(t *testing.T) {
					f := encodedFixture(t, encoding, secret)
					key := f.key(f.add(0, st.Txn(1, 0, 1), st.Marker(1, 1, st.Abort), bulky(2, 4, 5000)), suffix)
					harm(f, key)
					r := f.reader(ReaderOptions{})
					offsets, err := f.read(r, 0, 0, true)
					if suffix == layout.TimeIndexSuffix {
						_, err = r.OffsetAt(t.Context(), f.id, 0, true)
					} else {
						require.Empty(t, offsets)
					}
					require.ErrorIs(t, err, ErrDamaged)
					require.ErrorContains(t, err, key)
				})
			}
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	f := newFixture(t)
	f.store.Write(f.partition.Key(layout.ManifestName), []byte(`{"format":3}`))
	_, err := f.read(f.reader(ReaderOptions{}), 0, 0, true)
	require.ErrorIs(t, err, ErrNewerFormat)
	require.True(t, Lasting(err))
}

func TestStoreFailureIsNotDamageAndIsNotKept(t *testing.T) {
	for _, cause := range []error{errors.New("503"), io.ErrUnexpectedEOF} {
		f := newFixture(t)
		f.add(0, st.Records(0, 3))
		r := f.reader(ReaderOptions{})
		f.store.Before(memstoretest.Once(memstoretest.GetRange, layout.LogSuffix, func() error { return cause }))
		_, err := f.read(r, 0, 0, true)
		require.ErrorIs(t, err, cause)
		require.False(t, Lasting(err))
		require.Equal(t, between(0, 3), f.readAll(r, 0, true))
	}
}
