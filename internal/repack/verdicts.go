package repack

import (
	"context"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/manifest"
)

// verdicts keeps merging from changing what [archive.MissingDeletions] answers. For some
// entries that depends on when they and their neighbours were uploaded, which merging changes.
type verdicts struct {
	topic     manifest.Topic
	partition *manifest.Partition
	window    window
	// doubtful means that an entry in the window may lack deletions. Otherwise no earlier page is read.
	doubtful bool
	missing  offsetSet
}

func readVerdicts(ctx context.Context, topic manifest.Topic, p *manifest.Partition, w window) (v verdicts, err error) {
	v = verdicts{topic: topic, partition: p, window: w}
	mayBeCompacted := topic.CleanupPolicy == "" || strings.Contains(topic.CleanupPolicy, "compact")
	if v.doubtful = mayBeCompacted && slices.ContainsFunc(w.ahead, mayLackDeletions); v.doubtful {
		v.missing, err = archive.MissingDeletions(ctx, &topic, p, w.after())
	}
	return v, err
}

func mayLackDeletions(e manifest.Entry) bool {
	return e.Kind != manifest.Gap && e.Records != e.Len() && e.Deletions != manifest.DeletionsKept
}

// freeze returns a part with today's verdict written into it.
func (v verdicts) freeze(e manifest.Entry) manifest.Entry {
	switch {
	case !v.doubtful || !mayLackDeletions(e):
	case v.missing.overlaps(e.Range):
		e.Deletions = manifest.DeletionsMissing
	case e.Deletions == "":
		e.Deletions = manifest.DeletionsKept
	}
	return e
}

// harmless returns those of the runs whose merging changes no other entry's verdict.
func (v verdicts) harmless(ctx context.Context, runs []run) (harmless []run, _ error) {
	if !v.doubtful || len(runs) == 0 {
		return runs, nil
	}
	if same, err := v.survive(ctx, runs); same || err != nil {
		return runs, err
	}
	for _, r := range runs {
		same, err := v.survive(ctx, append(harmless, r))
		if err != nil {
			return nil, err
		}
		if same {
			harmless = append(harmless, r)
		}
	}
	return harmless, nil
}

func (v verdicts) survive(ctx context.Context, runs []run) (bool, error) {
	var merged []manifest.Entry
	for _, r := range runs {
		e := r.merged
		e.Kind, e.Range, e.Unstable = manifest.Data, r.offsets(), r.parts[len(r.parts)-1].Unstable
		for _, part := range r.parts {
			e.Records, e.Merges = e.Records+part.Records, max(e.Merges, part.Merges+1)
		}
		if e.Deletions = manifest.DeletionsKept; v.missing.overlaps(e.Range) {
			e.Deletions = manifest.DeletionsMissing
		}
		merged = append(merged, e)
	}
	missing, err := archive.MissingDeletions(ctx, &v.topic, v.partition, v.window.after(merged...))
	return slices.Equal(missing, v.missing), err
}
