package entry_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/entry/seekable"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

func flipped(data []byte, position int) []byte {
	data = bytes.Clone(data)
	data[position] ^= 1 << (position % 8)
	return data
}

// requireDamage puts other bytes in the place of an entry's .log. A reader may
// succeed only with the right batches, since zstd ignores a few bits. No check may.
func (f *encoded) requireDamage(e manifest.Entry, log, object []byte, what string) {
	f.Helper()
	key := f.Partition.Key(e.LogName())
	defer f.store.Write(key, f.store.Read(key))
	f.store.Write(key, object)
	got, readErr := f.log(e).ReadAll(f.Context())
	errs := []error{
		errors.Join(entry.Verify(f.Context(), f.Partition, e, f.key.Keyring)...),
		errors.Join(entry.VerifyChecksums(f.Context(), f.Partition, e)...),
	}
	if readErr != nil || e.Encrypted() || !bytes.Equal(log, got) {
		errs = append(errs, readErr)
	}
	for _, err := range errs {
		require.ErrorIs(f, err, manifest.ErrDamaged, what)
		require.NotErrorIs(f, err, entry.ErrNoKey, what)
		require.ErrorContains(f, err, key, what)
	}
}

func TestEachChangedByteOfAnEncodedLogIsDamage(t *testing.T) {
	eachEncoding(t, func(f *encoded) {
		log := st.Batch{Value: make([]byte, 200)}.Bytes()
		e := f.write(st.Raw(log))
		sound := f.store.Read(f.Partition.Key(e.LogName()))
		for i := range sound {
			f.requireDamage(e, log, flipped(sound, i), fmt.Sprint("byte ", i))
			if i%16 == 0 {
				f.requireDamage(e, log, sound[:i], fmt.Sprint("cut at ", i))
			}
		}
	})
}

// exchanged returns data with the part from a to b and that from b to c in each other's place.
func exchanged(data []byte, a, b, c int64) []byte {
	return slices.Concat(data[:a], data[b:c], data[a:b], data[c:])
}

func TestAChangedCutReorderedOrSwappedLogIsDamage(t *testing.T) {
	eachEncoding(t, func(f *encoded) {
		log := entrytest.Noisy(0, 150, 5000, 5000).Bytes()
		e := f.write(st.Raw(log))
		sound := f.store.Read(f.Partition.Key(e.LogName()))
		middle, last := len(sound)/2, len(sound)-1
		// It has the same sizes everywhere, and sound batches.
		sibling := f.write(entrytest.Noisy(0, 150, 5000, 5000).InEpoch(1))
		harms := map[string][]byte{
			"first byte": flipped(sound, 0), "middle byte": flipped(sound, middle), "last byte": flipped(sound, last),
			"table": flipped(sound, last-30), "cut by a byte": sound[:last], "cut by half": sound[:middle], "emptied": {},
			"lengthened": slices.Insert(slices.Clone(sound), middle, 0), "swapped": f.store.Read(f.Partition.Key(sibling.LogName())),
			"in the clear": log,
		}
		if e.Encrypted() {
			a, b := keys.ChunkAt(e.Stored.Header.Size, 0)
			harms["chunks reordered"] = exchanged(sound, a, b, 2*b-a)
		} else {
			table, err := seekable.ReadTable(bytes.NewReader(sound), int64(len(sound)))
			require.NoError(f, err)
			frames := exchanged(sound, 0, table.FrameAt(0).StoredTo, table.FrameAt(e.Log.Size-1).StoredTo)
			rows := int64(len(sound) - 9 - 2*12)
			harms["frames reordered"], harms["with their rows"] = frames, exchanged(frames, rows, rows+12, rows+24)
		}
		for what, object := range harms {
			f.requireDamage(e, log, object, what)
		}
	})
}

func TestAnObjectOfAnotherEntryIsDamageAlsoWhereNoManifestDescribesIt(t *testing.T) {
	t.Parallel()
	f := newEncoded(t, manifest.Age)
	e, sibling := f.write(st.Records(0, 10)), f.write(st.Records(0, 10))
	unnamed := entry.Unnamed{Stem: e.Stem, Encoding: e.Encoding, LogSize: e.Stored.Size}.Log(f.Partition, f.key.Keyring)
	_, err := unnamed.Open(t.Context())
	require.NoError(t, err)
	f.store.Write(unnamed.Stored.Key, f.store.Read(f.Partition.Key(sibling.LogName())))
	_, err = unnamed.Open(t.Context())
	require.ErrorIs(t, err, manifest.ErrDamaged)
}

func TestATableOfAnotherEntryIsDamage(t *testing.T) {
	t.Parallel()
	f := newEncoded(t, manifest.Age)
	e, sibling := f.write(st.Records(0, 10).InEpoch(1)), f.write(st.Records(0, 10).InEpoch(2))
	f.store.Write(f.Partition.Key(e.Stem+".batches"), f.store.Read(f.Partition.Key(sibling.Stem+".batches")))
	_, err := f.ShareHead(t.Context(), e, 10)
	require.ErrorIs(t, err, manifest.ErrDamaged)
	require.ErrorIs(t, errors.Join(entry.Verify(t.Context(), f.Partition, e, f.key.Keyring)...), manifest.ErrDamaged)
}

func TestAMissingKeyNamesTheEntryAndItsRecipients(t *testing.T) {
	t.Parallel()
	f := newEncoded(t, manifest.ZstdAge)
	e := f.write(st.Run(0, 100, 10))
	for _, keyring := range []*keys.Keyring{nil, {}, keystest.New(t).Keyring} {
		_, err := entry.NewLog(f.Partition, e, keyring).ReadAll(t.Context())
		require.ErrorIs(t, err, entry.ErrNoKey)
		require.NotErrorIs(t, err, manifest.ErrDamaged)
		require.ErrorContains(t, err, e.LogName())
		require.ErrorContains(t, err, f.key.Public)
	}
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

// Each request of each kind of read fails in turn: at once, or in the middle of its body.
func TestAFailureOfTheStoreIsNeverDamageAndLeavesNothingOpen(t *testing.T) {
	eachEncoding(t, func(f *encoded) {
		e := f.write(entrytest.Noisy(0, 40, 5000, 5000))
		reads := []func() error{
			func() error { return errors.Join(entry.Verify(f.Context(), f.Partition, e, f.key.Keyring)...) },
			func() error { return errors.Join(entry.VerifyChecksums(f.Context(), f.Partition, e)...) },
			func() error { _, err := f.log(e).ReadAll(f.Context()); return err },
			func() error {
				opened, err := f.log(e).Open(f.Context())
				if err == nil {
					_, err = opened.Read(f.Context(), 100_000, 100_000)
				}
				return err
			},
		}
		var untilFailure, open atomic.Int64
		for _, cause := range []error{errors.New("503"), io.EOF, io.ErrUnexpectedEOF} {
			for _, inBody := range []bool{false, true} {
				f.store.Before(func(_ context.Context, op memstoretest.Op, _ string) error {
					if !inBody && op == memstoretest.GetRange && untilFailure.Add(-1) == 0 {
						return cause
					}
					return nil
				})
				f.store.onBody = func(body io.ReadCloser) io.ReadCloser {
					data, _ := io.ReadAll(body)
					reader := io.Reader(bytes.NewReader(data))
					if inBody && untilFailure.Add(-1) == 0 {
						reader = io.MultiReader(bytes.NewReader(data[:len(data)/2]), iotest.ErrReader(cause))
					}
					open.Add(1)
					return struct {
						io.Reader
						io.Closer
					}{reader, closerFunc(func() error { open.Add(-1); return nil })}
				}
				for i, read := range reads {
					for n, failed := int64(1), true; failed; n++ {
						untilFailure.Store(n)
						err := read()
						failed = untilFailure.Load() <= 0
						require.Equal(f, failed, err != nil, "read %d, request %d: %v", i, n, err)
						for _, wrong := range []error{manifest.ErrDamaged, entry.ErrNoKey, io.EOF} {
							require.NotErrorIs(f, err, wrong, "read %d, request %d", i, n)
						}
						require.Zero(f, open.Load())
					}
				}
			}
		}
	})
}
