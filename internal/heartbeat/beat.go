// Package heartbeat tells which brokers have a working agent. Each agent keeps one
// small record for each of its brokers in the archive's catalog, and reads those of
// a few others. docs/format.md specifies the record.
package heartbeat

import (
	"errors"
	"time"

	"github.com/sediment-kafka/sediment/internal/versioned"
)

const (
	// Interval is how often an agent writes its heartbeats.
	Interval = time.Minute
	// SilentAfter leaves time to repeat a write that failed, and still shows a dead agent within two minutes.
	SilentAfter = 110 * time.Second

	format = 1
)

// Beat is what an agent last said of itself and of one of its brokers.
type Beat struct {
	Format int   `json:"format"`
	Node   int32 `json:"node"`
	// Time is by the store's clock.
	Time time.Time `json:"time"`
	// RunID is random. It tells one run of an agent from the next.
	RunID   string `json:"run_id"`
	Version string `json:"version,omitzero"`
	// Stopped means that the agent has shut down, or no longer has this broker's log directories.
	Stopped bool `json:"stopped,omitzero"`

	Ready bool `json:"ready"`
	// Problems are the first few of the agent's, cut short. ProblemCount counts them all.
	Problems     []string `json:"problems,omitempty"`
	ProblemCount int      `json:"problem_count,omitzero"`

	// LagBytes is the sum over the broker's partitions, and the two times are the worst.
	LagBytes   int64   `json:"lag_bytes"`
	LagSeconds float64 `json:"lag_seconds"`
	// MarginSeconds is nil if Kafka's retention threatens nothing.
	MarginSeconds *float64 `json:"margin_seconds,omitempty"`

	// RulesDigest is the same for agents whose rules are. It is empty if the agent was given none.
	RulesDigest string `json:"rules_digest,omitzero"`
}

var codec = versioned.Codec[Beat]{Format: format, Check: (*Beat).check}

func (b *Beat) check() error {
	if b.Node < 0 || b.Time.IsZero() || b.RunID == "" {
		return errors.New("a heartbeat needs a node id, a time and a run id")
	}
	return nil
}

// State sums up a broker's agent.
type State string

// The states.
const (
	// OK is an agent that is ready and has no problem.
	OK State = "ok"
	// Failing is one that runs, and is not ready or has a problem.
	Failing State = "failing"
	// Silent is one whose last heartbeat is too old: it is dead, frozen, or cut off from the store.
	Silent State = "silent"
	// Stopped is one that said so.
	Stopped State = "stopped"
	// Missing means that the broker has no heartbeat that can be read.
	Missing State = "missing"
)

// Running reports whether there is an agent, healthy or not.
func (s State) Running() bool { return s == OK || s == Failing }

// State judges a heartbeat at a time of the store's clock. A nil one is [Missing].
func (b *Beat) State(now time.Time) State {
	switch {
	case b == nil:
		return Missing
	case b.Stopped:
		return Stopped
	case now.Sub(b.Time).Abs() > SilentAfter: // one from the future would vouch for a dead agent
		return Silent
	case !b.Ready || b.ProblemCount > 0:
		return Failing
	}
	return OK
}
