package restore

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/manifest"
)

// noteCaveats says where the target will differ from its source, though no offset is left out.
func (j *job) noteCaveats(ctx context.Context, t *Topic) error {
	notes := make([][]string, len(t.plan.Partitions))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for index, x := range t.plan.Partitions {
		group.Go(func() error {
			bounds, entries, err := j.reader.Served(ctx, t.Source.Partition(int32(index)))
			notes[index] = caveats(&t.Source, x.Range, bounds, entries)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for index, selected := range notes {
		for _, note := range selected {
			t.note("partition %d %s", index, note)
		}
	}
	return nil
}

func caveats(topic *manifest.Topic, restored manifest.Range, bounds archive.Bounds, entries []archive.Served) (notes []string) {
	if bounds.Stable < min(bounds.End, restored.End) {
		notes = append(notes, fmt.Sprintf(
			"has a transaction that is open from offset %d; "+
				"its records count as aborted, and later committed ones are restored",
			bounds.Stable))
	}
	check := archive.NewDeletionCheck(topic)
	for _, e := range entries {
		if e.Shown.Intersect(restored).Len() > 0 {
			check.Add(e.Entry)
		}
	}
	if missing := check.Missing(); len(missing) > 0 {
		notes = append(notes, fmt.Sprintf(
			"may be missing deletions at offsets %s, since compaction can remove a tombstone that is not archived in time; "+
				"keys that were deleted there come back", formatRanges(missing)))
	}
	return notes
}

func formatRanges(ranges []manifest.Range) string {
	var parts []string
	for _, r := range ranges {
		parts = append(parts, fmt.Sprintf("[%d, %d)", r.First, r.End))
	}
	return strings.Join(parts, " ")
}
