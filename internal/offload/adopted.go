package offload

import (
	"context"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

// checkAdopted proves the restored tail, which only the partition's predecessors have.
// It returns the offset up to which they answer for the broker's log with no hole.
func (m *move) checkAdopted(
	ctx context.Context, archive *manifest.Archive, archived *manifest.Partition, current *manifest.Manifest,
) (next int64) {
	next = max(m.Position.LogStart, m.floor)
	if next >= min(current.Adopted.Offset, m.target()) {
		return next
	}
	// Earlier history is none of the move's concern, so the walk goes as if that were hidden.
	fromLogStart := *current
	fromLogStart.Floor = max(next, current.Floor)
	ancestors, err := archived.Ancestors(ctx, &fromLogStart, (*manifest.Partition).Load)
	if err != nil {
		m.limit(next, causeOf(err), err)
		return next
	}
	successor := manifest.TopicRef{Cluster: archive.Cluster(), Topic: archived.Topic, TopicID: archived.TopicID}
	for _, a := range ancestors {
		if s := checkKeptFor(ctx, successor, a); s.cause != "" {
			m.limit(next, s.cause, s.err)
			return next
		}
		successor, m.floor = a.Link.TopicRef, max(m.floor, min(a.Manifest.RemovedBelow(), a.Shown.End))
	}
	next = max(next, m.floor)
	for _, a := range slices.Backward(ancestors) {
		if a.Shown.Len() > 0 && a.Shown.First <= next {
			m.checkObjects(ctx, a.Partition, a.Manifest, a.Shown)
			next = a.Shown.End
		}
	}
	return next
}

// checkKeptFor objects unless a predecessor goes by its successor's policy. Any other may expire at any time.
func checkKeptFor(ctx context.Context, successor manifest.TopicRef, a manifest.Ancestor) stop {
	const remedy = "so it may expire; the restored records stay on the brokers until Kafka's own retention deletes them"
	if a.Link.Clone {
		return stop{Policy, fmt.Errorf("the topic is a clone of %s, which has its own retention, %s", a.Link.TopicRef, remedy)}
	}
	source, err := manifest.Open(ctx, a.Store(), a.Link.Cluster)
	var topic manifest.Topic
	if err == nil {
		topic, err = source.Topic(ctx, a.Link.Topic, a.Link.TopicID)
	}
	switch {
	case err != nil:
		return stop{causeOf(err), fmt.Errorf("read the record of %s: %w", a.Link.TopicRef, err)}
	case !topic.Sealed || !a.Manifest.Sealed || topic.Successor != successor:
		return stop{Policy, fmt.Errorf("%s does not go by this topic's retention, %s", a.Link.TopicRef, remedy)}
	}
	return stop{}
}
