package coverage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/manifest"
)

// State is the worst that can be said of a partition.
type State string

// The states. docs/checking.md says what each means.
const (
	NoAgent    State = "no-agent"
	Diverged   State = "diverged"
	Incomplete State = "incomplete"
	Hanging    State = "hanging"
	AtRisk     State = "at-risk"
	Shortened  State = "shortened"
	Refused    State = "refused"
	Offline    State = "offline"
	Unknown    State = "unknown"
	Lost       State = "lost"
	LeftOut    State = "left-out"
	Covered    State = "covered"
)

// States lists the states, worst first.
func States() []State {
	return []State{
		NoAgent, Diverged, Incomplete, Hanging, AtRisk, Shortened, Refused, Offline, Unknown, Lost, LeftOut, Covered,
	}
}

// Partition is the verdict on one. What is nil is not known, or does not apply.
type Partition struct {
	cluster.Partition
	// Leader is negative if there is none.
	Leader int32
	State  State
	Safe   bool
	// Reason says what is wrong and what to do. Partitions with one cause have the same.
	Reason string

	// Broker and Archive are the offsets that each tier has.
	Broker, Archive *manifest.Range
	// Missing is the offsets below the archive's end that it lacks, and not on purpose.
	Missing []manifest.Range
	// RemoteOnly is the offsets that the archive lacks, and that only Kafka's own tiered storage has.
	RemoteOnly []manifest.Range
	// Fetchable means that the partition is incomplete, and that a backfill from the brokers would add to it.
	Fetchable bool
	// MissingDeletions is where compaction may have removed a tombstone that the archive needs.
	MissingDeletions []manifest.Range
	// Stable is where readers of committed records stop, if a transaction is open in the archive.
	Stable *int64
	// Joint is where adopted history ends, if a restore has linked the partition.
	Joint *int64
	// ClonedFrom, unless it is zero, is the topic whose own retention can remove some of that history.
	ClonedFrom manifest.TopicRef
	// LagOffsets counts those past the archive's end, and LagAge is the most that the oldest can be.
	LagOffsets *int64
	LagAge     *time.Duration
	// Margin is how long uploads could stop before Kafka may delete something unarchived.
	Margin *time.Duration

	// Offloaded means that the agents' settings offload the topic, so that it was judged by its own retention.
	Offloaded bool
	// Local is the topic's local retention, in the settings or as a what-if.
	// NotOffloaded, unless it is "", is why an agent would not apply it.
	Local        offload.Retention
	NotOffloaded string
	// NotServed means that Local applies, and that the relay would not serve what it removes.
	NotServed bool
	Offload   *Offload
}

func worstFirst(a, b Partition) int {
	margin := func(p Partition) time.Duration { return *cmp.Or(p.Margin, new(time.Duration(math.MaxInt64))) }
	return cmp.Or(
		cmp.Compare(slices.Index(States(), a.State), slices.Index(States(), b.State)),
		cmp.Compare(margin(a), margin(b)),
		cmp.Compare(a.Topic, b.Topic),
		cmp.Compare(a.Index, b.Index),
	)
}
