package archive

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// usualPause is the default max_upload_interval, and a quarter more.
	usualPause = 75 * time.Minute
	// backlogPause is the longest that an agent which is catching up takes over an entry.
	backlogPause = 30 * time.Minute
)

// MissingDeletions returns the offsets at which compaction may have removed a tombstone before
// it was copied, while an earlier entry still has its key. That takes in the adopted history which can be read.
// It reads no page unless the topic may be compacted and some offset has no record.
func MissingDeletions(
	ctx context.Context, topic *manifest.Topic, partition *manifest.Partition, m *manifest.Manifest,
) ([]manifest.Range, error) {
	if NewDeletionCheck(topic).irrelevant {
		return nil, nil
	}
	history, err := ReadHistory(ctx, partition, m)
	if err != nil {
		return nil, err
	}
	return history.MissingDeletions(ctx, topic, partition, m)
}

// MissingDeletions is [MissingDeletions] for a manifest whose history is known.
func (h History) MissingDeletions(
	ctx context.Context, topic *manifest.Topic, partition *manifest.Partition, m *manifest.Manifest,
) ([]manifest.Range, error) {
	check := NewDeletionCheck(topic)
	partLacksRecords := func(p Part) bool { return lacksRecords(p.Manifest) }
	if check.irrelevant || !lacksRecords(m) && !slices.ContainsFunc(h.Parts, partLacksRecords) {
		return nil, nil
	}
	for _, part := range h.Parts {
		entries, err := part.ReadEntries(ctx)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if e.End > part.Shown.End { // the offsets past the joint are the successor's
				e.Records, e.Erased, e.End = max(e.Records+e.Erased-(e.End-part.Shown.End), 0), 0, part.Shown.End
			}
			check.Add(e)
		}
	}
	for e, err := range partition.Entries(ctx, m, m.Start()) {
		if err != nil {
			return nil, err
		}
		check.Add(e)
	}
	return check.Missing(), nil
}

// lacksRecords reports whether some offset of the manifest's own entries has no record.
func lacksRecords(m *manifest.Manifest) bool {
	first := m.Start()
	if len(m.Pages) > 0 {
		first = m.Pages[0].First
	} else if len(m.Entries) > 0 {
		first = m.Entries[0].First
	}
	return m.Totals().Records != m.End-first
}

// DeletionCheck is [MissingDeletions] for a run of entries, which are added in order.
type DeletionCheck struct {
	// compacted and irrelevant are both false if no broker has described the topic.
	compacted, irrelevant bool
	retention             time.Duration

	// These are about the data entries so far. Later offsets were written after written.
	hasData             bool
	lastUpload, written time.Time
	// backlog means that uploads had stopped for longer than retention, and have not slowed since.
	backlog bool
	// unstable is the last entry's, and so no fewer than the transactions that it left open.
	unstable int64
	// empties are checked with the next data entry, since they have no upload time.
	empties []manifest.Entry
	missing []manifest.Range
}

// NewDeletionCheck returns a check of a partition of topic.
func NewDeletionCheck(topic *manifest.Topic) *DeletionCheck {
	compacted := strings.Contains(topic.CleanupPolicy, "compact")
	return &DeletionCheck{
		compacted: compacted, irrelevant: !compacted && topic.CleanupPolicy != "", retention: topic.DeleteRetention(),
	}
}

// Add takes the next entry.
func (c *DeletionCheck) Add(e manifest.Entry) {
	e.Records += e.Erased // compaction did not remove those
	if e.Kind != manifest.Data {
		c.empties = append(c.empties, e)
		return
	}
	pause := e.Uploaded.Sub(c.lastUpload)
	c.backlog = c.hasData && pause >= max(c.retention, usualPause) || c.backlog && pause < backlogPause
	c.checkEmpties(e.Uploaded)
	c.check(e, e.Uploaded)
	if e.Uploaded.After(c.lastUpload) {
		c.lastUpload = e.Uploaded
	}
	if written := e.Written(); written.After(c.written) {
		c.written = written
	}
	c.hasData, c.unstable = true, e.Unstable
}

// Missing returns the result, once all entries have been added.
func (c *DeletionCheck) Missing() []manifest.Range {
	c.checkEmpties(c.lastUpload)
	return c.missing
}

func (c *DeletionCheck) checkEmpties(uploaded time.Time) {
	for _, e := range c.empties {
		c.check(e, uploaded)
	}
	c.empties = nil
}

func (c *DeletionCheck) check(e manifest.Entry, uploaded time.Time) {
	// The earlier records that a deletion is missing for can lie in the same entry, once that is merged.
	follows := c.hasData || e.Merges > 0 && e.Deletions == manifest.DeletionsMissing
	if c.irrelevant || !follows || !c.mayLack(e, uploaded) {
		return
	}
	if n := len(c.missing); n > 0 && c.missing[n-1].End == e.First {
		c.missing[n-1].End = e.End
		return
	}
	c.missing = append(c.missing, e.Range)
}

func (c *DeletionCheck) mayLack(e manifest.Entry, uploaded time.Time) bool {
	switch {
	case e.Kind == manifest.Gap:
		return c.compacted
	case e.Deletions == manifest.DeletionsMissing:
		return true
	case e.Records >= e.Len(), e.Deletions == manifest.DeletionsKept:
		return false
	case e.Deletions == manifest.DeletionsUnneeded:
		// Earlier offsets that were added later may be from a copy that was less compacted.
		return c.lastUpload.After(uploaded)
	}
	return c.copiedLate(e, uploaded)
}

// copiedLate is for an entry that no writer has judged. Producers choose the
// timestamps, so those count only where the times of the uploads agree.
func (c *DeletionCheck) copiedLate(e manifest.Entry, uploaded time.Time) bool {
	written := c.written
	if e.Txn.Size > 0 {
		// Each record can be a transaction of its own, and earlier ones can end here.
		mostMarkers := e.Records + max(c.unstable, 1)
		if !c.compacted || e.Len()-e.Records <= mostMarkers {
			return false
		}
		// The topic may have been idle before it.
		if first := time.UnixMilli(e.FirstTimestamp); first.After(written) {
			written = first
		}
	}
	const oneRun = time.Hour // its uploads can end in any order
	copiedApart := c.backlog || c.lastUpload.Sub(uploaded) > oneRun
	return copiedApart && uploaded.Sub(written) >= c.retention
}
