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
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/watcher"
)

// maxReplans bounds how often in a row a backfill plans again without getting further.
const maxReplans = 10

// replicaBackfill is a backfill's work on one replica.
type replicaBackfill struct {
	backfill *backfill
	replica  *logdir.Replica
	segments *watcher.Log
	log      zerolog.Logger
	result   Backfilled
	// reported has the damage that is in the result.
	reported map[string]bool
	refusals []ingest.Refusal

	// These are as of the last listing.
	listed ingest.Segments
	// bound is where the copy stops, and logStart the lowest offset at which it may make the archive start.
	bound, logStart int64
}

func (b *backfill) newReplicaBackfill(r *logdir.Replica) *replicaBackfill {
	return &replicaBackfill{
		backfill: b, replica: r, segments: b.holder.Log(r.StatedID), log: b.options.Log.With().Stringer("partition", r.ID).Logger(),
		result: Backfilled{Partition: r.ID, Path: r.Disk.Path}, reported: map[string]bool{},
	}
}

// list reads the high watermark, and then the directory.
func (r *replicaBackfill) list(ctx context.Context, warnings zerolog.Logger) (err error) {
	o := &r.backfill.options
	r.result.Committed, err = r.replica.HighWatermark(ctx)
	noWatermark := errors.Is(err, logdir.ErrNoWatermark)
	if err != nil && !o.IncludeUncommitted && !noWatermark {
		return err
	}
	r.bound = r.result.Committed
	if o.IncludeUncommitted {
		r.bound = math.MaxInt64
	}
	if err := r.segments.Refresh(r.replica.Disk, 0); err != nil {
		return err
	}
	r.listed, err = logdir.History(r.segments.Segments(), warnings)
	switch {
	case err != nil:
	case noWatermark && r.listed.HasBatchesFrom(r.bound):
		err = logdir.ErrNoWatermark
	case o.IncludeDeleted:
		r.logStart = r.listed.Start()
	default:
		r.logStart, err = r.replica.LogStart(r.listed)
	}
	return err
}

// noteLeftOut puts into the result what lies before the offsets that may be copied.
func (r *replicaBackfill) noteLeftOut(m *manifest.Manifest) {
	within := func(first, end int64) manifest.Range {
		if had := (manifest.Range{First: max(first, r.listed.Start()), End: min(end, r.bound)}); had.Len() > 0 {
			return had
		}
		return manifest.Range{}
	}
	r.result.BelowFloor = within(0, m.RemovedBelow())
	r.result.BelowLogStart = within(max(m.RemovedBelow(), m.Adopted.Offset), min(max(r.logStart, m.Floor), m.Start()))
}

// noteUncommitted comes after the copy, which leaves it little to read.
func (r *replicaBackfill) noteUncommitted(m *manifest.Manifest) {
	r.result.Uncommitted = r.listed.HasBatchesFrom(max(r.bound, m.End))
}

// estimate counts what is to be copied, and writes nothing. Only a dry run is exact.
func (r *replicaBackfill) estimate(ctx context.Context) error {
	dryRun, warnings := r.backfill.options.DryRun, zerolog.Nop() // the copy gives them
	if dryRun {
		warnings = r.backfill.options.Log
	}
	if err := r.list(ctx, warnings); err != nil {
		return err
	}
	m, ranges, err := r.preview(ctx, dryRun)
	for replans := 0; errors.Is(err, manifest.ErrStale) && replans < maxReplans; replans++ {
		m, ranges, err = r.preview(ctx, dryRun)
	}
	if err != nil {
		return err
	}
	r.noteLeftOut(m)
	if r.backfill.options.IncludeDeleted && r.result.BelowLogStart.Len() > 0 {
		// These can be copied once the floor no longer hides them.
		end, err := r.listed.BatchStart(m.Floor)
		if err != nil {
			return err
		}
		ranges = append(ranges, r.listed.Cover(end, manifest.Range{First: m.RemovedBelow(), End: min(end, r.bound)})...)
		r.result.BelowLogStart = manifest.Range{}
	}
	for _, planned := range ranges {
		var size int64
		if dryRun {
			size = planned.Size()
		} else {
			size, _ = planned.Estimate()
		}
		if size > 0 {
			r.result.Entries, r.result.Bytes = r.result.Entries+1, r.result.Bytes+size
		}
	}
	if dryRun {
		r.noteUncommitted(m)
	}
	return nil
}

// preview plans against the manifest that is stored, or that the copy would create.
// If thorough, it also makes the checks with which the copy can refuse.
func (r *replicaBackfill) preview(ctx context.Context, thorough bool) (*manifest.Manifest, []ingest.SegmentRange, error) {
	archive, id := r.backfill.archive, r.replica.ID
	if archive == nil {
		return &manifest.Manifest{End: r.logStart}, r.listed.Cover(0, manifest.Range{First: r.logStart, End: r.bound}), nil
	}
	var topic manifest.Topic
	var err error
	if thorough {
		if topic, err = r.checkTopic(ctx); err != nil {
			return nil, nil, err
		}
	}
	archived := archive.Partition(id)
	m, err := archived.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		m, err = &manifest.Manifest{End: r.logStart, Sealed: topic.Sealed}, nil
		if link := topic.Adopted(id.Index); link != (manifest.Adopted{}) {
			m.End, m.Adopted = link.Offset, link
		}
		if thorough {
			err = archived.CheckAbsence(ctx)
		}
		if thorough && err == nil && archive.Format() >= manifest.Format2 {
			m.ErasedBelow, err = ingest.ErasedBelow(ctx, archived, r.listed)
		}
	}
	switch {
	case err != nil:
		return nil, nil, err
	case m.Tombstone:
		return nil, nil, manifest.ErrTombstone
	}
	job := ingest.Job{Source: r.replica.Source(r.listed, backfillTopic{}), LogStart: r.logStart, Erasures: r.erasures()}
	p := ingest.Preview(job, archived, m)
	if thorough {
		if err := cmp.Or(p.CheckJoint(), p.CheckLineage(ctx, r.bound)); err != nil {
			return nil, nil, err
		}
	}
	plan, err := p.Plan(ctx, manifest.Range{End: r.bound})
	if err == nil && m.Sealed {
		return m, nil, refusedBySeal(plan.Ranges)
	}
	if err == nil && thorough {
		plan.Ranges, r.refusals, err = p.SplitRefused(ctx, plan)
	}
	return m, plan.Ranges, err
}

func (r *replicaBackfill) erasures() *erasure.Loader {
	return &erasure.Loader{Keyring: r.backfill.options.Keyring}
}

// refused names the offsets that the last plan has left out because they may have erased records. It is nil if there are none.
func (r *replicaBackfill) refused() error {
	if len(r.refusals) == 0 {
		return nil
	}
	var spans []string
	for _, refusal := range r.refusals {
		spans = append(spans, fmt.Sprintf("[%d, %d)", refusal.First, refusal.End))
	}
	cause, remedy := r.refusals[0].Err, ""
	if errors.Is(cause, keys.ErrNoKey) && !strings.Contains(cause.Error(), "--identity-file") { // it has other keys, or KMS
		remedy = "; give a recipient's key with --identity-file"
	}
	return fmt.Errorf("left out offsets %s: %w%s", strings.Join(spans, ", "), cause, remedy)
}

// checkTopic returns the topic's record, or the zero one if the copy may create that.
func (r *replicaBackfill) checkTopic(ctx context.Context) (manifest.Topic, error) {
	archive, id := r.backfill.archive, r.replica.ID
	topic, err := archive.Topic(ctx, id.Topic, id.TopicID)
	switch {
	case errors.Is(err, store.ErrNotFound):
		created := manifest.Topic{Name: id.Topic, ID: id.TopicID, Partitions: id.Index + 1}
		return topic, cmp.Or(archive.CheckNotRestoring(ctx, id.Topic), archive.CheckTopicAbsence(ctx, created))
	case err != nil || topic.Sealed:
		return topic, err
	}
	return topic, ingest.CheckEncoding(ctx, archive, id, r.backfill.encoding(id.Topic))
}

// refusedBySeal names the offsets of those ranges that have records. It is nil if none has.
func refusedBySeal(ranges []ingest.SegmentRange) error {
	refused := manifest.Range{First: math.MaxInt64}
	for _, r := range ranges {
		if r.Size() == 0 {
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

// copy copies the replica. It plans again when another writer, or the broker, has moved on.
func (r *replicaBackfill) copy(ctx context.Context) error {
	firstLogStart := int64(math.MaxInt64)
	for replans := 0; ; replans++ {
		before := r.result.Entries
		err := r.list(ctx, r.backfill.options.Log)
		if err == nil {
			// What Kafka deletes from now on is held, and still copied.
			firstLogStart = min(firstLogStart, r.logStart)
			r.logStart = max(firstLogStart, r.listed.Start())
			err = r.copyListed(ctx)
		}
		if errors.Is(err, manifest.ErrSealed) {
			_, _, err = r.preview(ctx, true) // it says what was left, if anything was
			return err
		}
		if r.result.Entries > before {
			replans = 0
		}
		if !errors.Is(err, manifest.ErrStale) && !errors.Is(err, watcher.ErrGone) || replans == maxReplans {
			return err
		}
		r.segments.Doubt(0) // it may be a follower
	}
}

func (r *replicaBackfill) copyListed(ctx context.Context) error {
	if r.replica.StatedID == "" && !r.listed.HasBatchesFrom(0) && r.result.Committed == 0 && r.replica.Dir.ClusterID != "" {
		return nil // it may be so new that its id is still to be written
	}
	p, err := r.openPartition(ctx)
	if err == nil {
		err = p.CheckJoint()
	}
	if err != nil {
		return err
	}
	if err := p.CheckLineage(ctx, r.bound); err != nil {
		return err
	}
	if err := p.HideBelowLogStart(ctx, r.bound); err != nil {
		return err
	}
	r.noteLeftOut(p.Manifest())
	plan, err := p.Plan(ctx, manifest.Range{End: r.bound})
	if err != nil {
		return err
	}
	_, err = p.Upload(ctx, plan)
	r.refusals = p.Refusals()
	r.noteUncommitted(p.Manifest())
	if err != nil {
		return err
	}
	if !r.backfill.options.IncludeDeleted || r.result.BelowLogStart.Len() == 0 {
		return nil
	}
	// Only now is the batch that the floor lies in sure to be archived.
	if lowered, err := p.RevealBelowLogStart(ctx); !lowered {
		return err
	}
	return r.copyListed(ctx)
}

func (r *replicaBackfill) openPartition(ctx context.Context) (*ingest.Partition, error) {
	b := r.backfill
	topic, err := b.topics[topicOf(r.replica.ID)]()
	if err != nil {
		return nil, err
	}
	epoch, err := r.replica.HighestEpoch(r.listed)
	if err != nil {
		return nil, err
	}
	fence := r.replica.Fence(epoch)
	if b.options.IncludeUncommitted {
		fence = ingest.NoFence(epoch)
	}
	return b.engine.Open(ctx, ingest.Job{
		ID: r.replica.ID, Source: r.replica.Source(r.listed, topic), Fence: fence, Supervisor: r, Log: r.log,
		Start: r.logStart, LogStart: r.logStart, CopyingSince: b.engine.Started, Encoding: b.encoding(r.replica.ID.Topic),
		Erasures: r.erasures(),
	})
}

// Yield implements [ingest.Supervisor].
func (*replicaBackfill) Yield(ingest.SegmentRange) bool { return false }

// OnProgress implements [ingest.Supervisor].
func (r *replicaBackfill) OnProgress(bytes int64) { r.backfill.advance(bytes) }

// OnCommit implements [ingest.Supervisor].
func (r *replicaBackfill) OnCommit(c ingest.Commit) {
	sum := &r.result
	sum.Entries, sum.Bytes, sum.Records = sum.Entries+c.Entries, sum.Bytes+c.Bytes, sum.Records+c.Records
	sum.Saved, sum.Gaps = sum.Saved+c.Bytes-c.StoredBytes, append(sum.Gaps, c.Gaps...)
	sum.Erased += c.Erased
}

// OnDamage goes on, and has the result name the damage.
func (r *replicaBackfill) OnDamage(d ingest.Damage) error {
	switch {
	case !d.Segment.Rolled && d.Offset >= r.result.Committed:
		cause := fmt.Sprintf("%s: %v", d.Segment.File.Path(), ingest.AsDamage(d.Err)) // without the remedy
		r.log.Info().Str("cause", cause).Msg("the log ends here, past its high watermark")
	case !r.reported[d.Err.Error()]:
		r.reported[d.Err.Error()] = true
		r.result.Err = errors.Join(r.result.Err, d.Err)
	}
	return nil
}
