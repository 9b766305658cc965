package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// deletions gathers what a collector reports.
type deletions struct {
	mu  sync.Mutex
	all []retention.Deletion
}

func (d *deletions) add(deletion retention.Deletion) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.all = append(d.all, deletion)
}

// print prints a table, and a total.
func (d *deletions) print(stdout io.Writer, dryRun bool) {
	slices.SortStableFunc(d.all, func(a, b retention.Deletion) int { return comparePartitions(a.Partition, b.Partition) })
	var bytes int64
	rows := newTable(stdout, "PARTITION", "WHAT", "SIZE", "WHY")
	for _, deletion := range d.all {
		rows.add(deletion.String(), describeDeletion(deletion), size(deletion.Bytes), deletion.Why)
		bytes += deletion.Bytes
	}
	rows.flush()
	switch {
	case len(d.all) == 0:
		fmt.Fprintln(stdout, "Nothing to delete.")
	case dryRun:
		fmt.Fprintf(stdout, "Would delete %s.\n", size(bytes))
	default:
		fmt.Fprintf(stdout, "Deleted %s.\n", size(bytes))
	}
	if slices.ContainsFunc(d.all, func(d retention.Deletion) bool { return d.Hidden }) {
		fmt.Fprintln(stdout, "Hidden offsets are only out of this topic's view. Nothing changes in their source, "+
			"which was cloned, or has been adopted by another topic.")
	}
}

func comparePartitions(a, b layout.Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.TopicID, b.TopicID), cmp.Compare(a.Index, b.Index))
}

func describeDeletion(d retention.Deletion) string {
	var from string
	if d.From != (manifest.TopicRef{}) {
		from = ", from " + d.From.String()
	}
	switch {
	case d.Objects > 0:
		return count(d.Objects, "object")
	case d.Hidden:
		return fmt.Sprintf("offsets %s, hidden%s", span(d.Offsets), from)
	case d.Diverged:
		return fmt.Sprintf("diverged offsets %s, %s%s", span(d.Offsets), count(d.Entries, "entry"), from)
	}
	return fmt.Sprintf("offsets %s, %s%s", span(d.Offsets), count(d.Entries, "entry"), from)
}

// describePending says in words what waits for a topic.
func describePending(topic manifest.Topic, p retention.Pending) string {
	switch {
	case p.Reason == retention.Expired:
		return fmt.Sprintf("retention %s applies from %s", retention.DescribeRetention(topic.Policy), date(p.Due))
	case p.NeedsConfirmation:
		return fmt.Sprintf("purge from %s, after gc --confirm", date(p.Due))
	}
	return "purge at " + date(p.Due)
}
