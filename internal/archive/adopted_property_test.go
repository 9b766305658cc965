package archive

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// restored returns the partition that a restore into a cluster makes of f's. It keeps the topic's id, if it can.
func (f *fixture) restored(cluster, name string, joint int64, clone bool) *fixture {
	m, err := f.partition.Load(f.t.Context())
	require.NoError(f.t, err)
	next := &fixture{t: f.t, store: f.store, archive: f.archive, id: f.id, secret: f.secret}
	next.id.Topic = name
	if cluster == f.archive.Cluster() {
		next.id.TopicID = fmt.Sprintf("%s%03dA", (cluster + "------------------")[:18], len(f.store.Keys(layout.TopicsPrefix(cluster))))
	} else {
		next.archive = archivetest.Open(f.t, f.store, cluster)
	}
	archivetest.Restore{
		From: f.archive, To: next.archive, Source: f.id, Target: next.id, Clone: clone,
		Joints: []manifest.Joint{{Offset: joint, Horizon: m.End}},
	}.Link(f.t)
	next.partition = next.archive.Partition(next.id)
	return next
}

func (f *fixture) expireSealed(floor int64) {
	f.edit(func(edit *manifest.Edit) error {
		_, err := edit.ExpireSealed(f.t.Context(), floor)
		return err
	})
}

// continued returns the model of a log that goes on from a joint. It shares nothing with m, which may grow.
func (m *model) continued(joint int64) *model {
	next := newModel()
	next.floor, next.end = m.floor, joint
	undecided := slices.Concat(slices.Collect(maps.Values(m.open))...)
	for _, r := range m.records {
		if r.Offset < joint {
			adopted := *r
			adopted.hidden = r.hidden || slices.Contains(undecided, r)
			adopted.epoch = 0
			if r.producer > 0 {
				adopted.producer = segment.RestoredProducer(r.producer)
			}
			next.records = append(next.records, &adopted)
		}
	}
	next.gaps = offsets.Within(m.gaps, manifest.Range{End: joint})
	return next
}

func drawEntries(t *rapid.T, f *fixture, m *model, counts ...int) {
	for range rapid.SampledFrom(counts).Draw(t, "entries") {
		drawEntry(t, f, m)
	}
}

// drawChain returns the last of up to four partitions that continue each other.
func drawChain(t *rapid.T, secret keystest.Key) (*fixture, *model) {
	f, m := encodedFixture(t, "", secret), newModel()
	drawEntries(t, f, m, 1, 3, 6, 6, 6, 70) // the largest count moves entries into pages
	for i := range rapid.IntRange(1, 3).Draw(t, "links") {
		joint := m.end
		if rapid.Bool().Draw(t, "until a time") {
			joint = rapid.Int64Range(m.floor, m.end).Draw(t, "joint")
		}
		cluster := rapid.SampledFrom([]string{fmt.Sprint("kafka-", i), f.archive.Cluster()}).Draw(t, "cluster")
		name, clone := rapid.SampledFrom([]string{"orders", "renamed"}).Draw(t, "name"), rapid.Bool().Draw(t, "clone")
		next, continued := f.restored(cluster, name, joint, clone), m.continued(joint)
		if clone { // its later markers must decide nothing
			drawEntries(t, f, m, 0, 2)
		}
		if rapid.IntRange(0, 3).Draw(t, "source expires") == 3 {
			floor := rapid.Int64Range(0, m.end).Draw(t, "source's floor")
			f.expireSealed(floor)
			continued.floor = max(continued.floor, min(floor, joint))
		}
		f, m = next, continued
		drawEntries(t, f, m, 0, 1, 4)
		if rapid.IntRange(0, 3).Draw(t, "expires") == 3 {
			m.floor = rapid.Int64Range(m.floor, m.end).Draw(t, "floor")
			f.expire(m.floor)
		}
	}
	return f, m
}

func TestLinkedPartitionsAgreeWithOneListOfRecords(t *testing.T) {
	secret := keystest.New(t)
	property := rapid.MakeFuzz(func(t *rapid.T) {
		f, m := drawChain(t, secret)
		r := f.reader(ReaderOptions{CacheBytes: smallBlocks, SkipGaps: true, ReadsAll: rapid.Bool().Draw(t, "reads ahead")})
		extent, err := r.Extent(t.Context(), f.id, m.floor)
		require.NoError(t, err)
		require.Equal(t, Bounds{m.floor, m.limit(true), m.end}, extent.Bounds)
		for range 4 {
			checkReads(t, f, r, m)
		}
		checkSeeks(t, f, r, m)
		checkScan(t, f, r, m)
		checkEpochs(t, f, r, m)
		checkTail(t, f, r, m)
		checkInspectors(t, f, m)
	})
	for seed := range byte(30) {
		choices := make([]byte, 256<<10)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(choices) // it never fails
		t.Run(fmt.Sprint(seed), func(t *testing.T) { property(t, choices) })
	}
}

// checkSeeks has one session jump to and fro, so that it meets what it has pinned for another manifest.
func checkSeeks(t *rapid.T, f *fixture, r *Reader, m *model) {
	s := r.NewSession()
	defer s.Close()
	offset := m.floor
	for range 12 {
		if rapid.Bool().Draw(t, "seeks") {
			offset = rapid.Int64Range(m.floor, m.end).Draw(t, "offset")
		}
		got, err := s.Fetch(t.Context(), f.id, offset, 3000, true)
		require.NoError(t, err)
		delivered, _ := deliver(t, got, offset, true)
		want := slices.DeleteFunc(m.visible(offset, true), func(o int64) bool { return o >= got.Next })
		require.Equal(t, fmt.Sprint(want), fmt.Sprint(delivered))
		offset = got.Next
	}
}

func checkScan(t *rapid.T, f *fixture, r *Reader, m *model) {
	from := rapid.Int64Range(m.floor, m.end).Draw(t, "scan from")
	_, entries, err := r.ServedFrom(t.Context(), f.id, from, 0)
	require.NoError(t, err)
	next := from
	for i, e := range entries {
		require.True(t, e.Shown.First == next || i == 0 && e.Shown.First < next, "the entries have each offset once")
		next = e.Shown.End
	}
	require.Equal(t, m.end, next)

	var want, got []string
	undecided := slices.Concat(slices.Collect(maps.Values(m.open))...)
	for _, record := range m.records {
		if record.Offset >= from && !record.hidden && !slices.Contains(undecided, record) {
			want = append(want, fmt.Sprint(record.Offset, record.epoch, max(record.producer, 0)))
		}
	}
	for b, err := range r.Batches(t.Context(), Scan{Partition: f.id, Range: manifest.Range{First: from, End: m.end}, Entries: entries}) {
		require.NoError(t, err)
		if b.LaterMarker != segment.None {
			require.True(t, m.hasMarker(b.LaterMarker, b.Batch))
		}
		producer, _ := b.Producer()
		require.NoError(t, r.Decoder().Stamps(t.Context(), b.Batch, b.Wanted.First, func(s segment.Stamp) bool {
			got = append(got, fmt.Sprint(s.Offset, b.LeaderEpoch(), max(producer, 0)))
			return true
		}))
	}
	require.Equal(t, want, got)
}

func (m *model) hasMarker(offset int64, of segment.Batch) bool {
	producer, _ := of.Producer()
	return slices.ContainsFunc(m.records, func(r *modelRecord) bool {
		return r.Offset == offset && r.control && r.producer == producer
	})
}

func checkEpochs(t *rapid.T, f *fixture, r *Reader, m *model) {
	stored, err := f.partition.Load(t.Context())
	require.NoError(t, err)
	joint := stored.Adopted.Offset
	for _, record := range m.records {
		if record.Offset >= m.floor {
			epoch, err := r.EpochAt(t.Context(), f.id, record.Offset)
			require.NoError(t, err)
			require.Equal(t, record.epoch, epoch, record.Offset)
		}
	}
	end, err := r.EpochEnd(t.Context(), f.id, 0)
	require.NoError(t, err)
	require.Zero(t, end.Epoch)
	require.GreaterOrEqual(t, end.BeforeGaps, joint, "a reader of adopted history would take that for a truncation")

	shared, err := r.Shared(t.Context(), f.id, 0, joint)
	require.NoError(t, err)
	require.Equal(t, Bounds{min(m.floor, joint), joint, joint}, shared, "a leader that has lost all since the restore")
}

func checkTail(t *rapid.T, f *fixture, r *Reader, m *model) {
	end := rapid.Int64Range(m.floor, m.end).Draw(t, "tail's end")
	start, err := r.TailStart(t.Context(), f.id, end, time.Time{}, time.Duration(math.MaxInt64))
	require.NoError(t, err)
	whole := m.floor
	for _, gap := range m.gaps {
		if gap.First < end {
			whole = max(whole, min(gap.End, end))
		}
	}
	require.True(t, whole <= start && start <= end, "%d is not in [%d, %d]", start, whole, end)
	require.False(t, slices.ContainsFunc(m.records, func(r *modelRecord) bool { return whole <= r.Offset && r.Offset < start }))
}

func checkInspectors(t *rapid.T, f *fixture, m *model) {
	topic, err := f.archive.Topic(t.Context(), f.id.Topic, f.id.TopicID)
	require.NoError(t, err)
	topics := []manifest.Topic{topic}
	summary := slices.Collect(List(t.Context(), f.archive, topics, false))[0]
	detail := slices.Collect(List(t.Context(), f.archive, topics, true))[0]
	require.NoError(t, cmp.Or(summary.Err, summary.History.Err, detail.Err))
	require.Equal(t, m.floor, summary.History.Start)
	shown := manifest.Range{First: m.floor, End: m.end}
	require.Equal(t, offsetsOf(offsets.Within(m.gaps, shown)), offsetsOf(offsets.Within(summary.Gaps, shown)))
	all := manifest.Manifest{Entries: detail.Entries}
	for _, adopted := range detail.Adopted {
		all.Entries = append(all.Entries, adopted.Entries...)
	}
	require.Equal(t, all.Totals(), summary.Totals())

	var checked int64
	for verdict := range Verify(t.Context(), f.archive, topics, VerifyOptions{}) {
		require.Empty(t, verdict.Problems)
		checked += verdict.Entries
	}
	require.GreaterOrEqual(t, checked, all.Totals().Entries)
}

func offsetsOf(ranges []manifest.Range) (offsets []int64) {
	for _, r := range ranges {
		offsets = append(offsets, between(r.First, r.End)...)
	}
	return offsets
}
