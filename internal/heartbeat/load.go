package heartbeat

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/internal/versioned"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const readers = 16

// Agent is what the catalog has of one broker's agent.
type Agent struct {
	// Beat is nil if there is none, or if it is unreadable.
	Beat *Beat
	// Unreadable is set for a heartbeat that is damaged, or in a newer format.
	Unreadable error

	version store.Version
}

// Agents is an archive's heartbeats at one moment.
type Agents struct {
	// Now is the store's time.
	Now time.Time
	// ByNode has the brokers that have a heartbeat, readable or not.
	ByNode map[int32]Agent
}

// State returns that of any broker's agent.
func (a Agents) State(node int32) State { return a.ByNode[node].Beat.State(a.Now) }

// Nodes returns the keys of ByNode, in order.
func (a Agents) Nodes() []int32 { return slices.Sorted(maps.Keys(a.ByNode)) }

// Load reads every heartbeat. An archive has none if no agent of this release or a later one has run on it.
func Load(ctx context.Context, archive *manifest.Archive) (Agents, error) {
	now, err := archive.Store().Now(ctx)
	if err != nil {
		return Agents{}, err
	}
	nodes, err := list(ctx, archive)
	if err != nil {
		return Agents{}, err
	}
	loaded := make([]Agent, len(nodes))
	loaders, ctx := errgroup.WithContext(ctx)
	loaders.SetLimit(readers)
	for i, node := range nodes {
		loaders.Go(func() (err error) {
			loaded[i], err = read(ctx, archive, node)
			return err
		})
	}
	if err := loaders.Wait(); err != nil {
		return Agents{}, err
	}
	agents := Agents{Now: now, ByNode: make(map[int32]Agent, len(nodes))}
	for i, agent := range loaded {
		if agent.version != store.Absent { // else it was pruned after the listing
			agents.ByNode[nodes[i]] = agent
		}
	}
	return agents, nil
}

func list(ctx context.Context, archive *manifest.Archive) (nodes []int32, _ error) {
	for object, err := range archive.Store().List(ctx, layout.AgentsPrefix(archive.Cluster())) {
		if err != nil {
			return nil, fmt.Errorf("list the agents' heartbeats: %w", err)
		}
		if node, ok := layout.ParseAgentKey(archive.Cluster(), object.Key); ok {
			nodes = append(nodes, node)
		}
	}
	return nodes, nil
}

// read fails only if the store does.
func read(ctx context.Context, archive *manifest.Archive, node int32) (Agent, error) {
	key := layout.AgentKey(archive.Cluster(), node)
	beat, version, err := codec.Load(ctx, archive.Store(), key)
	if err == nil && beat.Node != node {
		err = codec.Damaged(key, fmt.Errorf("it is of node %d", beat.Node))
	}
	switch {
	case err == nil:
		return Agent{Beat: &beat, version: version}, nil
	case errors.Is(err, store.ErrNotFound):
		return Agent{}, nil
	case errors.Is(err, versioned.ErrDamaged), errors.Is(err, versioned.ErrNewerFormat):
		return Agent{Unreadable: err, version: version}, nil
	}
	return Agent{}, err
}
