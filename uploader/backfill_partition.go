package uploader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// maxReplans bounds how often in a row a backfill plans again without getting further.
const maxReplans = 10

// partitionBackfill is a backfill's work on one [sourceLog], whatever its source.
// The log sets listed, and then calls planListed and count, or copyListed.
type partitionBackfill struct {
	backfill *backfill
	id       layout.Partition
	log      zerolog.Logger
	listed   logListing
	result   Backfilled
	// reported has the damage that is in the result.
	reported map[string]bool
	refusals []ingest.Refusal
}

// logListing is a log as it was last listed.
type logListing struct {
	source ingest.Source
	// bound is where the copy stops, and logStart the lowest offset at which it may make the archive start.
	bound, logStart int64
}

func (b *backfill) newPartitionBackfill(id layout.Partition, path string) *partitionBackfill {
	return &partitionBackfill{
		backfill: b, id: id, log: b.options.Log.With().Stringer("partition", id).Logger(),
		result: Backfilled{Partition: id, Path: path}, reported: map[string]bool{},
	}
}

// recordTopic has the topic in the catalog, and returns what is known of its configs. It is only for a copy.
func (p *partitionBackfill) recordTopic() (backfillTopic, error) {
	return p.backfill.topics[topicOf(p.id)]()
}

// noteLeftOut puts into the result what lies before the offsets that may be copied.
func (p *partitionBackfill) noteLeftOut(m *manifest.Manifest) {
	within := func(first, end int64) manifest.Range {
		had := manifest.Range{First: max(first, p.listed.source.Segments().Start()), End: min(end, p.listed.bound)}
		if had.Len() > 0 {
			return had
		}
		return manifest.Range{}
	}
	p.result.BelowFloor = within(0, m.RemovedBelow())
	p.result.BelowLogStart = within(max(m.RemovedBelow(), m.Adopted.Offset), min(max(p.listed.logStart, m.Floor), m.Start()))
}

// planListed returns what a copy of the listed log would upload. It writes nothing.
// In a dry run it also makes the checks with which the copy can refuse.
func (p *partitionBackfill) planListed(ctx context.Context) (*manifest.Manifest, []ingest.SegmentRange, error) {
	m, ranges, err := p.preview(ctx, p.backfill.options.DryRun)
	for replans := 0; errors.Is(err, manifest.ErrStale) && replans < maxReplans; replans++ {
		m, ranges, err = p.preview(ctx, p.backfill.options.DryRun)
	}
	if err == nil {
		p.noteLeftOut(m)
	}
	return m, ranges, err
}

// count puts the size of planned ranges into the result. Only a dry run is exact.
func (p *partitionBackfill) count(ranges []ingest.SegmentRange) {
	for _, planned := range ranges {
		var size int64
		if p.backfill.options.DryRun {
			size = planned.Size()
		} else {
			size, _ = planned.Estimate()
		}
		if size > 0 {
			p.result.Entries, p.result.Bytes = p.result.Entries+1, p.result.Bytes+size
		}
	}
}

// preview plans against the manifest that is stored, or that the copy would create.
// If thorough, it also makes the checks with which the copy can refuse.
func (p *partitionBackfill) preview(ctx context.Context, thorough bool) (*manifest.Manifest, []ingest.SegmentRange, error) {
	archive, id := p.backfill.archive, p.id
	if archive == nil {
		all := manifest.Range{First: p.listed.logStart, End: p.listed.bound}
		return &manifest.Manifest{End: all.First}, p.listed.source.Segments().Cover(0, all), nil
	}
	var topic manifest.Topic
	var err error
	if thorough {
		if topic, err = p.checkTopic(ctx); err != nil {
			return nil, nil, err
		}
	}
	archived := archive.Partition(id)
	m, err := archived.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		m, err = &manifest.Manifest{End: p.listed.logStart, Sealed: topic.Sealed}, nil
		if link := topic.Adopted(id.Index); link != (manifest.Adopted{}) {
			m.End, m.Adopted = link.Offset, link
		}
		if thorough {
			err = archived.CheckAbsence(ctx)
		}
		if thorough && err == nil && archive.Format() >= manifest.Format2 {
			m.ErasedBelow, err = ingest.ErasedBelow(ctx, archived, p.listed.source.Segments())
		}
	}
	switch {
	case err != nil:
		return nil, nil, err
	case m.Tombstone:
		return nil, nil, manifest.ErrTombstone
	}
	job := ingest.Job{Source: p.listed.source, LogStart: p.listed.logStart, Erasures: p.erasures()}
	partition := ingest.Preview(job, archived, m)
	if thorough {
		if err := cmp.Or(partition.CheckJoint(), partition.CheckLineage(ctx, p.listed.bound)); err != nil {
			return nil, nil, err
		}
	}
	plan, err := partition.Plan(ctx, manifest.Range{End: p.listed.bound})
	if err == nil && m.Sealed {
		return m, nil, refusedBySeal(plan.Ranges)
	}
	if err == nil && thorough {
		plan.Ranges, p.refusals, err = partition.SplitRefused(ctx, plan)
	}
	return m, plan.Ranges, err
}

func (p *partitionBackfill) erasures() *erasure.Loader {
	return &erasure.Loader{Keyring: p.backfill.options.Keyring}
}

// refused names the offsets that the last plan has left out because they may have erased records. It is nil if there are none.
func (p *partitionBackfill) refused() error {
	if len(p.refusals) == 0 {
		return nil
	}
	var spans []string
	for _, refusal := range p.refusals {
		spans = append(spans, fmt.Sprintf("[%d, %d)", refusal.First, refusal.End))
	}
	cause, remedy := p.refusals[0].Err, ""
	if errors.Is(cause, keys.ErrNoKey) && !strings.Contains(cause.Error(), "--identity-file") { // it has other keys, or KMS
		remedy = "; give a recipient's key with --identity-file"
	}
	return fmt.Errorf("left out offsets %s: %w%s", strings.Join(spans, ", "), cause, remedy)
}

// checkTopic returns the topic's record, or the zero one if the copy may create that.
func (p *partitionBackfill) checkTopic(ctx context.Context) (manifest.Topic, error) {
	archive, id := p.backfill.archive, p.id
	topic, err := archive.Topic(ctx, id.Topic, id.TopicID)
	switch {
	case errors.Is(err, store.ErrNotFound):
		created := manifest.Topic{Name: id.Topic, ID: id.TopicID, Partitions: id.Index + 1}
		return topic, cmp.Or(archive.CheckNotRestoring(ctx, id.Topic), archive.CheckTopicAbsence(ctx, created))
	case err != nil || topic.Sealed:
		return topic, err
	}
	return topic, ingest.CheckEncoding(ctx, archive, id, p.backfill.encoding(id.Topic))
}

// refusedBySeal names the offsets of those ranges that have records. It is nil if none has.
func refusedBySeal(ranges []ingest.SegmentRange) error {
	refused := manifest.Range{First: math.MaxInt64}
	for _, r := range ranges {
		if r.IsEmpty() {
			continue
		}
		if last, err := r.Segment.Find(r.End - 1); err == nil {
			r.End = min(r.End, last.End) // with IncludeUncommitted it has no end
		}
		refused = manifest.Range{First: min(refused.First, r.First), End: max(refused.End, r.End)}
	}
	if refused.Len() == 0 {
		return nil
	}
	return fmt.Errorf("%w, so what it lacks of offsets [%d, %d) cannot be copied; to keep that, give a new --cluster",
		manifest.ErrSealed, refused.First, refused.End)
}

// replan calls attempt, which lists the log and copies it, again for as long as that
// fails with [manifest.ErrStale] and gets further: another writer, or the log, has moved on.
func (p *partitionBackfill) replan(ctx context.Context, attempt func() error) error {
	for replans := 0; ; replans++ {
		before := p.result.Entries
		err := attempt()
		if errors.Is(err, manifest.ErrSealed) {
			_, _, err = p.preview(ctx, true) // it says what was left, if anything was
			return err
		}
		if p.result.Entries > before {
			replans = 0
		}
		if !errors.Is(err, manifest.ErrStale) || replans == maxReplans {
			return err
		}
	}
}

// open opens the partition's archive for the listed log, and checks that the two are of one history.
func (p *partitionBackfill) open(ctx context.Context, fence ingest.Fence) (*ingest.Partition, error) {
	if _, err := p.recordTopic(); err != nil {
		return nil, err
	}
	b := p.backfill
	partition, err := b.engine.Open(ctx, ingest.Job{
		ID: p.id, Source: p.listed.source, Fence: fence, Supervisor: p, Log: p.log,
		Start: p.listed.logStart, LogStart: p.listed.logStart, CopyingSince: b.engine.Started,
		Encoding: b.encoding(p.id.Topic), Erasures: p.erasures(),
	})
	if err == nil {
		err = partition.CheckJoint()
	}
	if err == nil {
		err = partition.CheckLineage(ctx, p.listed.bound)
	}
	if err == nil {
		err = partition.HideBelowLogStart(ctx, p.listed.bound)
	}
	if err != nil {
		return nil, err
	}
	p.noteLeftOut(partition.Manifest())
	return partition, nil
}

// copyListed copies what the archive lacks of the listed log. It returns the partition if that passed its checks.
func (p *partitionBackfill) copyListed(ctx context.Context, fence ingest.Fence) (*ingest.Partition, error) {
	partition, err := p.open(ctx, fence)
	if err != nil {
		return nil, err
	}
	plan, err := partition.Plan(ctx, manifest.Range{End: p.listed.bound})
	if err != nil {
		return partition, err
	}
	_, err = partition.Upload(ctx, plan)
	p.refusals = partition.Refusals()
	return partition, err
}

// Yield implements [ingest.Supervisor].
func (*partitionBackfill) Yield(ingest.SegmentRange) bool { return false }

// OnProgress implements [ingest.Supervisor].
func (p *partitionBackfill) OnProgress(bytes int64) { p.backfill.advance(bytes) }

// OnCommit implements [ingest.Supervisor].
func (p *partitionBackfill) OnCommit(c ingest.Commit) {
	sum := &p.result
	sum.Entries, sum.Bytes, sum.Records = sum.Entries+c.Entries, sum.Bytes+c.Bytes, sum.Records+c.Records
	sum.Saved, sum.Gaps = sum.Saved+c.Bytes-c.StoredBytes, append(sum.Gaps, c.Gaps...)
	sum.Erased += c.Erased
}

// OnDamage goes on, and has the result name the damage.
func (p *partitionBackfill) OnDamage(d ingest.Damage) error {
	switch {
	case !d.Segment.Rolled && d.Offset >= p.result.Committed:
		cause := fmt.Sprintf("%s: %v", d.Segment.File.Path(), ingest.AsDamage(d.Err)) // without the remedy
		p.log.Info().Str("cause", cause).Msg("the log ends here, past its high watermark")
	case !p.reported[d.Err.Error()]:
		p.reported[d.Err.Error()] = true
		p.result.Err = errors.Join(p.result.Err, d.Err)
	}
	return nil
}
