package archive

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"math"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// testingT is what both testing and rapid offer.
type testingT interface {
	require.TestingT
	Context() context.Context
	Cleanup(func())
}

// fixture is one partition of an archive in memory, which a test writes as an agent would.
type fixture struct {
	t         testingT
	store     *memstoretest.Store
	archive   *manifest.Archive
	id        layout.Partition
	partition *manifest.Partition
	// entries has the data entries, in the order of their upload.
	entries []manifest.Entry
	// cuts counts the cuts, each of which raises the generation.
	cuts int64
	// encoding is that of the next entries. Readers get secret, unless they bring their own.
	encoding string
	secret   keystest.Key
}

func newFixture(t testingT) *fixture { return fixtureOfFormat(t, manifest.Format1) }

func fixtureOfFormat(t testingT, format int) *fixture {
	s := memstoretest.New()
	a, err := manifest.Claim{Cluster: "prod", Format: format}.Open(t.Context(), s)
	require.NoError(t, err)
	return (&fixture{t: t, store: s, archive: a}).addPartition(0)
}

func encodedFixture(t testingT, encoding string, secret keystest.Key) *fixture {
	f := fixtureOfFormat(t, manifest.Format2)
	f.encoding, f.secret = encoding, secret
	return f
}

func (f *fixture) writer() entry.Writer {
	return entry.Writer{Partition: f.partition, Generation: 1 + f.cuts, Encoding: entrytest.Encoding(f.encoding, f.secret.Recipients)}
}

// addPartition adds a partition of the same topic.
func (f *fixture) addPartition(index int32) *fixture {
	f.topic("orders", segmenttest.TopicID, func(t *manifest.Topic) { t.Partitions = index + 1 })
	other := &fixture{t: f.t, store: f.store, archive: f.archive, id: layout.Partition{Topic: "orders", TopicID: segmenttest.TopicID, Index: index}}
	other.partition = f.archive.Partition(other.id)
	_, err := other.partition.Create(f.t.Context(), 0)
	require.NoError(f.t, err)
	return other
}

func (f *fixture) topic(name, id string, change func(*manifest.Topic)) {
	_, err := f.archive.UpdateTopic(f.t.Context(), name, id, func(t *manifest.Topic) error {
		change(t)
		return nil
	})
	require.NoError(f.t, err)
}

func (f *fixture) reader(options ReaderOptions) *Reader {
	options.Keyring = cmp.Or(options.Keyring, f.secret.Keyring)
	r := NewReader(f.archive, options)
	f.t.Cleanup(r.Close)
	f.store.ResetCounts()
	return r
}

func (f *fixture) edit(change func(*manifest.Edit) error) {
	m, err := f.partition.Load(f.t.Context())
	require.NoError(f.t, err)
	_, err = f.partition.Update(f.t.Context(), m, change)
	require.NoError(f.t, err)
}

func (f *fixture) commit(e manifest.Entry, t manifest.Transactions) {
	f.edit(func(edit *manifest.Edit) error {
		_, err := edit.Add(f.t.Context(), e, t)
		return err
	})
}

// add archives pieces as one entry. Offsets that it leaves before first are a gap.
func (f *fixture) add(first int64, pieces ...segmenttest.Piece) manifest.Entry {
	e, t := f.upload(first, pieces...)
	f.commit(e, t)
	return e
}

func (f *fixture) hole(kind manifest.Kind, first, end int64) {
	f.commit(manifest.Entry{Range: manifest.Range{First: first, End: end}, Kind: kind}, manifest.Transactions{})
}

func (f *fixture) expire(floor int64) {
	f.edit(func(edit *manifest.Edit) error {
		_, err := edit.Expire(f.t.Context(), floor)
		return err
	})
}

func (f *fixture) upload(first int64, pieces ...segmenttest.Piece) (manifest.Entry, manifest.Transactions) {
	if f.encoding != "" {
		written, err := entrytest.Write(f.t.Context(), f.writer(), first, pieces...)
		require.NoError(f.t, err)
		written.Uploaded = time.Unix(1, 0)
		f.entries = append(f.entries, written.Entry)
		return written.Entry, written.Transactions
	}
	data := segmenttest.Join(pieces...)
	e, t := f.describe(first, bytes.NewReader(data), int64(len(data)))
	f.store.Write(f.key(e, layout.LogSuffix), data)
	return e, t
}

// describe scans a log, and stores all of its entry's objects but the log itself.
func (f *fixture) describe(first int64, log io.ReaderAt, size int64) (manifest.Entry, manifest.Transactions) {
	var recorder manifest.TransactionRecorder
	scanner, err := segment.File{Data: log, Size: size, Base: first}.Scan(first, math.MaxInt64, &recorder)
	require.NoError(f.t, err)
	_, err = io.Copy(io.Discard, scanner)
	require.NoError(f.t, err)
	s, _ := scanner.Result()
	txn, err := recorder.Transactions().Encode()
	require.NoError(f.t, err)
	e := manifest.Entry{
		Range: manifest.Range{First: s.First, End: s.End}, Kind: manifest.Data, Stem: layout.Stem(s.First, 1+f.cuts, uint64(len(f.entries))),
		Log:   manifest.Object{Size: s.Size, CRC32C: s.CRC32C},
		Index: manifest.Describe(s.Index), TimeIndex: manifest.Describe(s.TimeIndex), Txn: manifest.Describe(txn),
		Records: s.Records, FirstTimestamp: s.FirstTime, MaxTimestamp: s.MaxTime, Uploaded: time.Unix(1, 0),
	}
	for _, epoch := range s.Epochs {
		e.Epochs = append(e.Epochs, manifest.Epoch(epoch))
	}
	for suffix, data := range map[string][]byte{layout.IndexSuffix: s.Index, layout.TimeIndexSuffix: s.TimeIndex, layout.TxnSuffix: txn} {
		f.store.Write(f.key(e, suffix), data)
	}
	f.entries = append(f.entries, e)
	return e, recorder.Transactions()
}

func (f *fixture) key(e manifest.Entry, suffix string) string {
	if suffix == layout.LogSuffix {
		return f.partition.Key(e.LogName())
	}
	return f.partition.Key(e.Stem + suffix)
}

// read is a client. It fetches from offset to the limit, and returns the offsets of the records that it would deliver.
func (f *fixture) read(r *Reader, offset int64, maxBytes int, committed bool) (offsets []int64, _ error) {
	s := r.NewSession()
	defer s.Close()
	for {
		got, err := s.Fetch(f.t.Context(), f.id, offset, maxBytes, committed)
		if err != nil || offset >= got.Limit(committed) {
			require.Empty(f.t, got.Batches)
			return offsets, err
		}
		delivered, next := deliver(f.t, got, offset, committed)
		require.Greater(f.t, next, offset, "a client would ask for the same offset again")
		require.Equal(f.t, got.Next, next)
		offsets, offset = append(offsets, delivered...), next
	}
}

func (f *fixture) readAll(r *Reader, offset int64, committed bool) []int64 {
	offsets, err := f.read(r, offset, 1<<20, committed)
	require.NoError(f.t, err)
	return offsets
}

// deliver gives an answer to franz-go's own decoder.
func deliver(t testingT, got Fetched, offset int64, committed bool) (offsets []int64, next int64) {
	response := kmsg.FetchResponseTopicPartition{RecordBatches: got.Batches, HighWatermark: got.End, LastStableOffset: got.Stable}
	for _, a := range got.Aborted {
		response.AbortedTransactions = append(response.AbortedTransactions,
			kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.Producer, FirstOffset: a.First})
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: offset}
	if committed {
		options.IsolationLevel = kgo.ReadCommitted()
	}
	decoded, next := kgo.ProcessFetchPartition(options, &response, kgo.DefaultDecompressor(), nil)
	require.NoError(t, decoded.Err)
	for _, record := range decoded.Records {
		offsets = append(offsets, record.Offset)
	}
	return offsets, next
}

func between(first, end int64) (offsets []int64) {
	for offset := first; offset < end; offset++ {
		offsets = append(offsets, offset)
	}
	return offsets
}

// bulky returns a batch of about size bytes for each offset.
func bulky(first, end int64, size int) segmenttest.Batches {
	run := segmenttest.Run(first, end, 1)
	for i := range run {
		run[i].Value = []byte(strings.Repeat("x", size))
	}
	return run
}

// smallBlocks is a cache size that makes blocks of 8 KiB.
const smallBlocks = minBlockSize * blocksInWindow * 4 / 3

// Fetch is [Session.Fetch] for a client that asks only once. Nothing is read ahead.
func (r *Reader) Fetch(
	ctx context.Context, p layout.Partition, offset int64, maxBytes int, committed bool,
) (Fetched, error) {
	s := r.NewSession()
	defer s.Close()
	return s.Fetch(ctx, p, offset, maxBytes, committed)
}
