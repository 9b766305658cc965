package uploader

import (
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/layout"
)

// newOffloader returns an offloader that goes by the workers' snapshots, so that it never holds up an upload.
func newOffloader(a *Agent) *offload.Offloader {
	return offload.New(offload.Options{
		Interval: a.options.RetentionInterval, Log: a.options.Log, Metrics: a.options.Metrics,
		Broker:    func(id int32) offload.Broker { return a.brokers.node(a.clusterID, id) },
		Retention: func(topic string) offload.Retention { return a.rule(topic).LocalRetention },
		Led: func() (led []offload.Partition) {
			for _, s := range a.snapshots() {
				led = append(led, s.offloaded...)
			}
			return led
		},
	})
}

// forOffloader describes a partition that the broker leads.
func (p *partition) forOffloader() offload.Partition {
	l := p.leader
	described := offload.Partition{Replica: p.replica, Position: l.position}
	if segments := l.log.Segments(); len(segments) > 0 {
		described.ActiveBase = segments[len(segments)-1].Base
	}
	if l.sync.known {
		described.Archived = l.sync.doneOffset
	}
	return described
}

func (a *Agent) showBlockages(partitions []PartitionStatus) {
	blocked := a.offloader.Blocked()
	for i := range partitions {
		p := &partitions[i]
		b := blocked[layout.Partition{Topic: p.Topic, TopicID: p.TopicID, Index: p.Partition}]
		p.OffloadBlocked, p.OffloadReason, p.OffloadBlockedBytes = string(b.Cause), b.Reason, b.Bytes
	}
}
