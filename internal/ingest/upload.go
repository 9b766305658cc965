package ingest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/panics"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// pendingBytes bounds what one partition has begun and not committed, all of
	// which a failure wastes. It lets one large segment be read at a time, since
	// several that shared the quota would all finish late.
	pendingBytes = 384 << 20
	// An upload weighs its size, within these bounds.
	minWeight, maxWeight = pendingBytes / 64, 256 << 20
	// readWeight is the most that it weighs once it has been read, so that the next
	// begins while its last requests are answered.
	readWeight = pendingBytes - maxWeight
	// commitWait is how long a finished upload waits for the next ones to share its
	// commit. The last of a plan does not wait.
	commitWait = 200 * time.Millisecond
	// recheckInterval is how long a job goes on beginning uploads in the clear before it reads the topic's record again.
	recheckInterval = time.Minute
)

// Outcome is how far the upload of a plan got.
type Outcome struct {
	// Done is the offset below which nothing is left to do.
	Done int64
	// Finished means that every range was dealt with.
	Finished bool
}

// Upload uploads several of a plan's ranges at once, and commits them in order. Nothing
// after a range that fails is committed, so the archive's end never passes a failure.
func (p *Partition) Upload(ctx context.Context, plan Plan) (Outcome, error) {
	u := &uploadPipeline{
		partition: p, pending: make(chan *pendingUpload, pendingBytes/minWeight), firstCommit: make(chan struct{}),
		checked: time.Now(),
	}
	var committed int
	var err error
	if len(plan.Ranges) > 0 {
		err = p.allowEncoding(ctx)
	}
	if err == nil {
		p.erasures, err = p.loadErasures(ctx, plan.Ranges)
	}
	if err == nil {
		committed, err = u.run(ctx, plan.Ranges)
	}
	p.rememberRefusals()

	finished := committed == len(plan.Ranges)
	if s, found := p.job.Source.Segments().At(plan.bound); found && finished && err == nil && p.job.Fence.Leads() {
		// What even the leader lacks below its last segment is lost.
		err = p.recordGapTo(ctx, s.First)
	}
	outcome := Outcome{Done: min(p.current.End, plan.complete), Finished: finished && err == nil}
	for _, left := range plan.Ranges[committed:] {
		outcome.Done = min(outcome.Done, left.First)
	}
	return outcome, err
}

// uploadPipeline has one goroutine that starts uploads, and one that commits them.
type uploadPipeline struct {
	partition   *Partition
	pending     chan *pendingUpload
	firstCommit chan struct{} // closed by it
	running     sync.WaitGroup
	startErr    error     // valid once pending is closed
	checked     time.Time // when the topic's record last allowed the job's encoding
}

// pendingUpload is under way, or waits for its commit.
type pendingUpload struct {
	result chan uploadResult
	budget *semaphore.Weighted
	weight atomic.Int64
}

// reduceWeight gives back the upload's share of pendingBytes, down to weight.
func (u *pendingUpload) reduceWeight(weight int64) {
	if excess := u.weight.Load() - weight; excess > 0 {
		u.weight.Store(weight)
		u.budget.Release(excess)
	}
}

// run returns how many ranges it has dealt with. No upload outlives it, even if a commit panics.
func (u *uploadPipeline) run(ctx context.Context, ranges []SegmentRange) (committed int, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer u.running.Wait()
	defer cancel()
	u.running.Go(func() {
		defer close(u.pending)
		u.startErr = panics.Recover(func() error { return u.startAll(ctx, ranges) })
	})
	return u.commitAll(ctx)
}

func (u *uploadPipeline) startAll(ctx context.Context, ranges []SegmentRange) error {
	p, budget := u.partition, semaphore.NewWeighted(pendingBytes)
	for i, next := range ranges {
		if i == 1 && p.job.Cautious {
			select {
			case <-u.firstCommit:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		yields := func() bool { return i > 0 && p.job.Supervisor.Yield(next) }
		size, indexBytes := next.Estimate()
		upload := &pendingUpload{result: make(chan uploadResult, 1), budget: budget}
		upload.weight.Store(min(max(size, minWeight), maxWeight))
		if err := budget.Acquire(ctx, upload.weight.Load()); err != nil || yields() {
			return err
		}
		release, err := p.engine.takeSlot(ctx, indexBytes+entry.UploadMemory(p.job.Encoding, size), next.Segment.Dropped)
		if err != nil {
			return err
		}
		if err := u.recheckClear(ctx); err != nil || yields() { // The wait may have been long.
			release()
			return err
		}
		u.pending <- upload
		u.running.Go(func() {
			defer release()
			result := uploadResult{SegmentRange: next}
			writer := p.writer(func() { upload.reduceWeight(readWeight) })
			result.err = panics.Recover(func() error { return p.uploadSoundPart(ctx, writer, &result) })
			upload.result <- result
		})
	}
	return nil
}

// recheckClear stops a job that has no recipients once its topic is encrypted. A backfill's job can last for hours.
func (u *uploadPipeline) recheckClear(ctx context.Context) error {
	p := u.partition
	if !p.job.Encoding.EncryptTo.IsZero() || time.Since(u.checked) < recheckInterval {
		return nil
	}
	u.checked = time.Now()
	return CheckEncoding(ctx, p.engine.Archive, p.job.ID, p.job.Encoding)
}

// commitAll returns how many ranges it has dealt with.
func (u *uploadPipeline) commitAll(ctx context.Context) (committed int, _ error) {
	for next := <-u.pending; next != nil; {
		first := committed == 0
		finished, results, late := collect(next, u.pending, first && u.partition.job.Cautious)
		n, err := u.partition.commitResults(ctx, results)
		committed += n
		if err != nil {
			return committed, err
		}
		for _, upload := range finished {
			upload.reduceWeight(0)
		}
		if first {
			close(u.firstCommit)
		}
		next = late
		if next == nil {
			next = <-u.pending
		}
	}
	return committed, u.startErr
}

// collect waits for the first result, and takes those that follow it soon, up to
// the first that is not whole. They share a commit. It leaves half of pendingBytes
// to be used meanwhile. late is an upload that it waited for in vain.
func collect(
	first *pendingUpload, pending <-chan *pendingUpload, alone bool,
) (finished []*pendingUpload, results []uploadResult, late *pendingUpload) {
	finished, results = []*pendingUpload{first}, []uploadResult{<-first.result}
	deadline := time.After(commitWait)
	for weight := first.weight.Load(); !alone && weight < pendingBytes/2 && results[len(results)-1].whole(); {
		var next *pendingUpload
		select {
		case next = <-pending:
		case <-deadline:
		}
		if next == nil {
			break
		}
		select {
		case result := <-next.result:
			finished, results, weight = append(finished, next), append(results, result), weight+next.weight.Load()
		case <-deadline:
			return finished, results, next
		}
	}
	return finished, results, nil
}

// uploadResult is what became of a range. Offsets that its entries leave out
// become a gap when a later entry is committed.
type uploadResult struct {
	SegmentRange
	entries  []entry.Written
	refusals []Refusal
	// damage is what ended the range early. The entries are the sound part before it.
	damage error
	err    error
}

func (r *uploadResult) whole() bool { return r.err == nil && r.damage == nil }

// reached returns the offset up to which the range has been dealt with.
func (r *uploadResult) reached() int64 {
	end := r.First
	if n := len(r.entries); n > 0 {
		end = r.entries[n-1].End
	}
	if n := len(r.refusals); n > 0 {
		end = max(end, r.refusals[n-1].End)
	}
	return end
}

func (r *uploadResult) addEmpty(first, end int64) {
	empty := manifest.Entry{Range: manifest.Range{First: first, End: end}, Kind: manifest.Empty}
	r.entries = append(r.entries, entry.Written{Entry: empty})
}

func (p *Partition) writer(onReadEnd func()) entry.Writer {
	return entry.Writer{
		Partition: p.archived, Generation: p.planned.Generation, Quota: p.engine.quota,
		Encoding: p.job.Encoding, Encrypter: &p.engine.encrypter,
		OnProgress: p.job.Supervisor.OnProgress, OnReadEnd: onReadEnd,
	}
}

// uploadSoundPart uploads result's range, up to the first damaged batch.
func (p *Partition) uploadSoundPart(ctx context.Context, w entry.Writer, result *uploadResult) error {
	file, err := result.Segment.File.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	file.EpochLimit, file.MaxBatches = p.job.Fence.Epoch()+1, entry.MaxBatches(w.Encoding)
	err = p.uploadAllowed(ctx, w, file, result.Range, result)
	// Damage shows only when the upload is under way, so the sound part goes again.
	for rest := result.Range; AsDamage(err) != nil; {
		result.damage = fmt.Errorf("%s: %w", result.Segment.File.Path(), AsDamage(err))
		rest.First, rest.End = result.reached(), min(AsDamage(err).Offset, rest.End-1)
		err = p.uploadAllowed(ctx, w, file, rest, result)
	}
	return err
}

// uploadEntries adds the entries for r to result. That is one, unless r has more than an entry can.
func (p *Partition) uploadEntries(
	ctx context.Context, w entry.Writer, file OpenFile, r manifest.Range, result *uploadResult,
) (err error) {
	stop := segment.AtCapacity
	for r.Len() > 0 && stop == segment.AtCapacity {
		var written *entry.Written
		if p.mayHaveErased(r) {
			written, stop, err = p.writeErased(ctx, w, file.File, r)
		} else {
			written, stop, err = p.writeEntry(ctx, w, file.File, r)
		}
		if err != nil {
			return err
		}
		if written == nil {
			continue
		}
		if written.First > r.First {
			result.addEmpty(r.First, written.First)
		}
		if written.MaxTimestamp == segment.None && written.Modified.IsZero() {
			written.Modified = file.Modified.UTC()
		}
		result.entries, r.First = append(result.entries, *written), written.End
	}
	if r.Len() == 0 || !result.Segment.Rolled || result.damage != nil {
		return nil
	}
	// Offsets missing inside a rolled segment were compacted away. Those missing
	// after its last batch were only if the topic is compacted.
	compacted := stop == segment.AtBound
	if stop == segment.AtEndOfFile {
		compacted, err = p.job.Source.Compacted(ctx)
	}
	if compacted {
		result.addEmpty(r.First, r.End)
	}
	return err
}

// errInsideBatch means that the archive and the log differ in where batches end.
var errInsideBatch = errors.New("the archive is not a copy of this log")

// writeEntry stores the batches of r as one entry. It returns nil if there are none.
func (p *Partition) writeEntry(
	ctx context.Context, w entry.Writer, file segment.File, r manifest.Range,
) (*entry.Written, segment.Stop, error) {
	batches, err := entry.Scan(file, r)
	if err != nil {
		return nil, 0, err
	}
	if batches.Limit() == 0 {
		_, stop := batches.Result()
		return nil, stop, nil
	}
	if err := p.checkStart(batches.First(), r); err != nil {
		return nil, 0, err
	}
	written, err := write(ctx, w, batches)
	if err != nil {
		return nil, 0, err
	}
	_, stop := batches.Result()
	return &written, stop, nil
}

// checkStart takes where r's first batch starts. Only the floor can fall inside a batch, and it then hides the batch's start.
func (p *Partition) checkStart(first int64, r manifest.Range) error {
	if first < r.First && r.First != p.planned.Floor {
		return fmt.Errorf("%w: it ends at offset %d, inside a batch that starts at %d", errInsideBatch, r.First, first)
	}
	return nil
}

func write(ctx context.Context, w entry.Writer, batches *entry.Batches) (entry.Written, error) {
	written, err := w.Write(ctx, batches)
	if errors.Is(err, store.ErrAborted) {
		// A sweep raises the generation before it aborts, so no upload of this plan could be committed.
		err = fmt.Errorf("%w: %w", manifest.ErrStale, err)
	}
	return written, err
}
