package offload

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/layout"
)

// routineWait is how long a blockage that is part of normal life lasts before it is logged.
const routineWait = 10 * time.Minute

// Cause is why segments that are due stay on the broker. docs/runbook.md says what to do about each.
type Cause string

// The causes.
const (
	NotArchived     Cause = "not_archived"
	OpenTransaction Cause = "transaction"
	Gap             Cause = "gap"
	Damage          Cause = "damage"
	OtherLineage    Cause = "diverged"
	Policy          Cause = "policy"
	Held            Cause = "hold"
	BelowFloor      Cause = "floor"
	Rewound         Cause = "rewound"
	Denied          Cause = "acl"
	StoreFailed     Cause = "store"
	BrokerFailed    Cause = "broker"

	// leftOut is for a topic that is never offloaded. Nothing of it is due, so it is only logged.
	leftOut Cause = "left_out"
)

func causes() []Cause {
	return []Cause{
		NotArchived, OpenTransaction, Gap, Damage, OtherLineage, Policy, Held, BelowFloor,
		Rewound, Denied, StoreFailed, BrokerFailed,
	}
}

// routine reports whether the cause comes and goes in a healthy cluster.
func (c Cause) routine() bool { return c == NotArchived || c == OpenTransaction || c == BrokerFailed }

// Blockage is what keeps a partition's log start from moving as far as is due.
type Blockage struct {
	Cause  Cause
	Reason string
	Bytes  int64
	// Since is from when segments have been due and the log start has not moved at all.
	Since time.Time
}

// notice is a line of the log. One stands for all the partitions that share a cause.
type notice struct {
	cause Cause
	// subject is a partition, a topic's partition -1, or zero for all.
	subject layout.Partition
}

func wholeTopic(id layout.Partition) layout.Partition {
	id.Index = -1
	return id
}

func noticeOf(id layout.Partition, cause Cause) notice {
	switch cause {
	case NotArchived, Rewound, StoreFailed, BrokerFailed:
		return notice{cause: cause}
	case Policy, Held, Denied, leftOut:
		return notice{cause, wholeTopic(id)}
	}
	return notice{cause, id}
}

// notices are those that have been logged.
type notices map[notice]bool

// logNew logs each blockage once, and returns the notices that still stand. That
// of a topic or a partition stands while anything blocks it, so that it is not
// logged again after a passing failure has hidden it.
func (logged notices) logNew(log zerolog.Logger, blockages map[layout.Partition]Blockage, now time.Time) notices {
	standing, subjects := notices{}, map[layout.Partition]bool{}
	for id, b := range blockages {
		subjects[id], subjects[wholeTopic(id)] = true, true
		n := noticeOf(id, b.Cause)
		if b.Cause.routine() && !logged[n] && (b.Bytes == 0 || now.Sub(b.Since) < routineWait) {
			continue
		}
		if !logged[n] && !standing[n] {
			n.log(log, id, b)
		}
		standing[n] = true
	}
	for n := range logged {
		if subjects[n.subject] {
			standing[n] = true
		}
	}
	return standing
}

func (n notice) log(log zerolog.Logger, id layout.Partition, b Blockage) {
	line := log.Warn().Str("why", b.Reason)
	if n.subject == wholeTopic(id) {
		line.Str("topic", id.Topic)
	} else {
		line.Stringer("partition", id)
	}
	if n.cause == leftOut {
		line.Msg("not offloading this topic; uploads go on")
		return
	}
	line.Str("cause", string(n.cause)).Msg("offloading is blocked, so old segments stay on the brokers; uploads go on")
}
