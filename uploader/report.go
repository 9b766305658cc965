package uploader

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/status"
	"github.com/sediment-kafka/sediment/layout"
)

// stuckAfter is longer than any step of the loop that is not waiting on a disk.
const stuckAfter = 2 * time.Minute

// Health is how an agent is doing.
type Health struct {
	// Ready means that it has opened the archive and is at work.
	Ready bool
	// Problems keep it from archiving some or all partitions.
	Problems []string
}

// snapshot is what the loop last published. Nothing changes it afterwards.
type snapshot struct {
	Health
	cluster string
	brokers []int32
	rows    []row
	// These count partitions.
	led, failing int
	repairs      repairNeeds
}

// row is a partition's status, with times in place of ages.
type row struct {
	status.Partition
	standing standing
}

func (r *row) at(now time.Time) status.Partition {
	p := r.Partition
	p.LagSeconds = r.standing.lagSeconds(now)
	if margin := r.standing.marginSeconds(now); !math.IsInf(margin, 1) {
		running := r.standing.runningMarginSeconds(now)
		p.MarginSeconds, p.MarginPaused = &margin, running > max(margin, p.LagSeconds)
	}
	return p
}

// Health returns the agent's health as of a moment ago. It is safe for concurrent use.
func (a *Agent) Health() Health {
	health := a.snapshot.Load().Health
	if pulse := a.pulse.Load(); health.Ready && time.Since(*pulse) > stuckAfter {
		stuck := fmt.Sprintf("the agent has been waiting on a disk since %s; look for one that hangs, among the log directories and state_dir", pulse.UTC().Format(time.RFC3339))
		health.Problems = append([]string{stuck}, health.Problems...)
	}
	return health
}

// Status returns the agent's health and each partition's lag, margin and gaps,
// as of a moment ago. It is safe for concurrent use.
func (a *Agent) Status() status.Report {
	s, health, now := a.snapshot.Load(), a.Health(), time.Now()
	report := status.Report{
		Time: now, Started: a.started, Cluster: s.cluster, Ready: health.Ready, Problems: health.Problems, Brokers: s.brokers,
		HeldBytes: a.heldBytes.Load(), MaxHeldBytes: a.options.MaxHeldBytes, Partitions: make([]status.Partition, len(s.rows)),
	}
	for i := range s.rows {
		report.Partitions[i] = s.rows[i].at(now)
	}
	return report
}

// publish tells the agent's readers, its registry and its janitor how things stand.
func (l *loop) publish(now time.Time) {
	s := &snapshot{Health: Health{Ready: true}, cluster: l.engine.archive.Cluster(), rows: make([]row, 0, len(l.snapshot.Load().rows))}
	tended, topics := make(map[layout.Partition]bool, cap(s.rows)), map[layout.Partition]bool{}
	brokers := map[int32]bool{} // a controller has a log directory, and no partitions
	for _, p := range l.partitions {
		if p.present {
			brokers[p.dir.NodeID] = true
		}
		problem := p.problem(now)
		if problem != "" {
			s.Problems = append(s.Problems, fmt.Sprintf("partition %s: %s", p.id, problem))
		}
		t := p.term
		if t == nil {
			continue
		}
		if topics[topicOf(p.id)] = true; t.leading() {
			s.repairs.add(t.upkeep.findings, t.upkeep.failure, p.trouble.err)
			tended[p.id] = !t.off || l.catalog.archived(p.id)
		}
		if t.leading() && !t.off {
			s.led++
		} else if !p.atRisk() {
			continue
		}
		s.rows = append(s.rows, p.row(problem))
	}
	l.catalog.keep(topics)
	for id := range l.nodes {
		if !brokers[id] {
			l.note(brokerSubject(id), nil, now) // it has left this machine
		}
	}
	s.failing = len(s.Problems)
	slices.Sort(s.Problems)
	s.Problems = append(l.problems(now), s.Problems...)
	if err := l.janitor.exchange(tended); err != nil {
		s.Problems = append(s.Problems, fmt.Sprintf("the pass over the catalog: %v", err))
	}
	l.janitor.countRepairs(&s.repairs)
	s.brokers = slices.Sorted(maps.Keys(brokers))
	l.snapshot.Store(s)
}

func (p *partition) problem(now time.Time) string {
	switch {
	case p.trouble.serious(now):
		return p.trouble.err.Error()
	case p.term != nil && p.term.leading() && p.term.upkeep.problem(now) != nil:
		return p.term.upkeep.problem(now).Error()
	}
	return ""
}

func (p *partition) row(problem string) row {
	t := p.term
	r := row{standing: t.standing, Partition: status.Partition{
		Topic: p.id.Topic, TopicID: p.id.TopicID, Partition: p.id.Index, Broker: p.dir.NodeID,
		ArchiveStart: -1, ArchiveEnd: t.done, LogStart: t.position.LogStart, HighWatermark: t.position.HighWatermark,
		LagBytes: t.standing.bytes, Problem: problem,
	}}
	if o := t.outline; o.drawn {
		r.ArchiveStart, r.ArchiveEnd, r.Gaps, r.GapOffsets = o.start, o.end, o.gaps, o.gapOffsets
	}
	if w := t.outline.transaction; w.open != nil {
		r.StableOffset, r.Hanging = new(w.open.First), w.prospect.Stuck()
	}
	return r
}
