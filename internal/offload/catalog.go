package offload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/manifest"
)

// catalogAccess says whether a check of the catalog also writes to it.
type catalogAccess bool

const (
	readOnly      catalogAccess = false
	markOffloaded catalogAccess = true
)

// checkHolds returns what to say of a hold that keeps records on the brokers, or nil if there is none.
func checkHolds(archive string, record manifest.ArchiveRecord, topic manifest.Topic) error {
	flags := "--cluster=" + archive
	switch {
	case record.Hold:
	case topic.Hold:
		flags += " --topic=" + topic.Name + " --topic-id=" + topic.ID
	default:
		return nil
	}
	return fmt.Errorf("deletion is on hold, and the brokers have the only copy of records that "+
		"the archive's retention or a trim has removed; 'sediment hold --release %s' ends that", flags)
}

// checkCatalog goes by the catalog as it is now, and not by this agent's settings.
// Deleters obey only the catalog, and any agent can write it.
func (b batch) checkCatalog(ctx context.Context, access catalogAccess) {
	byTopic := map[string][]*move{}
	for _, m := range b.pending() {
		byTopic[m.Replica.ID.TopicID] = append(byTopic[m.Replica.ID.TopicID], m)
	}
	if len(byTopic) == 0 {
		return
	}
	reading, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	record, err := b.archive.Record(reading)
	if err != nil {
		b.blockPending(causeOf(err), err)
		return
	}
	if err := record.CheckRewound(b.archive.Cluster()); err != nil {
		b.blockPending(Rewound, err)
		return
	}
	inParallel(reading, slices.Collect(maps.Values(byTopic)), func(ctx context.Context, moves []*move) {
		topic, objection := b.checkTopicRecord(ctx, moves[0], access)
		for _, m := range moves {
			if objection.cause != "" {
				m.block(objection.cause, objection.err)
			}
			m.checkFloor(topic.Policy, checkHolds(b.archive.Cluster(), record, topic), time.Now())
		}
	})
}

// checkTopicRecord judges the policy and sets the mark in one conditional write, so no other policy can come between.
func (b batch) checkTopicRecord(ctx context.Context, m *move, access catalogAccess) (manifest.Topic, stop) {
	var policyErr error
	topic, err := b.archive.UpdateTopic(ctx, m.Replica.ID.Topic, m.Replica.ID.TopicID, func(t *manifest.Topic) error {
		if t.Partitions == 0 {
			return fmt.Errorf("the topic's record is missing; %w", manifest.NeedsRepair(b.archive.Cluster()))
		}
		policyErr = m.retention.CheckPolicy(t.Policy)
		if t.State != manifest.Live {
			policyErr = errors.New("the catalog has the topic as " + string(t.State))
		}
		t.Offloaded = t.Offloaded || access == markOffloaded
		return policyErr
	})
	switch {
	case policyErr != nil:
		return topic, stop{Policy, policyErr}
	case err != nil:
		return topic, stop{causeOf(err), err}
	}
	return topic, stop{}
}

// checkFloor is for records that the archive has removed, so that the brokers have their
// only copy. They go only if the policy of today would remove them too, and not if a
// trim did, or a retention that has since been lengthened.
func (m *move) checkFloor(policy manifest.Policy, held error, now time.Time) {
	if m.floor <= m.Position.LogStart {
		return
	}
	if held != nil {
		m.limit(m.Position.LogStart, Held, held)
	}
	// The segment that the floor falls in is too young for the policy, in a healthy archive too.
	if kept := m.log[len(Expired(policy, m.log, now))]; kept.End <= m.floor {
		m.limit(kept.First, BelowFloor, fmt.Errorf("a trim or an earlier retention has removed the offsets below %d "+
			"from the archive, so the brokers have their only copy", m.floor))
	}
}
