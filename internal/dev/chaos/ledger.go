package chaos

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"time"
)

// partition names one partition of a topic.
type partition struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

func (p partition) String() string { return fmt.Sprintf("%s-%d", p.Topic, p.Index) }

// unacknowledged is the offset of a record whose producer got an error.
const unacknowledged = -1

// record is what a producer sends, and a consumer must get.
type record struct {
	partition
	// ID travels in a header, so that a tombstone has one too.
	ID     string  `json:"id"`
	Offset int64   `json:"offset"`
	Key    string  `json:"key"`
	Value  *string `json:"value"`
}

func (r record) String() string {
	return fmt.Sprintf("%s at %s offset %d", r.ID, r.partition, r.Offset)
}

// outcome is what a producer knows of a record.
type outcome string

const (
	committed outcome = "committed"
	aborted   outcome = "aborted"
	// inDoubt is the outcome of a transaction whose commit got no clear answer.
	inDoubt outcome = "in doubt"
	// truncated records were acknowledged, and then lost in an unclean election.
	truncated outcome = "truncated"
)

// sent is a line of the ledger.
type sent struct {
	record
	Outcome     outcome `json:"outcome"`
	Transaction string  `json:"transaction,omitzero"`
}

// ledger is the producers' own record of what the brokers told them.
type ledger struct {
	mu   sync.Mutex
	sent []sent
	ends map[partition]int64
	// stamped has the acknowledged records, by offset.
	stamped map[partition]map[int64]stampedRecord
}

type stampedRecord struct {
	record
	timestamp time.Time
}

// acknowledge notes how far a partition reaches, before the record's outcome is known.
func (l *ledger) acknowledge(r record, timestamp time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ends == nil {
		l.ends, l.stamped = map[partition]int64{}, map[partition]map[int64]stampedRecord{}
	}
	if l.stamped[r.partition] == nil {
		l.stamped[r.partition] = map[int64]stampedRecord{}
	}
	l.ends[r.partition] = max(l.ends[r.partition], r.Offset+1)
	l.stamped[r.partition][r.Offset] = stampedRecord{r, timestamp}
}

// firstAfter returns the lowest acknowledged offset with a later timestamp, or math.MaxInt64.
// It passes over what an erasure matches, since an erased record no longer keeps its entry from expiring.
func (l *ledger) firstAfter(p partition, moment time.Time, erasures ...erasure) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := int64(math.MaxInt64)
	for offset, r := range l.stamped[p] {
		if r.timestamp.After(moment) && !slices.ContainsFunc(erasures, func(e erasure) bool { return e.matches(r.record) }) {
			first = min(first, offset)
		}
	}
	return first
}

// end returns the offset after the last acknowledged one.
func (l *ledger) end(p partition) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ends[p]
}

func (l *ledger) add(records []record, result outcome, transaction string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range records {
		l.sent = append(l.sent, sent{r, result, transaction})
	}
}

func (l *ledger) lines() []sent {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.sent)
}

func (l *ledger) of(topic string) []sent {
	return slices.DeleteFunc(l.lines(), func(s sent) bool { return s.Topic != topic })
}
