package pinterest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// TopicID stands for the id of a topic that is imported without brokers. It is not the zero id,
// which the live topics of an old cluster have. Kafka cannot give it: no 16 bytes are spelled so.
const TopicID = "pinterest-import-no-id"

// Log is what can be imported of a partition. With the topic's delete.retention.ms, it is an [ingest.Source].
type Log struct {
	// Bound is where its committed records end.
	Bound int64
	// Notes say what was left out for good reason, or taken on little evidence.
	Notes []string
	// Err says what else was left out.
	Err error

	segments  ingest.Segments
	compacted bool
}

// Segments implements [ingest.Source]. Offsets between two of them are not in the bucket.
func (l *Log) Segments() ingest.Segments { return l.segments }

// Relist implements [ingest.Source]. No cleaner works in a bucket, so the log is as it was.
func (l *Log) Relist(from int64) (ingest.Segments, func(), error) {
	return l.segments[sort.Search(len(l.segments), func(i int) bool { return l.segments[i].End > from }):], func() {}, nil
}

// Compacted implements [ingest.Source].
func (l *Log) Compacted(context.Context) (bool, error) { return l.compacted, nil }

// Import is the work on one partition. It is for one goroutine.
type Import struct {
	bucket    *Bucket
	partition Partition
	choice    Choice
	// listed has the base offset of every segment that a listing has shown, in order. It lasts for the whole backfill.
	listed []int64
}

// Import returns the work on one of the bucket's partitions.
func (b *Bucket) Import(p Partition, choice Choice) *Import {
	return &Import{bucket: b, partition: p, choice: choice}
}

// list returns the segments by base offset. Neither offset.wm nor _metadata can be relied on to name them.
func (i *Import) list(ctx context.Context) (files []file, _ error) {
	indexes := map[string]store.Object{}
	for _, folder := range i.partition.Folders {
		for object, err := range i.bucket.reader.ListFolder(ctx, folder) {
			switch base, suffix := parseSegment(object.Key); {
			case err != nil:
				return nil, err
			case suffix == layout.IndexSuffix:
				indexes[strings.TrimSuffix(object.Key, suffix)] = object
			case suffix == layout.LogSuffix && object.Size > 0 && !i.choice.skips(i.partition, base):
				files = append(files, file{ctx: ctx, reader: i.bucket.reader, log: object, base: base, size: object.Size})
				i.listed = append(i.listed, base)
			}
		}
	}
	slices.Sort(i.listed)
	i.listed = slices.Compact(i.listed)
	for n := range files {
		f := &files[n]
		f.index, f.positions = indexes[strings.TrimSuffix(f.log.Key, layout.LogSuffix)], new(segment.Positions)
	}
	slices.SortFunc(files, func(a, b file) int { return cmp.Or(cmp.Compare(a.base, b.base), cmp.Compare(a.log.Key, b.log.Key)) })
	return files, nil
}

// Outline returns the log as a listing alone shows it. It serves only to estimate sizes.
func (i *Import) Outline(ctx context.Context) (*Log, error) {
	files, err := i.list(ctx)
	files = slices.CompactFunc(files, func(a, b file) bool { return a.base == b.base })
	log := &Log{}
	for n := range files {
		f := &files[n]
		offsets := manifest.Range{First: f.base, End: f.base + 1}
		if n+1 < len(files) {
			offsets.End = files[n+1].base
		}
		log.segments = append(log.segments, ingest.Segment{Range: offsets, File: f, Size: f.size, Rolled: true})
		log.Bound = offsets.End
	}
	return log, err
}

// examination is one look at a partition's segments.
type examination struct {
	*Import
	log              Log
	live             *Live // nil without brokers
	archive, brokers reference
	// pieces are by offset, and each has a batch.
	pieces []*piece
}

// Examine lists the partition, and returns the one history that may go into its archive. archived is nil if
// there is no archive, and askLeader returns nil if there are no brokers. The error is [manifest.ErrStale] if
// the bucket or the archive has changed meanwhile. The log can be read for as long as ctx lasts.
func (i *Import) Examine(ctx context.Context, archived *manifest.Partition, askLeader func() (*Live, error)) (*Log, error) {
	files, err := i.list(ctx)
	e := &examination{Import: i}
	if err == nil { // after the listing, so that the high watermark is no older than any segment
		e.live, err = askLeader()
	}
	if err == nil {
		e.archive, err = archiveReference(ctx, archived)
	}
	if err == nil {
		e.brokers, err = liveReference(e.live)
	}
	if err == nil {
		err = e.run(ctx, files)
	}
	return &e.log, err
}

func (e *examination) run(ctx context.Context, files []file) error {
	examined := make([]*file, len(files))
	err := e.inParallel(ctx, len(files), func(n int) (err error) {
		examined[n], err = files[n].examine(math.MaxInt64)
		return err
	})
	if err != nil {
		return err
	}
	for _, f := range examined {
		if f.size > 0 {
			e.pieces = append(e.pieces, &piece{span: f.span(), file: f})
		}
	}
	slices.SortFunc(e.pieces, byOffset)
	if err := e.compareAll(ctx); err != nil {
		return err
	}
	chosen, err := e.chooseHistory()
	if err == nil && chosen != nil {
		e.log.segments, e.log.Bound = tile(chosen.pieces), chosen.end()
		err = e.closeCompactedHoles()
	}
	if e.live != nil && e.log.Bound > e.live.End {
		e.note("left out offsets %s, which are past the high watermark", offsets.Format(manifest.Range{First: e.live.End, End: e.log.Bound}))
		e.log.Bound = e.live.End
	}
	e.reportLosses(examined)
	return err
}

// inParallel shares the bucket's limit with the other partitions.
func (e *examination) inParallel(ctx context.Context, count int, do func(n int) error) error {
	group, waiting := errgroup.WithContext(ctx)
	for n := range count {
		if e.bucket.examining.Acquire(waiting, 1) != nil {
			break
		}
		group.Go(func() error {
			defer e.bucket.examining.Release(1)
			return panics.Recover(func() error { return do(n) })
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func (e *examination) chooseHistory() (*history, error) {
	histories, err := sortIntoHistories(e.pieces, e.choice.IgnoreTimestamps)
	if err != nil || len(histories) == 0 {
		return nil, err
	}
	for _, h := range histories {
		if err := e.judgeByOrder(h); err != nil {
			return nil, err
		}
	}
	chosen := e.choice.choose(histories)
	if chosen == nil || len(histories) > 1 && e.choice.History == 0 {
		e.log.Err = explain(e.partition, histories, chosen)
	} else if len(histories) > 1 {
		e.note("took history %d of %d: %s", number(histories, chosen), len(histories), chosen)
	}
	if chosen != nil && e.live != nil {
		e.noteUnconfirmed(chosen)
	}
	return chosen, nil
}

// noteUnconfirmed names the offsets that join a live topic's archive with no proof that they are its committed records.
func (e *examination) noteUnconfirmed(h *history) {
	var named []string
	for _, r := range offsets.Within(h.unconfirmed(), manifest.Range{First: e.archive.removedBelow, End: e.live.End}) {
		named = append(named, offsets.Format(r))
	}
	if more := len(named) - maxListed; more > 0 {
		named = append(named[:maxListed], fmt.Sprintf("and %d more ranges", more))
	}
	if len(named) > 0 {
		e.note("only leader epochs and timestamps show that offsets %s are committed records of this topic: "+
			"they lead to no record that the archive or the live log has too", strings.Join(named, ", "))
	}
}

func (e *examination) note(format string, args ...any) {
	e.log.Notes = append(e.log.Notes, fmt.Sprintf(format, args...))
}

// tile gives each offset to one segment. As in Kafka, that is the last one that starts at or before it.
func tile(pieces []*piece) (tiled ingest.Segments) {
	for _, p := range pieces {
		taken := p.Range
		if n := len(tiled); n > 0 { // What compaction has removed from its start may be in another.
			taken.First = max(p.First, min(p.file.first.First, tiled[n-1].End))
		}
		at := sort.Search(len(tiled), func(i int) bool { return tiled[i].End > taken.First })
		var heads, tails ingest.Segments
		for _, s := range tiled[at:] {
			head, tail := s, s
			if head.End = min(s.End, taken.First); head.Len() > 0 {
				heads = append(heads, head)
			}
			if tail.First = max(s.First, taken.End); tail.Len() > 0 {
				tails = append(tails, tail)
			}
		}
		own := ingest.Segment{Range: taken, File: p.file, Size: p.file.size, Rolled: true}
		tiled = append(append(append(tiled[:at], heads...), own), tails...)
	}
	return tiled
}

// closeCompactedHoles extends a segment over the hole after it, if the live log shows that compaction has
// left nothing there. Any other hole may be a segment that was never uploaded, and so stays a gap.
func (e *examination) closeCompactedHoles() error {
	if e.live == nil || !e.live.Compacted {
		return nil
	}
	e.log.compacted = true
	for n := range len(e.log.segments) - 1 {
		s := &e.log.segments[n]
		hole := manifest.Range{First: s.End, End: e.log.segments[n+1].First}
		if hole.Len() == 0 || e.live.Intersect(hole) != hole {
			continue
		}
		next, err := headers(e.live.headers).at(hole.First)
		if err != nil {
			return err
		}
		if next.First >= hole.End {
			s.End = hole.End
		}
	}
	return nil
}

// reportLosses names the segments that are damaged or have vanished, unless their offsets are elsewhere.
func (e *examination) reportLosses(files []*file) {
	lost := func(offset int64) bool {
		s, found := e.log.segments.At(offset)
		return (!found || s.End <= offset) && e.archive.lacks(offset)
	}
	present := map[int64]bool{}
	for _, f := range files {
		present[f.base] = true
		if f.damage != nil && lost(f.offsets().End) {
			e.log.Err = errors.Join(e.log.Err, fmt.Errorf("left out the rest of %s: %w", f.log.Key, f.damage))
		}
	}
	bases := slices.DeleteFunc(slices.Clone(e.listed), func(base int64) bool { return present[base] || !lost(base) })
	if len(bases) > 0 {
		e.log.Err = errors.Join(e.log.Err, fmt.Errorf("segments were deleted from the bucket before they were copied "+
			"(%d, from %020d.log on); turn off the uploader's garbage collection and the bucket's lifecycle rules", len(bases), bases[0]))
	}
}
