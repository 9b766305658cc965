package heartbeat

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/versioned"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	prunePeriod = time.Hour
	// forgetAfter is how long the heartbeat of a broker that is not live is kept.
	forgetAfter = 24 * time.Hour
)

// prune deletes the old and the damaged heartbeats of brokers that are not live. If one
// comes back with no agent it is missing, and if its agent comes back that writes anew.
func prune(ctx context.Context, archive *manifest.Archive, live []int32, log zerolog.Logger) error {
	nodes, err := list(ctx, archive)
	nodes = slices.DeleteFunc(nodes, func(node int32) bool { return slices.Contains(live, node) })
	if err != nil || len(nodes) == 0 {
		return err
	}
	record, err := archive.Record(ctx)
	if err != nil || record.Hold || record.Rewound != "" {
		return err
	}
	now, err := archive.Store().Now(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		agent, err := read(ctx, archive, node)
		if err != nil {
			return err
		}
		old := agent.Beat != nil && now.Sub(agent.Beat.Time).Abs() > forgetAfter
		if !old && !errors.Is(agent.Unreadable, versioned.ErrDamaged) {
			continue
		}
		if err := archive.Store().Delete(ctx, layout.AgentKey(archive.Cluster(), node)); err != nil {
			return err
		}
		log.Info().Int32("broker", node).Msg("removed the last heartbeat of a broker that has left the cluster")
	}
	return nil
}
