package archivebroker

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/layout"
)

// A client checks its position (KIP-320) when Metadata gives it a new leader epoch,
// and asks for Metadata when a request with its old epoch is fenced. So after a
// truncation the epoch must rise, and older ones must be fenced. It must never fall
// below one that a client knows, or the client ignores the Metadata.

const (
	// A Metadata request reads at most metadataLoads manifests, and waits for them for
	// metadataWait. Any other partition gets the last epoch that is known, at first 0.
	metadataLoads = 64
	metadataWait  = 500 * time.Millisecond
	// epochMaxAge is when Metadata reads the manifest of an idle partition again.
	// Its client may be fetching from another process, which has fenced it.
	epochMaxAge = 5 * time.Minute
	// maxClientEpoch leaves an epoch room to rise, whatever a client claims.
	maxClientEpoch = math.MaxInt32 / 2
)

// leaderEpoch is what the broker keeps of one partition.
type leaderEpoch struct {
	// current is what Metadata says. Requests with an epoch below oldestValid are fenced.
	current, oldestValid int32
	// lineage is from the last manifest, if observed is set.
	lineage  archive.Lineage
	observed bool
	checked  time.Time
}

// observe takes in a manifest's lineage. A clean election fences nobody.
func (e leaderEpoch) observe(l archive.Lineage) leaderEpoch {
	const firstGeneration = 1
	// The diverged entries may be gone already, so a new leader's new generation counts too.
	truncated := l.Generation != max(e.lineage.Generation, firstGeneration) && l.LeaderEpoch > e.lineage.LeaderEpoch ||
		!l.Truncated.IsZero() && !l.Truncated.Equal(e.lineage.Truncated)
	switch {
	case truncated && e.observed: // a repair, or a leader's second truncation, brings no new epoch
		e.oldestValid = max(l.LeaderEpoch, e.current+1)
	case truncated:
		e.oldestValid = max(l.LeaderEpoch, 0)
	}
	e.current, e.lineage, e.observed = max(e.current, e.oldestValid, l.LeaderEpoch), l, true
	return e
}

// leaderEpochs has the partitions that clients have asked about. It is safe for concurrent use.
type leaderEpochs struct {
	reader *archive.Reader

	mu         sync.Mutex
	partitions map[layout.Partition]leaderEpoch
}

func newLeaderEpochs(reader *archive.Reader) *leaderEpochs {
	return &leaderEpochs{reader: reader, partitions: map[layout.Partition]leaderEpoch{}}
}

// current never asks the store.
func (t *leaderEpochs) current(p layout.Partition) int32 {
	if !t.reader.HasEpochs() {
		return noEpoch
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.partitions[p].current
}

// raise takes in an epoch that a client knows. It can be above the manifest's if
// that was put back or repaired, or if the epochs have started again along the log.
func (t *leaderEpochs) raise(p layout.Partition, epoch int32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.partitions[p]; epoch > e.current && epoch <= maxClientEpoch {
		e.current = epoch
		t.partitions[p] = e
	}
}

// load brings a partition up to the manifest that the reader has.
func (t *leaderEpochs) load(ctx context.Context, p layout.Partition) (leaderEpoch, error) {
	lineage, err := t.reader.Lineage(ctx, p)
	if err != nil {
		return leaderEpoch{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	e := t.partitions[p].observe(lineage)
	e.checked = time.Now()
	t.partitions[p] = e
	return e, nil
}

// check returns errFenced if the partition was truncated since a client got its epoch.
// Call it after the read that it guards, so that it sees any truncation that the read saw.
//
// A higher epoch than the broker's passes. Kafka's UNKNOWN_LEADER_EPOCH would
// have the client wait for an epoch that the archive may never reach.
func (t *leaderEpochs) check(ctx context.Context, p layout.Partition, clientEpoch int32) error {
	if clientEpoch < 0 || !t.reader.HasEpochs() {
		return nil
	}
	e, err := t.load(ctx, p)
	switch {
	case err != nil:
		return err
	case clientEpoch < e.oldestValid:
		return errFenced
	case clientEpoch > e.current:
		t.raise(p, clientEpoch)
	}
	return nil
}

// refresh reads a few of the topics' manifests, so that over several requests all are read.
func (t *leaderEpochs) refresh(ctx context.Context, topics []archive.Topic) {
	if !t.reader.HasEpochs() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, metadataWait)
	defer cancel()
	var loads sync.WaitGroup
	for _, p := range t.takeDue(topics) {
		loads.Go(func() { _, _ = t.load(ctx, p) }) // a fetch of the partition meets any failure
	}
	loads.Wait()
}

// takeDue puts first the partitions that were never checked. One that fails waits its turn as the others do.
func (t *leaderEpochs) takeDue(topics []archive.Topic) []layout.Partition {
	t.mu.Lock()
	defer t.mu.Unlock()
	var unchecked, old []layout.Partition
	now := time.Now()
	for _, topic := range topics {
		for index := int32(0); index < topic.Partitions && len(unchecked) < metadataLoads; index++ {
			switch p := topic.Partition(index); {
			case t.partitions[p].checked.IsZero():
				unchecked = append(unchecked, p)
			case len(old) < metadataLoads && now.Sub(t.partitions[p].checked) >= epochMaxAge:
				old = append(old, p)
			}
		}
	}
	due := slices.Concat(unchecked, old)
	due = due[:min(len(due), metadataLoads)]
	for _, p := range due {
		e := t.partitions[p]
		e.checked = now
		t.partitions[p] = e
	}
	return due
}
