// Package coverage compares every partition of a cluster with its archive, and
// says whether Kafka's retention, or a shorter one, would lose anything. It
// writes nothing, and calls nothing covered that it could not check.
package coverage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Rule is what the agents' settings say of a topic.
type Rule struct {
	Upload            bool
	MaxUploadInterval time.Duration
	// Local is the local retention to make an estimate for. Offloads means that
	// the agents have one, and that Local is not only a what-if.
	Local    offload.Retention
	Offloads bool
	// Read is whether the relay serves the topic's archive. It is nil unless the rule says.
	Read *bool
}

// Options describe a check.
type Options struct {
	Brokers *cluster.Client
	Store   store.Store
	// Cluster names the archive. The default is the one that belongs to the brokers.
	Cluster string
	// Patterns are the globs that the user chose topics by, if any, and Match applies them.
	Patterns []string
	Match    func(name, id string) bool
	Rule     func(topic string) Rule

	// Cut, if not 0, is a retention to judge by wherever a topic's own is longer.
	// It does not apply to the topics that the agents offload.
	Cut time.Duration
	// AcceptLost passes gaps and tombstones that Kafka no longer has either, and
	// AcceptLeftOut topics that would be cut without an archive.
	AcceptLost, AcceptLeftOut bool
	Now                       func() time.Time
}

// Report is the result of a check.
type Report struct {
	Cluster string
	// Partitions are in order, worst first.
	Partitions []Partition
	// Doubts are about more than a partition. Any of them makes the answer no.
	Doubts []string
	// Idle are the live brokers that have no heartbeat and lead none of the archived partitions,
	// so that nothing shows their agents.
	Idle []int32
	// GroupsDenied means that ACLs may hide consumer groups, and GroupsUnlisted are the
	// brokers that did not list all of theirs. Neither makes the answer no.
	GroupsDenied   bool
	GroupsUnlisted []int32
}

// Safe reports whether everything is known to be covered.
func (r Report) Safe() bool {
	return len(r.Doubts) == 0 && !slices.ContainsFunc(r.Partitions, func(p Partition) bool { return !p.Safe })
}

// Check asks each leader about all its partitions at once, and reads each
// partition's manifest.
func Check(ctx context.Context, o Options) (Report, error) {
	metadata, err := o.Brokers.Metadata(ctx)
	if err != nil {
		return Report{}, err
	}
	c := &collector{Options: o, metadata: metadata}
	c.archive, err = manifest.Claim{Cluster: o.Cluster, ClusterID: metadata.ClusterID}.Find(ctx, o.Store)
	if errors.Is(err, manifest.ErrNoArchive) {
		c.addDoubt("The store has no archive of cluster id %s: check --store and --cluster, or start the agents.",
			metadata.ClusterID)
	} else if err != nil {
		return Report{}, err
	}
	// The archive is read before the brokers, so it is never ahead of them by chance.
	for _, step := range []func(context.Context) error{
		c.listPartitions, c.readArchive, c.checkHiddenTopics, c.checkUnlistedTopics,
		c.queryCoordinators, c.queryLeaders, c.readClock, c.estimateOffloading, c.findGroupsBehind, c.readHeartbeats,
	} {
		if err := errors.Join(step(ctx), ctx.Err()); err != nil {
			return Report{}, err
		}
	}
	return c.report(), nil
}
