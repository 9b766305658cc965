package uploader

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/status"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// stuckAfter is longer than any step of a worker whose system calls return or time out.
const stuckAfter = 2 * time.Minute

type (
	// Status is an agent's state at one moment, as /status.json has it.
	Status = status.Report
	// PartitionStatus is one partition of a [Status].
	PartitionStatus = status.Partition
	// PartitionCondition sums up a [PartitionStatus] in a word or two, such as "ok" or "at risk".
	PartitionCondition = status.State
	// TierStatus is what a [PartitionStatus] has on the broker, or in the archive.
	TierStatus = status.Tier
)

// Health is how an agent is doing.
type Health struct {
	// Ready means that it has opened the archive and is at work.
	Ready bool
	// Problems keep it from archiving some or all partitions.
	Problems []string
}

// Health returns the agent's health as of a moment ago. It is safe for concurrent use.
func (a *Agent) Health() Health {
	var ofPartitions []string
	for _, s := range a.snapshots() {
		ofPartitions = append(ofPartitions, s.problems...)
	}
	slices.Sort(ofPartitions)
	problems := a.problems.Problems(time.Now())
	// A worker whose disk hangs can take several time-outs to get round to saying so.
	for _, err := range append(a.guard.Hung(), a.held.holder.Hung()...) {
		if !slices.ContainsFunc(problems, func(problem string) bool { return strings.Contains(problem, err.Error()) }) {
			problems = append(problems, err.Error())
		}
	}
	for _, path := range a.busyWorkers(stuckAfter) {
		problems = append(problems, fmt.Sprintf("the agent has been waiting on a disk for over %s; check that of %s", stuckAfter, path))
	}
	problems = append(problems, ofPartitions...)
	if _, err := a.janitor.Report(); err != nil {
		problems = append(problems, fmt.Sprintf("the pass over the catalog: %v", err))
	}
	return Health{Ready: a.ready.Load(), Problems: problems}
}

// Status returns the agent's health and each partition's lag, margin, gaps and tiers,
// as of a moment ago. For the tiers it may read the disks and the store, and wait
// a second for them, so a periodic check should use Health. It is safe for concurrent use.
func (a *Agent) Status() Status {
	rows := a.rowsWithTiers()
	health, now := a.Health(), time.Now()
	report := Status{
		Time: now, Started: a.started, Ready: health.Ready, Problems: health.Problems, Brokers: a.brokerIDs(),
		HeldBytes: a.held.deletedBytes.Load(), MaxHeldBytes: a.options.MaxHeldBytes, Partitions: make([]PartitionStatus, len(rows)),
	}
	if conn := a.connection.Load(); conn != nil && conn.err == nil {
		report.Cluster = conn.engine.Archive.Cluster()
	}
	for i, row := range rows {
		report.Partitions[i] = row.at(now)
	}
	a.showBlockages(report.Partitions)
	if topics := report.FetchableTopics(); len(topics) > 0 {
		report.BackfillCommand = a.backfillCommand(topics)
	}
	return report
}

// snapshot is what a worker last published. Nothing changes it afterwards.
type snapshot struct {
	// brokers has the directory's, if that has partitions. A controller's has none.
	brokers  []int32
	rows     []statusRow
	problems []string
	// retained are those whose retention the worker applies.
	retained []layout.Partition
	// offloaded are those that it leads, and that have a local retention.
	offloaded       []offload.Partition
	partitions, led int
	repairs         repairNeeds
}

// statusRow is a partition's status, with times in place of ages.
type statusRow struct {
	status.Partition
	lag lag
	// The tiers are worked out from these, when they are asked for.
	replica  *logdir.Replica
	archived archiveUsage
}

func (r *statusRow) at(now time.Time) status.Partition {
	p := r.Partition
	p.LagSeconds = r.lag.seconds(now)
	if margin := r.lag.marginSeconds(now); !math.IsInf(margin, 1) {
		p.MarginSeconds, p.MarginPaused = &margin, r.lag.runningMarginSeconds(now) > max(margin, p.LagSeconds)
	}
	return p
}

// repairNeeds counts what the agent has found lost or stranded in the archive.
type repairNeeds struct {
	// needed counts partitions, and the catalog as one.
	needed        int
	kept, missing int
}

// add counts one partition, or the catalog. failures are any that it has besides its findings.
func (n *repairNeeds) add(findings retention.Findings, failures ...error) {
	n.kept += len(findings.Kept)
	n.missing += len(findings.Missing)
	if findings.Err() != nil || errors.Is(errors.Join(failures...), manifest.ErrNeedsRepair) {
		n.needed++
	}
}

func (w *dirWorker) publish(now time.Time) {
	s := &snapshot{partitions: len(w.partitions), rows: make([]statusRow, 0, len(cmp.Or(w.snapshot.Load(), &snapshot{}).rows))}
	if len(w.byPath) > 0 {
		s.brokers = []int32{w.dir.NodeID}
	} else if w.dir != nil && len(w.partitions) == 0 {
		w.noteBroker(nil) // it is no longer asked
	}
	for _, p := range w.partitions {
		id, l, problem := p.replica.ID, p.leader, p.problem(now)
		if problem != "" {
			s.problems = append(s.problems, fmt.Sprintf("partition %s: %s", id, problem))
		}
		led := p.state == leading || p.state == unconfirmed
		if led {
			s.led++
		}
		if led || p.state == excluded && l.topic.archived() {
			s.repairs.add(l.retention.findings, l.retention.failure, p.failure.Err)
			s.retained = append(s.retained, id)
		}
		if p.state == leading && w.agent.rule(id.Topic).LocalRetention.IsSet() {
			s.offloaded = append(s.offloaded, p.forOffloader())
		}
		if led || p.holdsDeleted() {
			s.rows = append(s.rows, p.statusRow(problem))
		}
	}
	w.snapshot.Store(s)
}

func (p *partition) problem(now time.Time) string {
	switch {
	case p.failure.IsProblem(now):
		return p.failure.Err.Error()
	case p.leader == nil || p.state.formerLeader():
	case p.state != excluded && p.leader.seal.problem() != nil:
		return p.leader.seal.problem().Error()
	case p.leader.retention.problem(now) != nil:
		return p.leader.retention.problem(now).Error()
	}
	return ""
}

func (p *partition) statusRow(problem string) statusRow {
	l, id := p.leader, p.replica.ID
	r := statusRow{lag: l.lag, replica: p.replica, archived: l.archive.usage, Partition: status.Partition{
		Topic: id.Topic, TopicID: id.TopicID, Partition: id.Index, Broker: p.replica.Dir.NodeID,
		ArchiveStart: -1, ArchiveEnd: l.sync.doneOffset, LogStart: l.position.LogStart, HighWatermark: l.position.HighWatermark,
		LagBytes: l.lag.bytes, Problem: problem,
	}}
	if a := l.archive; a.loaded {
		r.ArchiveStart, r.ArchiveEnd, r.Gaps = a.start, a.end, a.gaps[max(len(a.gaps)-shownGaps, 0):]
		r.GapOffsets, r.FetchableOffsets = a.gapOffsets, l.fetchableOffsets()
	}
	if t := l.archive.transaction; t.open != nil {
		r.StableOffset, r.Hanging = new(t.open.First), t.status.Stuck()
	}
	return r
}

func (a *Agent) snapshots() (all []*snapshot) {
	for _, w := range a.workers.all() {
		if s := w.snapshot.Load(); s != nil {
			all = append(all, s)
		}
	}
	return all
}

func (a *Agent) rows() iter.Seq[*statusRow] {
	return func(yield func(*statusRow) bool) {
		for _, s := range a.snapshots() {
			for i := range s.rows {
				if !yield(&s.rows[i]) {
					return
				}
			}
		}
	}
}

func (a *Agent) brokerIDs() (ids []int32) {
	for _, s := range a.snapshots() {
		ids = append(ids, s.brokers...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (a *Agent) ledPartitions() map[layout.Partition]bool {
	led := map[layout.Partition]bool{}
	for _, s := range a.snapshots() {
		for _, id := range s.retained {
			led[id] = true
		}
	}
	return led
}

func (a *Agent) repairNeeds() (n repairNeeds) {
	for _, s := range a.snapshots() {
		n = repairNeeds{n.needed + s.repairs.needed, n.kept + s.repairs.kept, n.missing + s.repairs.missing}
	}
	leaderless, err := a.janitor.Report()
	for _, findings := range leaderless {
		n.add(findings)
	}
	n.add(retention.Findings{}, err)
	return n
}

// busyWorkers returns the directories whose workers have been in one step for longer than d.
func (a *Agent) busyWorkers(d time.Duration) (paths []string) {
	for _, w := range a.workers.all() {
		if since := w.busySince.Load(); since != nil && time.Since(*since) > d {
			paths = append(paths, w.path)
		}
	}
	slices.Sort(paths)
	return paths
}
