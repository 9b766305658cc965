package replacetest_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/wire"
	"github.com/sediment-kafka/sediment/manifest"
)

// record is what a client is given. A marker has no value.
type record struct {
	Offset, Time, Producer int64
	Epoch                  int32
	Key, Value, Headers    string
}

// answers is all that a reader says of a log, or of a layer of its diverged entries.
type answers struct {
	Bounds         archive.Bounds
	All, Committed []record
	Scanned        []record
	Gaps           []manifest.Range
	EpochEnds      []archive.EpochEnd
	Lineage        [2]int32
	// InGap has the times that a lookup refuses, since they may lie in a gap.
	InGap []int64
}

// view is one way to read a log.
type view struct {
	*log
	layer int
	// horizon is where a restore's plan saw the log end.
	horizon int64
	// firstRecord is the offset of the one that was first before any erasure.
	firstRecord int64
	want        answers
}

func (w *world) views() (views []*view) {
	for _, l := range w.logs {
		for layer, layers := 0, 0; layer <= layers; layer++ {
			v := &view{log: l, layer: layer, firstRecord: -1}
			r := v.newReader(true)
			var err error
			layers, err = r.DivergedLayers(w.ctx, l.partition.Partition)
			require.NoError(w.t, err)
			if _, entries, _ := r.Served(w.ctx, l.partition.Partition); len(entries) > 0 {
				v.horizon = max(pick(w, entries...).Shown.End, l.manifest().Adopted.Offset)
			}
			v.want = v.ask()
			views = append(views, v)
		}
	}
	return views
}

func (v *view) newReader(skipGaps bool) *archive.Reader {
	const smallBlocks = 128 << 10
	r := archive.NewReader(v.archive, archive.ReaderOptions{
		Keyring: v.secret.Keyring, SkipGaps: skipGaps, Diverged: v.layer, Refresh: 1 << 50,
		CacheBytes: pick[int64](v.world, smallBlocks, 0), ReadsAll: v.chance(2),
	})
	v.t.Cleanup(r.Close)
	return r
}

func (v *view) newScan(r *archive.Reader) archive.Scan {
	_, entries, err := r.Served(v.ctx, v.partition.Partition)
	require.NoError(v.t, err)
	scan := archive.Scan{Partition: v.partition.Partition, Range: manifest.Range{End: v.horizon}}
	for _, e := range entries {
		if e.Shown.First < v.horizon {
			scan.Entries = append(scan.Entries, e.Below(v.horizon))
		}
	}
	return scan
}

// ask also holds the answers against each other.
func (v *view) ask() (a answers) {
	r, p := v.newReader(true), v.partition.Partition
	var err error
	a.Bounds, err = r.Bounds(v.ctx, p)
	require.NoError(v.t, err)
	s := r.NewSession()
	defer s.Close()
	a.All = v.fetch(s, a.Bounds.Start, math.MaxInt64, false)
	if v.firstRecord < 0 {
		v.firstRecord = append(a.All, record{Offset: a.Bounds.End})[0].Offset
	}
	a.Committed = v.fetch(s, a.Bounds.Start, math.MaxInt64, true)
	for range 4 {
		from, committed := v.between(a.Bounds.Start, a.Bounds.End), v.chance(2)
		require.Equal(v.t, a.from(from, committed), v.fetch(s, from, math.MaxInt64, committed), "from %d", from)
	}
	a.Scanned = v.scan(r, v.newScan(r))
	v.checkTimes(r, a)
	if v.layer > 0 {
		return a
	}
	a.Gaps, err = r.Gaps(v.ctx, p, manifest.Range{End: math.MaxInt64})
	require.NoError(v.t, err)
	a.InGap = v.timesInGaps(a)
	v.askEpochs(r, &a)
	return a
}

func (a answers) from(offset int64, committed bool) []record {
	records := a.All
	if committed {
		records = a.Committed
	}
	return without(records, func(r record) bool { return r.Offset < offset })
}

// without returns nil for no records.
func without(records []record, drop func(record) bool) (kept []record) {
	for _, r := range records {
		if !drop(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// fetch reads as franz-go does, up to the log's end or until it has passed an offset.
func (v *view) fetch(s *archive.Session, offset, until int64, committed bool) (records []record) {
	for offset < until {
		f, err := s.Fetch(v.ctx, v.partition.Partition, offset, pick(v.world, 1, 500, 1<<20), committed)
		require.NoError(v.t, err)
		if offset >= f.Limit(committed) {
			break
		}
		decoded, next := v.decode(f, offset, committed)
		require.Greater(v.t, next, offset)
		records, offset = append(records, decoded...), next
	}
	return without(records, func(r record) bool { return r.Offset >= until })
}

func (w *world) decode(f archive.Fetched, offset int64, committed bool) (records []record, next int64) {
	response := kmsg.FetchResponseTopicPartition{RecordBatches: f.Batches, AbortedTransactions: wire.AbortedTransactions(f.Aborted)}
	options := kgo.ProcessFetchPartitionOpts{Offset: offset, KeepControlRecords: !committed}
	if committed {
		options.IsolationLevel = kgo.ReadCommitted()
	}
	decoded, next := kgo.ProcessFetchPartition(options, &response, kgo.DefaultDecompressor(), nil)
	require.NoError(w.t, decoded.Err)
	for _, r := range decoded.Records {
		got := record{Offset: r.Offset, Time: max(r.Timestamp.UnixMilli(), -1), Producer: r.ProducerID, Epoch: r.LeaderEpoch}
		if !r.Attrs.IsControl() {
			got.Key, got.Value, got.Headers = string(r.Key), string(bytes.TrimRight(r.Value, "\x00")), fmt.Sprintf("%q", r.Headers)
			written := w.written[got.Value]
			if written.LeaderEpoch < 0 { // once an erasure has given it format 2, it is adopted with epoch 0
				got.Epoch = manifest.NoEpoch
			}
			require.Equal(w.t, fmt.Sprintf("%d %q %q", written.Offset, written.Key, written.Headers),
				fmt.Sprintf("%d %q %q", r.Offset, r.Key, r.Headers))
		}
		records = append(records, got)
	}
	return records, next
}

func (v *view) scan(r *archive.Reader, scan archive.Scan) (records []record) {
	for b, err := range r.Batches(v.ctx, scan) {
		require.NoError(v.t, err)
		decoded, _ := v.decode(archive.Fetched{Batches: b.Bytes}, b.Wanted.First, false)
		records = append(records, without(decoded, func(r record) bool { return r.Offset >= b.Wanted.End })...)
	}
	return records
}

func (a answers) times() (times []int64) {
	for offset := a.Bounds.Start - 6; offset < a.Bounds.End+6; offset += 3 {
		times = append(times, st.BaseTime+1000*offset)
	}
	return times
}

// checkTimes holds lookups against the records that a client gets.
func (v *view) checkTimes(r *archive.Reader, a answers) {
	firstAt := func(timestamp int64, committed bool) archive.Found {
		i := slices.IndexFunc(a.All, func(r record) bool { return r.Time >= timestamp })
		if i < 0 || a.All[i].Offset >= a.Bounds.Limit(committed) {
			return archive.Found{Offset: segment.None, Timestamp: segment.None}
		}
		return archive.Found{Offset: a.All[i].Offset, Timestamp: a.All[i].Time}
	}
	for _, timestamp := range a.times() {
		committed := v.chance(2)
		found, err := r.OffsetAt(v.ctx, v.partition.Partition, timestamp, committed)
		require.NoError(v.t, err)
		require.Equal(v.t, firstAt(timestamp, committed), found, "at %d", timestamp)
	}
	var largest int64
	for _, r := range a.All {
		largest = max(largest, r.Time)
	}
	found, err := r.MaxTimestamp(v.ctx, v.partition.Partition, false)
	require.NoError(v.t, err)
	require.Equal(v.t, firstAt(largest, false), found)
}

func (v *view) timesInGaps(a answers) (times []int64) {
	if len(a.Gaps) == 0 {
		return nil
	}
	r := v.newReader(false)
	for _, timestamp := range a.times() {
		if _, err := r.OffsetAt(v.ctx, v.partition.Partition, timestamp, false); errors.Is(err, archive.ErrGap) {
			times = append(times, timestamp)
		} else {
			require.NoError(v.t, err)
		}
	}
	return times
}

func (v *view) askEpochs(r *archive.Reader, a *answers) {
	p := v.partition.Partition
	for _, record := range without(a.All, func(r record) bool { return r.Epoch < 0 }) {
		epoch, err := r.EpochAt(v.ctx, p, record.Offset)
		require.NoError(v.t, err)
		require.Equal(v.t, record.Epoch, epoch, "at offset %d", record.Offset)
	}
	for epoch := range v.epoch + 2 {
		end, err := r.EpochEnd(v.ctx, p, epoch)
		require.NoError(v.t, err)
		if end.Offset > v.firstRecord { // a repack may drop the epochs that the floor hides
			a.EpochEnds = append(a.EpochEnds, end)
		}
	}
	lineage, err := r.Lineage(v.ctx, p)
	require.NoError(v.t, err)
	a.Lineage = [2]int32{lineage.LeaderEpoch, lineage.EndEpoch}
}

// missingDeletions returns the offsets at which the log may lack one.
func (l *log) missingDeletions() (offsets []int64) {
	topic, m := l.topic(), l.manifest()
	ranges, err := archive.MissingDeletions(l.ctx, &topic, l.partition, m)
	require.NoError(l.t, err)
	history, err := archive.ReadHistory(l.ctx, l.partition, m)
	require.NoError(l.t, err)
	for _, r := range ranges {
		for offset := max(r.First, history.Start); offset < r.End; offset++ {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}
