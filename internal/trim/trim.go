// Package trim removes the start of a topic's archive, and finds the older records
// that a trim by time has to leave. It is the logic of `sediment trim`.
package trim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// SearchBytes is how much of a partition is searched for older records with
	// no sign that it has any. The rest of an archive can be terabytes.
	SearchBytes = 32 << 20
	// maxRanges bounds the output, and the memory, where timestamps are thoroughly mixed.
	maxRanges = 100
	// searches is how often a partition is searched while its objects go missing.
	searches = 3
)

// Job is a trim of one topic.
type Job struct {
	Collector *retention.Collector
	Reader    *archive.Reader
	Trim      retention.Trim
	// SearchAll lifts the limit of [SearchBytes].
	SearchAll bool
	// Keyless means that the user gave no key. An entry that none opens then stays
	// whole, as it does under retention. Otherwise such an entry is an error.
	Keyless bool
	// Topic is set by Choose.
	Topic      manifest.Topic
	partitions []int32
}

// Choose takes the incarnation that readers do, or the one with the id, and one partition or,
// for a negative one, all. A record that cannot be read may be the newest, so it is an error.
func (j *Job) Choose(ctx context.Context, name, id string, partition int32) error {
	a := j.Collector.Archive
	topics, unread, err := a.Topics(ctx, func(n, i string) bool { return n == name && (id == "" || i == id) })
	if err := errors.Join(append(unread, err)...); err != nil {
		return err
	}
	if len(topics) == 0 {
		return fmt.Errorf("archive %s has no topic that matches %s", a.Cluster(), strings.TrimSpace(name+" "+id))
	}
	topic, found := manifest.ChooseIncarnation(topics)
	if !found {
		topic = topics[len(topics)-1] // It is purged, so there will be nothing to delete.
	}
	if partition >= topic.Partitions {
		return fmt.Errorf("topic %s has no partition %d; it has %d", name, partition, topic.Partitions)
	}
	j.Topic, j.Trim.Records = topic, j
	for index := range topic.Partitions {
		if partition < 0 || index == partition {
			j.partitions = append(j.partitions, index)
		}
	}
	return nil
}

// OlderPrefix implements [retention.RecordReader].
func (j *Job) OlderPrefix(
	ctx context.Context, p *manifest.Partition, e manifest.Entry, from, timestamp int64,
) (end int64, newerFollows bool, err error) {
	end, newerFollows, err = j.Reader.OlderPrefix(ctx, p, e, from, timestamp)
	if j.passesOver(err) {
		return 0, true, nil // [Job.FindRemaining] reports it
	}
	return end, newerFollows, err
}

func (j *Job) passesOver(err error) bool { return j.Keyless && errors.Is(err, archive.ErrNoKey) }

// Run stops at the first partition that fails.
func (j *Job) Run(ctx context.Context) error {
	for _, index := range j.partitions {
		if err := j.Collector.Trim(ctx, j.Topic, index, j.Trim); err != nil {
			return err
		}
	}
	return nil
}

// Remaining is what a search found in a partition's history, or in one divergence.
type Remaining struct {
	Partition         *manifest.Partition
	Divergence        *manifest.Divergence
	Older, Unsearched Offsets
	UnsearchedBytes   int64
	// Locked could not be searched, and NoKey says which key the first of those needs.
	Locked Offsets
	NoKey  error
}

// Offsets were added in rising order. Ranges has the first of them, and End is where the last ends.
type Offsets struct {
	Ranges     []manifest.Range
	Count, End int64
}

func (o *Offsets) add(first, end int64) {
	switch n := len(o.Ranges); {
	case n > 0 && o.Ranges[n-1].End == first:
		o.Ranges[n-1].End = end
	case n < maxRanges:
		o.Ranges = append(o.Ranges, manifest.Range{First: first, End: end})
	}
	o.Count, o.End = o.Count+end-first, end
}

// FindRemaining reports the records that Run leaves although they are older than
// its time, because only a prefix, or a whole divergence, can go.
func (j *Job) FindRemaining(ctx context.Context, report func(Remaining)) (failures error) {
	for _, index := range j.partitions {
		if j.Trim.BeforeTime.IsZero() || ctx.Err() != nil {
			break
		}
		if err := j.searchAndReport(ctx, index, report); err != nil {
			err = fmt.Errorf("search %s for older records that remain: %w", j.Topic.Partition(index), err)
			failures = errors.Join(failures, err)
		}
	}
	return errors.Join(failures, ctx.Err())
}

// searchAndReport starts again where a merge or an erasure has replaced an entry during the search.
func (j *Job) searchAndReport(ctx context.Context, index int32, report func(Remaining)) error {
	for attempt := 1; ; attempt++ {
		var all []Remaining
		err := j.searchPartition(ctx, index, func(found Remaining) { all = append(all, found) })
		if errors.Is(err, store.ErrNotFound) && attempt < searches {
			continue
		}
		for _, found := range all {
			report(found)
		}
		return err
	}
}

func (j *Job) searchPartition(ctx context.Context, index int32, report func(Remaining)) error {
	parts, err := j.Collector.Remaining(ctx, j.Topic, index, j.Trim)
	if err != nil {
		return err
	}
	p, budget := j.Collector.Archive.Partition(j.Topic.Partition(index)), int64(SearchBytes)
	if !j.Trim.OnlyDiverged {
		found := Remaining{Partition: p}
		for _, part := range parts {
			for e, err := range part.ShownEntries(ctx) {
				if err == nil {
					err = j.searchEntry(ctx, part.Partition, e, part.Shown, &budget, &found)
				}
				if err != nil {
					return err
				}
			}
		}
		report(found)
	}
	for _, part := range parts {
		for _, d := range part.Diverged {
			found := Remaining{Partition: p, Divergence: &d}
			if err := j.searchDivergence(ctx, part.Partition, &budget, &found); err != nil {
				return err
			}
			report(found)
		}
	}
	return nil
}

func (j *Job) searchDivergence(ctx context.Context, p *manifest.Partition, budget *int64, found *Remaining) error {
	for _, page := range found.Divergence.Pages {
		entries, err := p.ReadPage(ctx, page)
		for i := 0; err == nil && i < len(entries); i++ {
			err = j.searchEntry(ctx, p, entries[i], found.Divergence.Range(), budget, found)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// searchEntry takes from the budget for an entry that shows no sign of an older record.
func (j *Job) searchEntry(
	ctx context.Context, p *manifest.Partition, e manifest.Entry, shown manifest.Range, budget *int64, found *Remaining,
) error {
	offsets := e.Intersect(shown)
	switch {
	case e.Kind != manifest.Data || e.MaxTimestamp < 0:
		return nil
	case e.FirstTimestamp < j.Trim.Timestamp() || j.SearchAll:
	case e.Log.Size > *budget:
		found.Unsearched.add(offsets.First, offsets.End)
		found.UnsearchedBytes += e.Log.Size
		return nil
	default:
		*budget -= e.Log.Size
	}
	for offset, err := range j.Reader.OlderOffsets(ctx, p, e, shown.First, j.Trim.Timestamp()) {
		switch {
		case j.passesOver(err):
			found.Locked.add(offsets.First, offsets.End)
			found.NoKey = cmp.Or(found.NoKey, err)
		case err != nil:
			return err
		case offset < shown.End:
			found.Older.add(offset, offset+1)
		}
	}
	return nil
}
