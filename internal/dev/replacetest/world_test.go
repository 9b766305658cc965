package replacetest_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

const keyCount, tenantCount = 5, 3

// world is a store with random logs, each of which goes on from the one before.
type world struct {
	t      *testing.T
	ctx    context.Context
	random *rand.Rand
	store  *memstoretest.Store
	secret keystest.Key
	logs   []*log
	// written has every record by its value, which no two share.
	written map[string]kgo.Record
	// encodings are those that entries may have.
	encodings []string
	clock     time.Time
}

// log is the only partition of a topic.
type log struct {
	*world
	archive   *manifest.Archive
	partition *manifest.Partition
	// adopted means that the next log has taken it over, and not cloned it.
	adopted bool
	magic   int8
	epoch   int32
	// batches are those of each data entry, by its stem.
	batches map[string][]batch
}

type batch struct {
	st.Piece
	end int64
}

func (w *world) chance(oneIn int) bool { return w.random.IntN(oneIn) == 0 }

func (w *world) between(low, high int64) int64 { return low + w.random.Int64N(high-low+1) }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func newWorld(t *testing.T, seed uint64, secret keystest.Key) *world {
	w := &world{
		t: t, ctx: t.Context(), random: rand.New(rand.NewPCG(seed, 0)), store: memstoretest.New(), secret: secret,
		written: map[string]kgo.Record{}, clock: time.UnixMilli(st.BaseTime).Add(time.Hour),
	}
	w.encodings = pick(w, []string{"", manifest.Zstd}, append([]string{"", manifest.Age}, entrytest.Encodings...))
	l := w.newLog()
	_, err := l.archive.UpdateTopic(w.ctx, "orders", st.TopicID, func(topic *manifest.Topic) error {
		topic.Partitions, topic.Seen, topic.CleanupPolicy = 1, w.clock, "compact"
		if slices.Contains(w.encodings, manifest.Age) {
			topic.AddRecipients(secret.Recipients.Names()...)
		}
		return nil
	})
	require.NoError(t, err)
	_, err = l.partition.Create(w.ctx, 0)
	require.NoError(t, err)
	l.magic = pick[int8](w, 0, 1, 2, 2)
	l.grow(pick(w, 4, 8, 8, 14))
	for range pick(w, 0, 1, 1, 2) {
		l = l.restore()
	}
	return w
}

func (w *world) newLog() *log {
	l := &log{world: w, magic: 2, batches: map[string][]batch{}}
	l.archive = archivetest.Open(w.t, w.store, fmt.Sprint("kafka-", len(w.logs)))
	l.partition = l.archive.Partition((&manifest.Topic{Name: "orders", ID: st.TopicID}).Partition(0))
	w.logs = append(w.logs, l)
	return l
}

func (l *log) topic() manifest.Topic {
	topic, err := l.archive.Topic(l.ctx, "orders", st.TopicID)
	require.NoError(l.t, err)
	return topic
}

func (l *log) manifest() *manifest.Manifest {
	m, err := l.partition.Load(l.ctx)
	require.NoError(l.t, err)
	return m
}

func (l *log) entries() (entries []manifest.Entry) {
	for e, err := range l.partition.Entries(l.ctx, l.manifest(), 0) {
		require.NoError(l.t, err)
		entries = append(entries, e)
	}
	return entries
}

func (l *log) edit(change func(*manifest.Edit) error) {
	archivetest.Edit(l.t, l.archive, l.partition.Partition, change)
}

// restore adopts or clones the log. A clone's source goes on, so that later markers can be merged with earlier records.
func (l *log) restore() *log {
	m, next := l.manifest(), l.newLog()
	joint := pick(l.world, m.End, m.End, l.between(max(m.Floor, m.Adopted.Offset), m.End))
	l.adopted = l.chance(2)
	l.t.Log("restore at", joint, "of", m.End, "adopting", l.adopted)
	archivetest.Restore{
		From: l.archive, To: next.archive, Source: l.partition.Partition, Target: next.partition.Partition,
		Clone: !l.adopted, Joints: []manifest.Joint{{Offset: joint, Horizon: m.End}},
	}.Link(l.t)
	for i := 0; i < 3 && !l.adopted; i++ {
		l.appendData()
	}
	next.grow(pick(l.world, 0, 3, 6))
	return next
}

func (l *log) grow(steps int) {
	for range steps {
		switch dice := l.random.IntN(20); {
		case dice < 2:
			l.appendNoData(pick(l.world, manifest.Empty, manifest.Gap))
		case dice < 4:
			l.truncate()
		case dice < 6:
			l.edit(func(edit *manifest.Edit) error {
				edit.Abandon(l.between(1, 2))
				return nil
			})
		}
		l.appendData()
	}
	if m := l.manifest(); l.chance(3) {
		floor := l.between(m.Floor, (m.Floor+m.End)/2)
		l.t.Log("expire", floor)
		l.edit(func(edit *manifest.Edit) error {
			_, err := edit.Expire(l.ctx, floor)
			return err
		})
	}
}

func (l *log) verdict() manifest.Deletions {
	if l.chance(8) {
		return manifest.DeletionsMissing
	}
	return manifest.DeletionsKept
}

func (l *log) appendNoData(kind manifest.Kind) {
	end := l.manifest().End
	e := manifest.Entry{Range: manifest.Range{First: end, End: end + 3}, Kind: kind}
	if kind == manifest.Empty {
		e.Deletions = l.verdict()
	}
	l.edit(entryOf{Entry: e}.add(l))
}

type entryOf entry.Written

func (e entryOf) add(l *log) func(*manifest.Edit) error {
	return func(edit *manifest.Edit) error {
		l.t.Log("add", e.Kind, e.Range, e.Encoding, "format", l.magic)
		_, err := edit.Add(l.ctx, e.Entry, e.Transactions)
		return err
	}
}

func (l *log) writer() entry.Writer {
	encoding := entrytest.Encoding(pick(l.world, l.encodings...), l.secret.Recipients)
	return entry.Writer{Partition: l.partition, Generation: l.manifest().Generation, Encoding: encoding}
}

func (l *log) appendData() {
	first := l.manifest().End
	var batches []batch
	for next := first; len(batches) == 0 || !l.chance(4); next = batches[len(batches)-1].end {
		batches = append(batches, l.newBatch(next+pick[int64](l.world, 0, 0, 0, 0, 2)))
	}
	l.edit(l.upload(first, batches).add(l))
}

func (l *log) upload(first int64, batches []batch) entryOf {
	var pieces []st.Piece
	for _, b := range batches {
		pieces = append(pieces, b)
	}
	written, err := entrytest.Write(l.ctx, l.writer(), first, pieces...)
	require.NoError(l.t, err)
	return l.finish(written, batches)
}

func (l *log) finish(e entry.Written, batches []batch) entryOf {
	l.clock = l.clock.Add(time.Minute)
	e.Uploaded, l.batches[e.Stem] = l.clock, batches
	if e.MaxTimestamp < 0 {
		e.Modified = l.clock
	}
	if e.Records != e.Len() {
		e.Deletions = l.verdict()
	}
	return entryOf(e)
}

// truncate takes back a part of the last entries, as after an unclean election.
func (l *log) truncate() {
	entries := l.entries()
	if len(entries) == 0 {
		return
	}
	e := pick(l.world, entries[max(len(entries)-3, 0):]...)
	kept := l.batches[e.Stem][:l.random.IntN(max(len(l.batches[e.Stem]), 1))]
	offset, addHead := e.First, func(*manifest.Edit) error { return nil }
	if len(kept) > 0 {
		offset = kept[len(kept)-1].end
		addHead = l.head(e, kept).add(l)
	}
	l.t.Log("truncate", offset)
	l.epoch++
	l.edit(func(edit *manifest.Edit) error {
		return errors.Join(edit.Truncate(l.ctx, offset, l.clock), addHead(edit))
	})
}

func (l *log) head(of manifest.Entry, kept []batch) (head entryOf) {
	if of.Encrypted() {
		shared, err := l.writer().ShareHead(l.ctx, of, kept[len(kept)-1].end)
		require.NoError(l.t, err)
		head = l.finish(*shared, kept)
	} else {
		head = l.upload(of.First, kept)
	}
	head.Abandoned = of.Abandoned
	return head
}

func (l *log) newBatch(first int64) batch {
	if l.magic < 2 && l.chance(8) {
		l.magic++
	}
	if l.chance(10) {
		l.epoch++
	}
	var producer int64
	if l.magic == 2 {
		producer = l.between(0, 2)
	}
	if producer > 0 && l.chance(2) {
		return batch{st.Marker(producer, first, pick(l.world, st.Commit, st.Commit, st.Abort)).InEpoch(l.epoch), first + 1}
	}
	if l.magic == 2 && l.chance(20) { // as compaction leaves it
		return batch{st.Batch{First: first, End: first + 2, Keep: []int64{}, Time: -1, Epoch: l.epoch}, first + 2}
	}
	b := st.Encoded{Magic: l.magic, Compression: pick(l.world, st.Compressions...), Producer: producer}
	if b.Magic < 2 && b.Compression.Codec == kgo.CodecZstd || l.chance(3) {
		b.Compression = st.Compression{}
	}
	b.LogAppendTime = b.Magic == 2 && l.chance(6)
	offset := first
	for len(b.Records) == 0 || !l.chance(2) {
		b.Records = append(b.Records, l.newRecord(offset))
		offset += pick[int64](l.world, 1, 1, 1, 2)
	}
	data := b.Bytes()
	if b.Magic == 2 {
		data[15] = byte(l.epoch) // no checksum covers it
	}
	return batch{st.Raw(data), b.Records[len(b.Records)-1].Offset + 1}
}

func keyName(i int) []byte    { return fmt.Appendf(nil, "<key %d>", i) }
func tenantName(i int) []byte { return fmt.Appendf(nil, "<tenant %d>", i) }

func (l *log) newRecord(offset int64) kgo.Record {
	r := kgo.Record{
		Offset: offset, Timestamp: time.UnixMilli(st.BaseTime + 1000*(offset+l.between(-5, 5))),
		Value: fmt.Appendf(nil, "<value %d>", len(l.written)),
	}
	if !l.chance(10) {
		r.Key = keyName(l.random.IntN(keyCount))
	}
	if l.magic == 2 && l.chance(2) {
		r.Headers = []kgo.RecordHeader{{Key: "trace"}, {Key: "tenant", Value: tenantName(l.random.IntN(tenantCount))}}
	}
	if l.magic < 2 {
		r.LeaderEpoch = manifest.NoEpoch
	}
	l.written[string(r.Value)] = r
	// Some are large enough for an index, and for several blocks.
	r.Value = append(r.Value, make([]byte, pick(l.world, 0, 0, 0, 200, 5000))...)
	return r
}
