package repair

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// No .log object tells of a link or a seal. Each is in the topic's record and in its manifests,
// and the topic at the other end of a link names it too, so a repair takes it from what is left.

// topicLinks is what is known of the links to and from a topic.
type topicLinks struct {
	predecessor manifest.Link
	// joints are by partition. One that is unknown is zero.
	joints []manifest.Joint
	sealed bool
	// successor is zero unless the record of one has been found. successorJoints are that one's.
	successor       manifest.TopicRef
	successorJoints []manifest.Joint
	// source is the predecessor's record. It is looked for only if the topic's own is lost.
	source catalogued
}

func (l *topicLinks) adopted(index int32) manifest.Adopted {
	return (&manifest.Topic{Predecessor: l.predecessor, Joints: l.joints}).Adopted(index)
}

// horizon returns the offset up to which the successor relies on a partition.
func (l *topicLinks) horizon(index int32) int64 {
	return (&manifest.Topic{Joints: l.successorJoints}).Adopted(index).Horizon
}

// add takes in what a partition's manifest says.
func (l *topicLinks) add(index int32, adopted manifest.Adopted, sealed bool) {
	l.sealed = l.sealed || sealed
	if adopted == (manifest.Adopted{}) || l.adopted(index).Offset > 0 {
		return
	}
	l.predecessor = adopted.Link
	l.joints = append(slices.Clone(l.joints), make([]manifest.Joint, max(int(index)+1-len(l.joints), 0))...)
	l.joints[index] = adopted.Joint
}

// applyTo gives a record what it lacks, and reports whether it lacked anything.
func (l *topicLinks) applyTo(record *manifest.Topic) (changed bool) {
	if len(l.joints) > 0 && !slices.Equal(record.Joints, l.joints) {
		record.SetPredecessor(l.predecessor, l.joints)
		changed = true
	}
	if successor := cmp.Or(record.Successor, l.successor); l.sealed && (!record.Sealed || record.Successor != successor) {
		record.Seal()
		record.Successor, changed = successor, true
	}
	return changed
}

// catalogued is a topic of any archive in the store.
type catalogued struct {
	ref manifest.TopicRef
	manifest.Topic
}

// allCatalogs are read when a topic first needs them, since few repairs do.
type allCatalogs struct {
	archives catalog
	// reading guards the rest. It is held across requests, so a wait for it ends with the context.
	reading *semaphore.Weighted
	read    bool
	topics  []catalogued
}

func (r *run) allTopics(ctx context.Context) (_ []catalogued, err error) {
	c := r.catalogs
	if err := c.reading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.reading.Release(1)
	if !c.read {
		c.topics, err = r.readAllCatalogs(ctx, c.archives)
		c.read = err == nil
	}
	return c.topics, err
}

// readAllCatalogs leaves out what cannot be read, which may be someone else's.
func (r *run) readAllCatalogs(ctx context.Context, c catalog) (all []catalogued, _ error) {
	for name := range c {
		a, err := r.archive, error(nil)
		if name != a.Cluster() {
			a, err = manifest.Open(ctx, r.Store, name)
		}
		var topics []manifest.Topic
		if err == nil {
			topics, _, err = a.Topics(ctx, func(_, _ string) bool { return true })
		}
		if errors.Is(err, store.ErrUnavailable) {
			return nil, err
		}
		for _, topic := range topics {
			all = append(all, catalogued{a.Ref(topic), topic})
		}
	}
	return all, ctx.Err()
}

// readLinks comes before the partitions, and gives a folder to each that a link needs and that has no object left.
func (t *topicRepair) readLinks(ctx context.Context) error {
	l := &t.links
	l.predecessor, l.joints = t.record.Predecessor, t.record.Joints
	l.sealed = t.record.Sealed || t.record.Successor != manifest.TopicRef{}
	for i := 0; t.failure != nil && i < len(t.folders); i++ {
		switch m, err := t.archive.Partition(t.folders[i].Partition).Load(ctx); {
		case err == nil:
			l.add(t.folders[i].Index, m.Adopted, m.Sealed)
		case !isLost(err) && !errors.Is(err, manifest.ErrNewerFormat):
			return err
		}
	}
	if t.failure != nil || l.sealed {
		if err := t.findRelatives(ctx); err != nil {
			return err
		}
	}
	for index := range int32(max(len(l.joints), len(l.successorJoints))) {
		needed := t.record.State != manifest.Purged && max(l.adopted(index).Offset, l.horizon(index)) > 0
		if needed && !slices.ContainsFunc(t.folders, func(f folder) bool { return f.Index == index }) {
			var f folder
			f.Partition = t.record.Partition(index)
			t.folders = append(t.folders, f)
		}
	}
	return nil
}

// findRelatives finds the topics that name this one. Of several that have adopted it, the latest has taken it over.
func (t *topicRepair) findRelatives(ctx context.Context) error {
	all, err := t.allTopics(ctx)
	l, own := &t.links, t.archive.Ref(t.record)
	var latest catalogued
	for _, other := range all {
		link := other.Predecessor
		named := t.record.Successor == manifest.TopicRef{} || t.record.Successor == other.ref
		if link.TopicRef == own && !link.Clone && named && !link.Time.Before(latest.Predecessor.Time) {
			latest = other
		}
		if t.failure != nil && (other.Successor == own || other.ref == l.predecessor.TopicRef) {
			l.source = other
		}
	}
	l.successor, l.successorJoints = latest.ref, latest.Joints
	l.sealed = l.sealed || len(latest.Joints) > 0
	return err
}

// checkLinks gives the plan the partition's link and seal, from its manifest or else from its topic.
func (pl *planner) checkLinks() {
	l, index, m := &pl.repair.topic.links, pl.repair.partition.Index, pl.stored.manifest
	pl.adopted, pl.sealed, pl.horizon = l.adopted(index), l.sealed, l.horizon(index)
	if m == nil {
		if pl.adopted.Offset > 0 {
			pl.note(Rebuilt, "it goes on from %s at offset %d, as its topic's record says", pl.adopted.TopicRef, pl.adopted.Offset)
		} else if source := cmp.Or(l.predecessor.TopicRef, l.source.ref); source.Topic != "" && pl.repair.topic.failure != nil {
			pl.note(Doubtful, "its link to %s is lost, so its earlier records can be read only there", source)
		}
		return
	}
	if pl.sealed && !m.Sealed {
		pl.change(Rebuilt, "its manifest lacks the seal that its topic has")
	}
	pl.sealed = pl.sealed || m.Sealed
	switch {
	case m.Adopted != manifest.Adopted{} || pl.adopted.Offset == 0:
		pl.adopted = m.Adopted
	case m.Start() < pl.adopted.Offset:
		pl.note(Doubtful, "it has offsets below its joint at %d, and so stays unlinked from %s",
			pl.adopted.Offset, pl.adopted.TopicRef)
		pl.adopted = manifest.Adopted{}
	default:
		pl.change(Rebuilt, "its manifest lacks its link to %s at offset %d", pl.adopted.TopicRef, pl.adopted.Offset)
	}
}

// linkedBounds makes a history start at its joint, and reach as far as its successor relies on.
// What no object has of that becomes a gap, where readers would otherwise pass it unawares.
func (pl *planner) linkedBounds(bounds *manifest.Range) *manifest.Range {
	joint := pl.adopted.Offset
	switch {
	case bounds == nil && pl.adopted == manifest.Adopted{}:
		if pl.horizon > 0 {
			pl.note(Doubtful, "no object is left of its offsets below %d; they are taken to have expired", pl.horizon)
		}
		return nil
	case bounds == nil:
		bounds = &manifest.Range{}
	}
	if pl.stored.floor() < joint || bounds.First < joint {
		bounds.First = joint
	}
	bounds.End = max(bounds.End, joint, pl.horizon)
	return bounds
}

// restoreLinks is for a record that lacks a link or a seal, as an older version of it does.
func (t *topicRepair) restoreLinks(ctx context.Context, result *Result) error {
	if t.links.sealed && !t.record.Sealed {
		if err := t.findRelatives(ctx); err != nil {
			return err
		}
	}
	if record := t.record; !t.links.applyTo(&record) {
		return nil
	}
	// A restore may have written it since it was read.
	if record, err := t.archive.Topic(ctx, t.record.Name, t.record.ID); err != nil || !t.links.applyTo(&record) {
		return err
	}
	result.Changed = true
	result.note(Rebuilt, "its record lacks a link or a seal that its manifests or its successor have, "+
		"so it may be an older version, with an older hold and retention")
	if err := t.hold(ctx); err != nil || t.DryRun {
		return err
	}
	_, err := t.archive.UpdateTopic(ctx, t.record.Name, t.record.ID, func(record *manifest.Topic) error {
		record.Partitions = max(record.Partitions, t.record.Partitions)
		t.links.applyTo(record)
		return nil
	})
	return err
}

// rebuildLinks gives them to a record that was lost.
func (t *topicRepair) rebuildLinks(record *manifest.Topic, results []partitionResult, result *Result) {
	l := &t.links
	l.applyTo(record)
	if l.predecessor.Time.After(record.Seen) { // it must stay newer than a predecessor of the same name
		record.Seen = l.predecessor.Time
	}
	if !l.predecessor.Clone {
		record.AddRecipients(l.source.Recipients...)
	}
	if l.sealed && l.successor == (manifest.TopicRef{}) {
		result.note(Doubtful, "it is sealed, and no topic that has adopted it was found, so only a trim deletes from it")
	}
	unknown := !slices.ContainsFunc(results, func(o partitionResult) bool { return o.hadManifest })
	if unknown && t.copied.Name == "" && (t.mayHaveLinks || t.shared && t.archive.Format() >= manifest.Format2) && l.source.Name == "" {
		result.note(Doubtful, "if a restore had linked it to an earlier topic, that link is lost")
	}
}

// restoreSuccession notes in the archive's record which archives its topics are linked to. Commands and agents find it by that.
func (r *run) restoreSuccession(ctx context.Context, topics []*topicRepair) Result {
	result := Result{Subject: "archive " + r.summary.Cluster}
	add := func(s manifest.Succession) (_ manifest.Succession, added []string) {
		for _, t := range topics {
			link, names := t.links.predecessor, &s.Continues
			if link.Clone {
				names = &s.Clones
			}
			if link.Cluster != "" && link.Cluster != r.summary.Cluster && !slices.Contains(*names, link.Cluster) {
				*names, added = append(*names, link.Cluster), append(added, link.Cluster)
			}
		}
		return s, added
	}
	s, added := add(r.archive.Succeeds())
	for _, name := range added {
		result.note(Rebuilt, "its record does not say that it was restored from archive %s", name)
	}
	for _, name := range slices.Concat(s.Continues, s.Clones) {
		result.note(Linked, "some of its history is in archive %s, which was not checked; --cluster=%[1]s does that", name)
	}
	if result.Changed = len(added) > 0; result.Changed && !r.DryRun {
		_, result.Err = r.archive.Update(ctx, func(record *manifest.ArchiveRecord) error {
			s, _ := add(record.Succeeds())
			record.Format, record.Succession = max(record.Format, manifest.Format2), &s
			return nil
		})
	}
	return result
}
