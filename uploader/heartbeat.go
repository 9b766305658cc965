package uploader

import (
	"context"
	"time"

	"github.com/sediment-kafka/sediment/internal/heartbeat"
)

// SetRulesDigest replaces RulesDigest. Call it with [Agent.SetRules]. It is safe for concurrent use.
func (a *Agent) SetRulesDigest(digest string) { a.rulesDigest.Store(&digest) }

// heartbeatSource is an agent as a [heartbeat.Source]. It goes by the workers' snapshots.
type heartbeatSource struct{ agent *Agent }

func (s heartbeatSource) LiveBrokers(ctx context.Context) ([]int32, error) {
	return s.agent.brokers.LiveBrokers(ctx, s.agent.clusterID)
}

func (s heartbeatSource) Nodes() map[int32]heartbeat.Node {
	a, now := s.agent, time.Now()
	health := a.Health()
	if a.options.AmendHealth != nil {
		health = a.options.AmendHealth(health)
	}
	beat := heartbeat.Beat{
		Version: a.options.Version, Ready: health.Ready, Problems: health.Problems, RulesDigest: *a.rulesDigest.Load(),
	}
	nodes := map[int32]heartbeat.Node{}
	for _, id := range a.workers.nodeIDs() {
		nodes[id] = heartbeat.Node{Beat: beat}
	}
	for _, id := range a.brokerIDs() {
		nodes[id] = heartbeat.Node{Beat: beat, HasPartitions: true}
	}
	for row := range a.rows() {
		if n, known := nodes[row.Broker]; known {
			addLag(&n.Beat, row.at(now))
			nodes[row.Broker] = n
		}
	}
	return nodes
}

func addLag(beat *heartbeat.Beat, p PartitionStatus) {
	beat.LagBytes += p.LagBytes
	beat.LagSeconds = max(beat.LagSeconds, p.LagSeconds)
	if p.MarginSeconds != nil && (beat.MarginSeconds == nil || *p.MarginSeconds < *beat.MarginSeconds) {
		beat.MarginSeconds = p.MarginSeconds
	}
}
