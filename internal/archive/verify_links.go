package archive

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/sediment-kafka/sediment/internal/offsets"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func everyOffset() manifest.Range { return manifest.Range{End: math.MaxInt64} }

// linkVerifier follows the links of one run's partitions. Several can lead to one predecessor.
type linkVerifier struct {
	archive *manifest.Archive
	options VerifyOptions
	// chosen are the topics that are checked for their own sake, by this shard or another.
	chosen map[manifest.TopicRef]bool

	mu sync.Mutex
	// taken has, for each predecessor's key prefix, the offsets that some check has taken on.
	taken   map[string][]manifest.Range
	records map[manifest.TopicRef]bool
}

func newLinkVerifier(a *manifest.Archive, topics []manifest.Topic, o VerifyOptions) *linkVerifier {
	l := &linkVerifier{
		archive: a, options: o, chosen: map[manifest.TopicRef]bool{},
		taken: map[string][]manifest.Range{}, records: map[manifest.TopicRef]bool{},
	}
	for _, t := range topics {
		l.chosen[a.Ref(t)] = true
	}
	return l
}

// follow adds what is wrong with a partition's link to its verdict, and returns the verdicts on its predecessors.
func (l *linkVerifier) follow(ctx context.Context, topic *manifest.Topic, own *verifier) (verdicts []Verdict) {
	if own.Archived && own.manifest == nil { // it cannot be read, which is a problem already
		return nil
	}
	if err := l.checkAgreement(topic, own.partition, own.manifest); err != nil {
		own.Archived, own.Problems = true, append(own.Problems, err)
	}
	if own.manifest == nil {
		return nil
	}
	history, err := ReadHistory(ctx, own.partition, own.manifest)
	if err == nil {
		err = history.Err
	}
	if err != nil {
		own.Problems = append(own.Problems, err)
	}
	for _, part := range history.Parts {
		if !part.Cloned && !part.Manifest.Sealed {
			own.Problems = append(own.Problems, fmt.Errorf("%s is adopted, and has lost its seal; %w",
				part.Key(layout.ManifestName), manifest.NeedsRepair(part.Cluster())))
		}
		v := newVerifier(part.Link.Cluster, part.Partition, l.options)
		if part.Cloned { // the rest of a live source is no concern of its clone's
			v.within = manifest.Range{First: part.Shown.First, End: part.Link.Horizon}
		}
		if l.chosen[part.Link.TopicRef] || !l.take(v) {
			continue
		}
		v.run(ctx)
		v.AdoptedBy, v.Gaps = own.Partition, offsets.Within(v.Gaps, part.Shown)
		if err := l.checkRecords(ctx, part.Link.TopicRef); err != nil {
			v.Problems = append(v.Problems, err)
		}
		verdicts = append(verdicts, v.Verdict)
	}
	return verdicts
}

// checkAgreement holds the link of a manifest, which may be nil, against that of its topic's record.
func (l *linkVerifier) checkAgreement(topic *manifest.Topic, p *manifest.Partition, m *manifest.Manifest) error {
	want, key := topic.Adopted(p.Index), p.Key(layout.ManifestName)
	switch {
	case topic.State == manifest.Purged, m != nil && m.Tombstone:
		return nil
	case m == nil && (want == manifest.Adopted{} || slices.Contains(l.archive.Succeeds().Restoring, topic.Name)):
		return nil
	case m == nil && l.archive.CopyRecord() != nil: // it has yet to reach this partition
		return nil
	case m == nil:
		return fmt.Errorf("%s is missing, so the history adopted from %s cannot be read; %w",
			key, want.TopicRef, manifest.NeedsRepair(p.Cluster()))
	}
	got := m.Adopted
	got.Time = want.Time // equal times need not compare as equal
	if got == want && m.Adopted.Time.Equal(want.Time) {
		return nil
	}
	return fmt.Errorf("%s is %w: it has %s, and the topic's record has %s; %w",
		key, ErrDamaged, describeLink(m.Adopted), describeLink(want), manifest.NeedsRepair(p.Cluster()))
}

func describeLink(a manifest.Adopted) string {
	if a == (manifest.Adopted{}) {
		return "no link"
	}
	return fmt.Sprintf("a link to %s at offset %d", a.TopicRef, a.Offset)
}

// take tells v which offsets other checks have taken on, and reports whether any are left for it.
func (l *linkVerifier) take(v *verifier) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	prefix := v.partition.Key("")
	v.without = slices.Clone(l.taken[prefix])
	if slices.ContainsFunc(v.without, func(r manifest.Range) bool { return r.Intersect(v.within) == v.within }) {
		return false
	}
	l.taken[prefix] = append(l.taken[prefix], v.within)
	return true
}

// checkRecords reads a predecessor's records in the catalog, once. Readers need neither, but retention and a repair do.
func (l *linkVerifier) checkRecords(ctx context.Context, ref manifest.TopicRef) error {
	l.mu.Lock()
	checked := l.records[ref]
	l.records[ref] = true
	l.mu.Unlock()
	if checked {
		return nil
	}
	a, err := manifest.Open(ctx, l.archive.Store(), ref.Cluster)
	if err == nil {
		_, err = a.Topic(ctx, ref.Topic, ref.TopicID)
	}
	return err
}
