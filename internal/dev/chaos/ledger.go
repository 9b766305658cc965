package chaos

import (
	"fmt"
	"slices"
	"sync"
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

// fate is what a producer knows of a record.
type fate string

const (
	committed fate = "committed"
	aborted   fate = "aborted"
	// inDoubt is the fate of a transaction whose commit got no clear answer.
	inDoubt fate = "in doubt"
)

// sent is a line of the ledger.
type sent struct {
	record
	Fate        fate   `json:"fate"`
	Transaction string `json:"transaction,omitzero"`
}

// ledger is the producers' own record of what the brokers told them.
type ledger struct {
	mu   sync.Mutex
	sent []sent
	ends map[partition]int64
}

// acknowledge notes how far a partition reaches, before the record's fate is known.
func (l *ledger) acknowledge(r record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ends == nil {
		l.ends = map[partition]int64{}
	}
	l.ends[r.partition] = max(l.ends[r.partition], r.Offset+1)
}

// end returns the offset after the last acknowledged one.
func (l *ledger) end(p partition) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ends[p]
}

func (l *ledger) settle(records []record, outcome fate, transaction string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range records {
		l.sent = append(l.sent, sent{r, outcome, transaction})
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
