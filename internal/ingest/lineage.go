package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

// ErrOtherLineage means that a log and the archive hold different records at the same offsets.
var ErrOtherLineage = errors.New("this replica's log is not the one that is archived")

// EpochOffset is an offset and a leader epoch.
type EpochOffset struct {
	Offset int64
	Epoch  int32
}

// CheckLineage compares the source below offset bound with the archive. Two logs
// that have one epoch at one offset are the same up to there, so a few offsets
// decide it. They are looked up in the batches, because retention rewrites the
// broker's own list of epochs. It writes nothing.
func (p *Partition) CheckLineage(ctx context.Context, bound int64) error {
	segments := p.job.Source.Segments()
	if len(segments) == 0 || bound <= segments.Start() || p.current.Totals().Entries == 0 {
		return nil
	}
	edges, err := p.epochEdges(ctx, manifest.Range{First: segments.Start(), End: bound})
	if err != nil {
		return err
	}
	if err := segments.checkEdges(edges, bound); err != nil {
		return err
	}
	return p.staleIfReplaced(ctx, p.checkInsideMerged(ctx, bound))
}

// checkInsideMerged compares the source's last batch below bound with the archive's, if that lies in a merged
// entry. Such an entry says where each epoch starts, and no longer where the one before it had its last batch.
func (p *Partition) checkInsideMerged(ctx context.Context, bound int64) error {
	s, _ := p.job.Source.Segments().At(bound - 1)
	ours, err := s.Find(bound - 1)
	if AsDamage(err) != nil { // the upload reports it, if it matters
		return nil
	}
	if err != nil || ours.Epoch == segment.None || ours.First >= bound {
		return err
	}
	offset := min(ours.End, bound) - 1
	e, err := p.entryAt(ctx, offset)
	later := sort.Search(len(e.Epochs), func(i int) bool { return e.Epochs[i].First > offset })
	if err != nil || e.Merges == 0 || later == 0 || e.Epochs[later-1].Epoch == ours.Epoch {
		return err
	}
	// Compaction may have removed that epoch from the archive's copy, so it takes a batch to contradict it.
	theirs, err := headerAt(ctx, entry.NewLog(p.archived, e, nil), offset)
	if err == nil && theirs.Size > 0 && theirs.First <= offset && theirs.Epoch != segment.None {
		return fmt.Errorf("%w: their leader epochs disagree at offset %d", ErrOtherLineage, offset)
	}
	return err
}

func (segments Segments) checkEdges(edges []EpochOffset, bound int64) error {
	for i, edge := range edges {
		if agrees, err := segments.agreeWith(edge, bound); err != nil {
			return err
		} else if agrees {
			continue
		}
		if i > 0 { // narrow it down from the last one that agreed
			from := edges[i-1]
			edge.Offset = from.Offset + int64(sort.Search(int(edge.Offset-from.Offset), func(n int) bool {
				agrees, _ := segments.agreeWith(EpochOffset{from.Offset + int64(n), from.Epoch}, bound)
				return !agrees
			}))
		}
		return fmt.Errorf("%w: their leader epochs disagree at offset %d", ErrOtherLineage, edge.Offset)
	}
	return nil
}

// CheckPrefix is [Partition.CheckLineage] for a source whose offsets below bound are all archived.
// It compares only those, so it passes a log whose epochs have started again. It also compares the
// batches that end at bound, which differ under one epoch if the cluster was put back to an earlier state.
func (p *Partition) CheckPrefix(ctx context.Context, bound int64) error {
	segments := p.job.Source.Segments()
	edges, err := p.epochEdges(ctx, manifest.Range{First: segments.Start(), End: bound})
	if err != nil {
		return err
	}
	edges = slices.DeleteFunc(edges, func(edge EpochOffset) bool { return edge.Offset >= bound })
	if len(edges) > 0 {
		edges = append(edges, EpochOffset{bound - 1, edges[len(edges)-1].Epoch})
	}
	edges = slices.DeleteFunc(edges, func(edge EpochOffset) bool { return edge.Offset < segments.Start() })
	if err := segments.checkEdges(edges, bound); err != nil {
		return err
	}
	found, err := p.compareBatchAt(ctx, bound-1)
	if found == rewritten {
		return fmt.Errorf("%w: they have different records at offset %d", ErrOtherLineage, bound-1)
	}
	return p.staleIfReplaced(ctx, err)
}

// epochEdges returns the first and last archived offset of each epoch in and next to r.
func (p *Partition) epochEdges(ctx context.Context, r manifest.Range) (edges []EpochOffset, _ error) {
	add := func(offset int64, epoch int32) {
		if n := len(edges); n >= 2 && edges[n-2].Epoch == epoch {
			edges = edges[:n-1]
		}
		edges = append(edges, EpochOffset{offset, epoch})
	}
	for e, err := range p.archived.Entries(ctx, p.current, min(r.First, p.current.End)-1) {
		if err != nil {
			return nil, p.staleIfReplaced(ctx, err)
		}
		for _, epoch := range e.Epochs {
			add(epoch.First, epoch.Epoch)
		}
		if n := len(e.Epochs); n > 0 {
			add(e.End-1, e.Epochs[n-1].Epoch)
			if e.End >= r.End {
				break
			}
		}
	}
	// A merged entry reaches far from r, and the epochs may have started again on the way.
	first := sort.Search(len(edges), func(i int) bool { return edges[i].Offset > r.First })
	last := sort.Search(len(edges), func(i int) bool { return edges[i].Offset >= r.End-1 })
	if last > 0 && last < len(edges) && edges[last].Offset >= r.End && edges[last].Epoch < edges[last-1].Epoch {
		edges[last] = EpochOffset{edges[last].Offset - 1, edges[last-1].Epoch}
	}
	return edges[min(max(first-1, 0), last):min(last+1, len(edges))], nil
}

// agreeWith reports whether the log's batch nearest to an archived offset can be of the same history.
func (segments Segments) agreeWith(archived EpochOffset, bound int64) (bool, error) {
	offset := min(archived.Offset, bound-1)
	s, _ := segments.At(offset)
	batch, err := s.Find(offset)
	switch {
	case AsDamage(err) != nil: // the upload reports it, if it matters
		return true, nil
	case err != nil:
		return false, err
	case batch.Epoch == segment.None:
		return true, nil
	case batch.End <= archived.Offset:
		return batch.Epoch <= archived.Epoch, nil
	case batch.First > archived.Offset:
		return batch.Epoch >= archived.Epoch, nil
	}
	return batch.Epoch == archived.Epoch, nil
}

// comparison is how the archive's last batch compares with the source's at that offset.
type comparison int

const (
	undecided comparison = iota
	sameBatch
	// rewritten means other records under the same leader epoch. One leader
	// never writes an offset twice, so the epoch has been used twice.
	rewritten
)

// batchIdentity is how many bytes hold a batch's offset, length, epoch and checksum.
const batchIdentity = 21

// compareLastBatch usually costs one small read. A batch that cannot be read decides
// nothing: the epochs still do, and an unreadable object must not stop uploads.
// The only error is [manifest.ErrStale].
func (p *Partition) compareLastBatch(ctx context.Context) (comparison, error) {
	found, err := p.compareBatchAt(ctx, p.current.End-1)
	if err = p.staleIfReplaced(ctx, err); errors.Is(err, manifest.ErrStale) {
		return undecided, err
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, watcher.ErrGone) {
		p.job.Log.Warn().Err(err).Msg("cannot compare the archive's last batch with the broker's; going by leader epochs alone")
	}
	return found, nil
}

// compareBatchAt compares the batches that have offset. That takes one read if the offset is the last of its entry.
func (p *Partition) compareBatchAt(ctx context.Context, offset int64) (comparison, error) {
	s, found := p.job.Source.Segments().At(offset)
	if !found || s.Dropped { // A dropped segment may be of a history that the broker has left.
		return undecided, nil
	}
	e, err := p.entryAt(ctx, offset)
	if err != nil || e.Kind != manifest.Data {
		return undecided, err
	}
	local, err := s.File.Open()
	if err != nil {
		return undecided, err
	}
	defer local.Close()
	ours, err := readBatch(local.File, offset)
	if AsDamage(err) != nil { // the archive's copy came from a sound one
		return undecided, nil
	}
	if err != nil || ours.Size == 0 {
		return undecided, err
	}
	archived := entry.NewLog(p.archived, e, nil)
	if !archived.Encoded() && ours.End == offset+1 && ours.Size <= archived.Size {
		identity, err := archived.Stored.Read(ctx, archived.Size-ours.Size, batchIdentity)
		if err != nil {
			return undecided, err
		}
		if bytes.Equal(identity, ours.identity) {
			return sameBatch, nil
		}
	}
	theirs, err := headerAt(ctx, archived, offset)
	if err != nil || theirs.Size == 0 {
		return undecided, err
	}
	cleaned := theirs.First < max(p.current.ErasedBelow, p.current.Floor)
	return compareHeaders(ours.Header, theirs, offset, cleaned), nil
}

// headerAt returns an entry's first batch that ends after offset, or the zero one. That needs no key.
func headerAt(ctx context.Context, archived entry.Log, offset int64) (segment.Header, error) {
	headers, done, err := archived.Headers(ctx, offset)
	defer done()
	if err != nil {
		return segment.Header{}, err
	}
	header, err := headers.Next()
	if errors.Is(err, io.EOF) {
		return segment.Header{}, nil
	}
	return header, err
}

// compareHeaders compares a batch with the archive's at one of its offsets.
// cleaned means that an erasure or a repack may have taken records out of the archive's.
func compareHeaders(ours, theirs segment.Header, offset int64, cleaned bool) comparison {
	sameOrigin := theirs.Epoch != segment.None && theirs.Epoch == ours.Epoch && theirs.First == ours.First && theirs.End == ours.End
	switch {
	case theirs.SameBatch(ours):
		return sameBatch
	case cleaned && sameOrigin && theirs.Records < theirs.End-theirs.First: // nothing else is left to compare
		return sameBatch
	case theirs.First <= offset && whole(ours) && whole(theirs) && theirs.Epoch == ours.Epoch && theirs.MaxTime != ours.MaxTime:
		return rewritten
	}
	return undecided
}

// whole reports whether a batch has an epoch, and the largest timestamp that
// it was written with. Compaction changes that only by removing some of several records,
// and an erasure also by removing the only one. A restore can put such a batch on a broker.
func whole(b segment.Header) bool {
	return b.Epoch != segment.None && (b.Records == b.End-b.First || b.End-b.First == 1 && b.MaxTime != segment.None)
}

// checkedBatch is one batch that has passed its checksum.
type checkedBatch struct {
	segment.Header
	identity []byte
}

// readBatch returns the batch that has offset, or the zero one.
func readBatch(file segment.File, offset int64) (b checkedBatch, _ error) {
	found, err := file.Find(offset)
	if err != nil || found.First > offset || found.End <= offset {
		return b, err
	}
	batch := io.NewSectionReader(file.Data, found.Position, file.Size-found.Position)
	walker, err := segment.File{Data: batch, Size: batch.Size(), Base: found.First}.Walk(0)
	if err != nil {
		return b, err
	}
	if b.Header, err = walker.Next(); err != nil {
		return b, err
	}
	b.identity = make([]byte, batchIdentity)
	_, err = io.ReadFull(batch, b.identity)
	return b, err
}
