package repair

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// fixture is an archive with the one partition t-0.
type fixture struct {
	*testing.T
	store     *memstoretest.Store
	archive   *manifest.Archive
	partition *manifest.Partition
	// encodings are used in turn, by one upload each.
	encodings []entry.Encoding
	uploads   int
	// key is the first of two recipients, and the only one that a repair is given.
	key, escrow keystest.Key
}

// mixed has each encoding in turn.
const mixed = "mixed"

var allEncodings = []string{"plain", manifest.Zstd, manifest.Age, manifest.ZstdAge, mixed}

// withFixture runs a test with each encoding.
func withFixture(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	withEncodings(t, allEncodings, test)
}

func withEncodings(t *testing.T, encodings []string, test func(*testing.T, *fixture)) {
	t.Helper()
	for _, encoding := range encodings {
		t.Run(encoding, func(t *testing.T) { withEncoding(t, encoding, test) })
	}
}

// withEncoding runs a test on a clock that never waits.
func withEncoding(t *testing.T, encoding string, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, encoding)) })
}

func newFixture(t *testing.T, encoding string) *fixture {
	f := &fixture{T: t, store: memstoretest.New(), key: keystest.New(t), escrow: keystest.New(t)}
	both, err := keys.ParseRecipients(f.key.Public, f.escrow.Public)
	require.NoError(t, err)
	f.encodings = []entry.Encoding{{}}
	for _, name := range entrytest.Encodings {
		f.encodings = append(f.encodings, entrytest.Encoding(name, both))
	}
	if encoding != mixed {
		f.encodings = f.encodings[slices.Index(allEncodings, encoding):][:1]
	}
	claim := manifest.Claim{Cluster: "c", ClusterID: "id", EntropyBits: new(3), Format: f.lastEncoding().Format()}
	f.archive, err = claim.Open(t.Context(), f.store)
	require.NoError(t, err)
	f.changeTopic(func(t *manifest.Topic) {
		t.Partitions, t.CleanupPolicy = 1, "delete"
		t.AddRecipients(f.lastEncoding().EncryptTo.Names()...)
	})
	f.partition = f.archive.Partition(layout.Partition{Topic: "t", TopicID: st.TopicID})
	_, err = f.partition.Create(t.Context(), 0)
	require.NoError(t, err)
	return f
}

func (f *fixture) lastEncoding() entry.Encoding { return f.encodings[len(f.encodings)-1] }

func (f *fixture) writer() entry.Writer {
	f.uploads++
	return entry.Writer{
		Partition: f.partition, Generation: f.manifest().Generation,
		Encoding: f.encodings[(f.uploads-1)%len(f.encodings)], Encrypter: &keys.Encrypter{},
	}
}

func isLog(key string) bool { return audit.Object{Name: path.Base(key)}.IsLog() }

func (f *fixture) changeTopic(change func(*manifest.Topic)) manifest.Topic {
	topic, err := f.archive.UpdateTopic(f.Context(), "t", st.TopicID, func(t *manifest.Topic) error { change(t); return nil })
	require.NoError(f, err)
	return topic
}

func (f *fixture) topic() manifest.Topic {
	topic, err := f.archive.Topic(f.Context(), "t", st.TopicID)
	require.NoError(f, err)
	return topic
}

func (f *fixture) manifest() *manifest.Manifest {
	f.Helper()
	m, err := f.partition.Load(f.Context())
	require.NoError(f, err)
	return m
}

func (f *fixture) edit(change func(*manifest.Edit) error) {
	f.Helper()
	_, err := f.partition.Update(f.Context(), f.manifest(), change)
	require.NoError(f, err)
}

// upload stores an entry's objects, and commits nothing.
func (f *fixture) upload(first int64, batches ...st.Piece) (manifest.Entry, manifest.Transactions) {
	data := st.Join(batches...)
	file := segment.File{Data: bytes.NewReader(data), Size: int64(len(data)), Base: first}
	scanned, err := entry.Scan(file, manifest.Range{First: first, End: math.MaxInt64})
	require.NoError(f, err)
	written, err := f.writer().Write(f.Context(), scanned)
	require.NoError(f, err)
	written.Uploaded = time.Now().UTC()
	return written.Entry, written.Transactions
}

func (f *fixture) add(first int64, batches ...st.Piece) manifest.Entry {
	f.Helper()
	e, transactions := f.upload(first, batches...)
	f.edit(func(edit *manifest.Edit) error { _, err := edit.Add(f.Context(), e, transactions); return err })
	return e
}

// addRuns commits an entry between each two offsets.
func (f *fixture) addRuns(epoch int32, offsets ...int64) (entries []manifest.Entry) {
	for i, first := range offsets[:len(offsets)-1] {
		entries = append(entries, f.add(first, st.Run(first, offsets[i+1], 10).InEpoch(epoch)))
	}
	return entries
}

func (f *fixture) divergesFrom(offset int64) {
	f.edit(func(edit *manifest.Edit) error { return edit.Truncate(f.Context(), offset, time.Now().UTC()) })
}

// truncate keeps the head of the entry that offset falls inside, as an agent does.
func (f *fixture) truncate(offset int64) (head manifest.Entry) {
	f.Helper()
	history := f.audit().History
	e := history[slices.IndexFunc(history, func(e manifest.Entry) bool { return e.End > offset })]
	if e.First == offset || !e.Encrypted() {
		f.divergesFrom(offset)
		return head
	}
	written, err := f.writer().ShareHead(f.Context(), e, offset)
	require.NoError(f, err)
	written.Uploaded, written.Deletions = e.Uploaded, e.Deletions
	f.edit(func(edit *manifest.Edit) error {
		if err := edit.Truncate(f.Context(), offset, time.Now().UTC()); err != nil {
			return err
		}
		_, err := edit.Add(f.Context(), written.Entry, written.Transactions)
		return err
	})
	return written.Entry
}

func (f *fixture) logKey(e manifest.Entry) string { return f.partition.Key(e.LogName()) }

func (f *fixture) manifestKey() string { return f.partition.Key(layout.ManifestName) }

// backUp returns a function that puts the manifest back as it is now.
func (f *fixture) backUp() (putBack func()) {
	data := f.store.Read(f.manifestKey())
	return func() { f.store.Write(f.manifestKey(), data) }
}

func (f *fixture) keepOnlyLogs() {
	f.store.Remove(slices.DeleteFunc(f.store.Keys(""), isLog)...)
}

func (f *fixture) contents() map[string]string {
	all := map[string]string{}
	for _, key := range f.store.Keys("") {
		all[key] = string(f.store.Read(key))
	}
	return all
}

// run runs a repair, and returns its notes.
func (f *fixture) run(ctx context.Context, o Options) (Summary, string) {
	f.Helper()
	var notes strings.Builder
	o.Keyring = cmp.Or(o.Keyring, f.key.Keyring)
	if o.EncryptTo == nil && len(f.encodings) > 1 { // the plain entries of an encrypted topic need it
		o.EncryptTo = func(string) keys.Recipients { return f.lastEncoding().EncryptTo }
	}
	o.Store, o.Report = f.store, func(r Result) {
		for _, note := range r.Notes {
			fmt.Fprintf(&notes, "%s: %s: %s\n", r.Subject, note.Kind, note.Text)
		}
		if r.Err != nil {
			fmt.Fprintf(&notes, "%s: failed: %v\n", r.Subject, r.Err)
		}
	}
	summary, err := Run(ctx, o)
	require.NoError(f, err)
	return summary, notes.String()
}

// repair repairs the archive, and checks what holds for every repair: a dry run
// foretells it and writes nothing, no object goes, no .log changes, a sweep
// would have nothing to keep, and a second repair nothing to do.
func (f *fixture) repair(change ...func(*Options)) (notes string) {
	f.Helper()
	var o Options
	for _, apply := range change {
		apply(&o)
	}
	before, dry := f.contents(), o
	dry.DryRun = true
	_, foretold := f.run(f.Context(), dry)
	require.Equal(f, before, f.contents())

	summary, notes := f.run(f.Context(), o)
	require.Zero(f, summary.Failed, notes)
	require.Equal(f, foretold, notes)
	after := f.contents()
	for key := range after {
		if _, existed := before[key]; !existed && isLog(key) && !f.lastEncoding().EncryptTo.IsZero() {
			require.True(f, strings.HasSuffix(key, ".age"), "%s is in the clear", key)
		}
	}
	for key, data := range before {
		require.Contains(f, after, key)
		require.True(f, !isLog(key) || after[key] == data, key)
	}
	f.requireWhole()
	summary, again := f.run(f.Context(), o)
	require.Zero(f, summary.Changed+summary.Failed, again)
	require.Equal(f, after, f.contents())
	return notes
}

func (f *fixture) audit() *audit.Audit {
	f.Helper()
	a, err := audit.Partition(f.Context(), f.partition)
	require.NoError(f, err)
	return a
}

func (f *fixture) requireWhole() {
	f.Helper()
	a := f.audit()
	require.Empty(f, a.Missing())
	require.NoError(f, a.CheckCurrent())
	for _, object := range a.Unnamed() {
		if object.IsLog() {
			verdict, err := a.Prover().Judge(f.Context(), object)
			require.NoError(f, err)
			require.Equal(f, audit.Redundant, verdict.Worth, "%s: %s", object.Name, verdict.Why)
		}
	}
	for _, e := range slices.Concat(a.History, a.Diverged) {
		for name, object := range e.Objects() {
			require.Equal(f, object, manifest.Describe(f.store.Read(f.partition.Key(name))), name)
		}
		if e.Kind == manifest.Data {
			require.Empty(f, entry.Verify(f.Context(), f.partition, e, f.escrow.Keyring))
		}
		if e.Encrypted() {
			require.Subset(f, f.topic().Recipients, []string{f.key.Public, f.escrow.Public})
		}
	}
}

// shape spells the history and then each divergence, as in "0-100 gap:100-200 | 150: 100-200".
func (f *fixture) shape() string {
	spell := func(entries []manifest.Entry) string {
		var parts []string
		for _, e := range entries {
			parts = append(parts, strings.TrimPrefix(fmt.Sprintf("%s:%d-%d", e.Kind, e.First, e.End), "data:"))
		}
		return strings.Join(parts, " ")
	}
	shape := spell(f.audit().History)
	for _, d := range f.manifest().Diverged {
		entries, err := f.partition.ReadPage(f.Context(), d.Pages[0])
		require.NoError(f, err)
		if d.Damaged {
			shape += " | damaged: " + spell(entries)
		} else {
			shape += fmt.Sprintf(" | %d: %s", d.Offset, spell(entries))
		}
	}
	return shape
}

func (f *fixture) bytes() (all []byte) {
	for _, e := range f.audit().History {
		if e.Kind == manifest.Data {
			data, err := entry.NewLog(f.partition, e, f.key.Keyring).ReadAll(f.Context())
			require.NoError(f, err)
			all = append(all, data...)
		}
	}
	return all
}

func (f *fixture) requireBytes(want ...st.Piece) {
	f.Helper()
	require.True(f, bytes.Equal(st.Join(want...), f.bytes()), "the history has other bytes: %s", f.shape())
}
