package archive

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

type modelRecord struct {
	Found
	control, hidden bool
	producer        int64
	epoch           int32
}

// model is a partition as a flat list of records. It knows nothing of entries or indexes.
type model struct {
	records []*modelRecord
	// open has each producer's undecided records, and began the batches of their transaction.
	open       map[int64][]*modelRecord
	began      map[int64][]st.Batch
	floor, end int64
	gaps       []manifest.Range
	// epoch is the leader's.
	epoch int32
}

func newModel() *model {
	return &model{open: map[int64][]*modelRecord{}, began: map[int64][]st.Batch{}}
}

func (m *model) settle(producer int64, hidden bool) {
	for _, record := range m.open[producer] {
		record.hidden = hidden
	}
	delete(m.open, producer)
	delete(m.began, producer)
}

func (m *model) limit(committed bool) int64 {
	limit := m.end
	for _, batches := range m.began {
		for _, b := range batches {
			if committed && b.End > m.floor {
				limit = min(limit, max(b.First, m.floor))
			}
		}
	}
	return limit
}

func (m *model) append(b st.Batch) {
	if b.Transactional {
		m.began[b.Producer] = append(m.began[b.Producer], b)
	}
	for _, offset := range b.Keep {
		dated := offset
		if b.LogAppendTime {
			dated = b.Keep[len(b.Keep)-1]
		}
		record := &modelRecord{Found: Found{offset, b.Time + (dated-b.First)*1000}, control: b.Marker != 0}
		record.producer, record.epoch = b.Producer, b.Epoch
		m.records = append(m.records, record)
		if b.Transactional {
			m.open[b.Producer] = append(m.open[b.Producer], record)
		}
	}
	if b.Marker != 0 {
		m.settle(b.Producer, b.Marker == st.Abort)
	}
	m.end = b.End
}

func (m *model) visible(offset int64, committed bool) (offsets []int64) {
	for _, r := range m.records {
		if r.Offset >= offset && r.Offset < m.limit(committed) && !r.control && (!committed || !r.hidden) {
			offsets = append(offsets, r.Offset)
		}
	}
	return offsets
}

func (m *model) offsetAt(timestamp int64, committed bool) Found {
	i := slices.IndexFunc(m.records, func(r *modelRecord) bool { return r.Offset >= m.floor && r.Timestamp >= timestamp })
	if i < 0 || m.records[i].Offset >= m.limit(committed) {
		return notFound()
	}
	return m.records[i].Found
}

func (m *model) maxTimestamp() (largest int64) {
	for _, r := range m.records {
		if r.Offset >= m.floor {
			largest = max(largest, r.Timestamp)
		}
	}
	return largest
}

func drawBatch(t *rapid.T, offset int64) st.Batch {
	b := st.Batch{
		First: offset + rapid.SampledFrom([]int64{0, 0, 0, 3}).Draw(t, "hole"), Producer: rapid.Int64Range(0, 3).Draw(t, "producer"),
		Time: 1000 * rapid.Int64Range(1, 60).Draw(t, "time"), LogAppendTime: rapid.Bool().Draw(t, "log append time"),
		Value: make([]byte, rapid.SampledFrom([]int{1, 700, 5000}).Draw(t, "size")),
	}
	if b.Producer > 0 {
		b.Marker = rapid.SampledFrom([]st.Outcome{0, 0, st.Abort, st.Commit}).Draw(t, "marker")
		b.Transactional = b.Marker == 0
	}
	if b.End, b.Keep = b.First+1, []int64{b.First}; b.Marker == 0 {
		b.End = b.First + rapid.Int64Range(1, 4).Draw(t, "offsets")
		b.Keep = slices.DeleteFunc(between(b.First, b.End), func(int64) bool { return rapid.IntRange(0, 4).Draw(t, "compacted") == 4 })
	}
	if len(b.Keep) == 0 {
		b.Time = 1 // an empty batch keeps a timestamp that no record has
	}
	return b
}

func drawEntry(t *rapid.T, f *fixture, m *model) {
	first := m.end
	kind := rapid.SampledFrom([]manifest.Kind{manifest.Data, manifest.Data, manifest.Data, manifest.Data, manifest.Empty, manifest.Gap}).Draw(t, "kind")
	if kind != manifest.Data {
		m.end += 5
		f.hole(kind, first, m.end)
		if kind == manifest.Gap {
			m.gaps = append(m.gaps, manifest.Range{First: first, End: m.end})
			for producer := range m.began {
				m.settle(producer, true)
			}
		}
		return
	}
	abandoned := rapid.SliceOfN(rapid.Int64Range(1, 9), 0, 1).Draw(t, "abandoned")
	for _, producer := range abandoned {
		m.settle(producer, true)
	}
	var batches st.Batches
	m.epoch += rapid.Int32Range(0, 1).Draw(t, "elections")
	for range rapid.IntRange(1, 12).Draw(t, "batches") {
		batches = append(batches, drawBatch(t, m.end).InEpoch(m.epoch))
		m.append(batches[len(batches)-1])
	}
	f.encoding = rapid.SampledFrom([]string{"", "", manifest.Zstd, manifest.Age, manifest.ZstdAge}).Draw(t, "encoding")
	e, txns := f.upload(first, batches)
	e.Abandoned = abandoned
	f.commit(e, txns)
}

func TestReaderAgreesWithAFlatListOfRecords(t *testing.T) {
	secret := keystest.New(t)
	rapid.Check(t, func(t *rapid.T) {
		f, m := encodedFixture(t, "", secret), newModel()
		// The largest count moves entries into pages.
		for range rapid.SampledFrom([]int{1, 3, 6, 12, 12, 90}).Draw(t, "entries") {
			drawEntry(t, f, m)
		}
		m.floor = rapid.Int64Range(0, m.end).Draw(t, "floor")
		f.expire(m.floor)
		r := f.reader(ReaderOptions{CacheBytes: smallBlocks, SkipGaps: true})
		for range 6 {
			checkReads(t, f, r, m)
		}
	})
}

func checkReads(t *rapid.T, f *fixture, r *Reader, m *model) {
	committed, offset := rapid.Bool().Draw(t, "committed"), rapid.Int64Range(m.floor, m.end).Draw(t, "offset")
	offsets, err := f.read(r, offset, cmp.Or(rapid.IntRange(0, 6000).Draw(t, "limit"), 1<<20), committed)
	require.NoError(t, err)
	require.Equal(t, m.visible(offset, committed), offsets)

	timestamp := 500 * rapid.Int64Range(1, 130).Draw(t, "timestamp")
	found, err := r.OffsetAt(t.Context(), f.id, timestamp, committed)
	require.NoError(t, err)
	require.Equal(t, m.offsetAt(timestamp, committed), found)

	found, err = r.MaxTimestamp(t.Context(), f.id, committed)
	require.NoError(t, err)
	require.Equal(t, m.offsetAt(m.maxTimestamp(), committed), found)
}
