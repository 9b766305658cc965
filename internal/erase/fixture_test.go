package erase_test

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/erase"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/erasure/erasuretest"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const otherID = "BBBBBBBBBBBBBBBBBBBBBA"

// fixture is one partition. Its records are written as words, each of which is a key. "k!" is a tombstone of k.
type fixture struct {
	erasuretest.Partition
	store *memstoretest.Store
	// epoch is the leader epoch of new batches.
	epoch int32
}

func newFixture(t *testing.T) fixture { return fixtureIn(t, memstoretest.New(), "c", st.TopicID) }

func fixtureIn(t testing.TB, s *memstoretest.Store, cluster, topicID string) fixture {
	a := archivetest.Open(t, s, cluster)
	return fixture{erasuretest.Partition{T: t, Archive: a, Archived: a.Partition(layout.Partition{Topic: "t", TopicID: topicID})}, s, 0}
}

// partition returns another of the same topic.
func (f fixture) partition(index int32) fixture {
	id := f.Archived.Partition
	id.Index = index
	f.Archived = f.Archive.Partition(id)
	return f
}

// successor adopts or clones f's topic into another archive.
func (f fixture) successor(cluster string, clone bool, joints ...manifest.Joint) fixture {
	next := fixtureIn(f.T, f.store, cluster, otherID)
	next.Keyring = f.Keyring
	archivetest.Restore{
		From: f.Archive, To: next.Archive, Source: f.Archived.Partition, Target: next.Archived.Partition, Clone: clone, Joints: joints,
	}.Link(f.T)
	return next
}

// snapshot returns the same partition in a copy of the store.
func (f fixture) snapshot() fixture {
	s := memstoretest.New()
	for _, key := range f.store.Keys("") {
		s.Write(key, f.store.Read(key))
	}
	return f.in(s)
}

func (f fixture) in(s *memstoretest.Store) fixture {
	other := fixtureIn(f.T, s, f.Archive.Cluster(), f.Archived.TopicID).partition(f.Archived.Index)
	other.Keyring = f.Keyring
	return other
}

func (f fixture) contents() map[string]string {
	all := map[string]string{}
	for _, key := range f.store.Keys("") {
		all[key] = string(f.store.Read(key))
	}
	return all
}

func (f fixture) updateTopic(change func(*manifest.Topic)) manifest.Topic {
	topic, err := f.Archive.UpdateTopic(f.T.Context(), "t", f.Archived.TopicID, func(t *manifest.Topic) error {
		change(t)
		return nil
	})
	require.NoError(f.T, err)
	return topic
}

func (f fixture) topic() manifest.Topic { return f.updateTopic(func(*manifest.Topic) {}) }

func (f fixture) edit(change func(*manifest.Edit) error) {
	archivetest.Edit(f.T, f.Archive, f.Archived.Partition, change)
}

// write stores an entry that no manifest names. A bar parts its batches.
func (f fixture) write(first int64, words string) entry.Written {
	f.updateTopic(func(t *manifest.Topic) {
		t.Partitions, t.CleanupPolicy = max(t.Partitions, f.Archived.Index+1), "compact"
		t.AddRecipients(f.Encoding.EncryptTo.Names()...)
	})
	m, err := f.Archived.Create(f.T.Context(), first)
	require.NoError(f.T, err)
	var batches []st.Piece
	offset := first
	for text := range strings.SplitSeq(words, "|") {
		batch := erasuretest.Keyed(offset, text)
		for i, r := range batch.Records {
			batch.Records[i].Value = []byte(strings.Repeat("value", 100))
			if key, isTombstone := strings.CutSuffix(string(r.Key), "!"); isTombstone {
				batch.Records[i].Key, batch.Records[i].Value = []byte(key), nil
			}
		}
		encoded := segment.Batch{Bytes: batch.Bytes()}
		encoded.SetLeaderEpoch(f.epoch)
		batches, offset = append(batches, st.Raw(encoded.Bytes)), offset+int64(len(strings.Fields(text)))
	}
	written, err := entrytest.Write(f.T.Context(), f.writer(m), first, batches...)
	require.NoError(f.T, err)
	written.Uploaded = time.Now()
	return written
}

func (f fixture) writer(m *manifest.Manifest) entry.Writer {
	return entry.Writer{Partition: f.Archived, Generation: m.Generation, Encoding: f.Encoding, Encrypter: &keys.Encrypter{}}
}

// add archives an entry, and returns the key of its log.
func (f fixture) add(first int64, words string) string {
	written := f.write(first, words)
	f.edit(func(e *manifest.Edit) error {
		_, err := e.Add(f.T.Context(), written.Entry, written.Transactions)
		return err
	})
	return f.Archived.Key(written.LogName())
}

func (f fixture) truncate(offset int64) {
	archivetest.Truncate(f.T, f.Archive, f.Archived.Partition, f.Manifest().LeaderEpoch+1, offset)
}

func (f fixture) expire(floor int64) {
	f.edit(func(e *manifest.Edit) error {
		_, err := e.Expire(f.T.Context(), floor)
		return err
	})
}

func (f fixture) job() erase.Job {
	return erase.Job{Archive: f.Archive, Topic: f.topic(), Keyring: f.Keyring}
}

func digests(job erase.Job, words ...string) (all []erasure.Digest) {
	for _, word := range words {
		all = append(all, job.Salt().Key([]byte(word)))
	}
	return all
}

// run erases the key "x".
func (f fixture) run(job erase.Job) (erase.Report, error) {
	return job.Erase(f.T.Context(), erasure.Keys(job.Salt(), digests(job, "x")))
}

func (f fixture) mustErase() erase.Report {
	f.T.Helper()
	report, err := f.run(f.job())
	require.NoError(f.T, err)
	return report
}

// stored returns, sorted and once each, the keys in all of the partition's objects, whether or not they are named.
func (f fixture) stored() string {
	ctx := f.T.Context()
	listing, err := audit.List(ctx, f.Archived)
	require.NoError(f.T, err)
	var words []string
	for _, object := range listing.Objects {
		if !object.IsLog() {
			continue
		}
		log, err := listing.EntryOf(object).Log(f.Archived, f.Keyring).Open(ctx)
		require.NoError(f.T, err)
		data, err := log.Read(ctx, 0, log.Size)
		require.NoError(f.T, err)
		for b := range segment.Split(data, object.First()) {
			var r segment.Record
			require.NoError(f.T, decoder.Records(ctx, b, 0, math.MaxInt64, &r, func() bool {
				words = append(words, string(r.Key))
				return true
			}))
		}
	}
	slices.Sort(words)
	return strings.Join(slices.Compact(words), " ")
}

var decoder = segment.NewDecoder(0)

// unnamed returns the names of the logs that the manifest does not name.
func (f fixture) unnamed() (names []string) {
	a, err := audit.Partition(f.T.Context(), f.Archived)
	require.NoError(f.T, err)
	require.Empty(f.T, a.Missing())
	for _, object := range a.Unnamed() {
		if object.IsLog() {
			names = append(names, object.Name)
		}
	}
	return names
}

// writersDrop reports whether a later writer would leave out the key "x" at an offset.
func (f fixture) writersDrop(offset int64) bool {
	filter, err := erasure.Loader{Keyring: f.Keyring}.Load(f.T.Context(), f.Archived, f.Manifest().ErasedBelow)
	require.NoError(f.T, err)
	log := bytes.NewReader(erasuretest.Keyed(offset, "x").Bytes())
	cleaned, err := segment.Cleaner{Decoder: decoder, Filter: filter}.Measure(f.T.Context(), log, offset)
	require.NoError(f.T, err)
	return cleaned.Dropped == 1 && offset < f.Manifest().ErasedBelow
}
