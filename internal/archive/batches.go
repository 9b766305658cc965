package archive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const scanFetchBytes = 1 << 20

// Scan says which batches [Reader.Batches] yields.
type Scan struct {
	Partition layout.Partition
	manifest.Range
	// Entries are from [Reader.Served]. Only their markers count, so that a scan
	// gives the same batches again after the archive has grown. See [Served.Below].
	Entries []Served
	// Gaps are left out, and lose the transactions that reach them, even once they are filled.
	Gaps []manifest.Range
	// Damaged are left out. An unreadable .txn object among them counts as a gap.
	// Each ends where an entry once did, and with Uncommitted also starts where one did.
	Damaged []manifest.Range
	// Uncommitted also yields the batches of transactions that are aborted, open or lost.
	Uncommitted bool
	// OnRead, if set, is told of each count of bytes that has been read.
	OnRead func(bytes int64)

	// edges are those of Gaps and Damaged, in order.
	edges []int64
}

// Batch is a whole, checked batch. Its bytes are shared: do not change them.
type Batch struct {
	segment.Batch
	// Wanted is those of its offsets that the scan asks for.
	Wanted manifest.Range
	TxnEnd
}

// EntryError is an [ErrDamaged] that ends a scan. A later scan can list the offsets as damaged.
type EntryError struct {
	// Range is what the damaged entry shows. It may lie past the scan, if it has a marker.
	manifest.Range
	// Offset is the first of those that the scan could not use.
	Offset int64
	Err    error
}

func (e *EntryError) Error() string { return e.Err.Error() }
func (e *EntryError) Unwrap() error { return e.Err }

// entryError blames e from an offset on, unless err is a failure that may pass.
func entryError(e Served, offset int64, err error) error {
	if _, blamed := errors.AsType[*EntryError](err); blamed || !errors.Is(err, ErrDamaged) {
		return err
	}
	return &EntryError{e.Shown, offset, err}
}

func contains(ranges []manifest.Range, offset int64) bool {
	return slices.ContainsFunc(ranges, func(r manifest.Range) bool { return r.First <= offset && offset < r.End })
}

// Batches yields a partition's committed batches in order, transaction markers
// included, and ends at an error. Unlike [Session.Fetch] it reads past an open transaction.
func (r *Reader) Batches(ctx context.Context, scan Scan) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		session := r.NewSession()
		defer session.Close()
		rest := scan
		rest.edges = scan.findEdges()
		for attempts := 1; ; attempts++ {
			err := rest.run(ctx, session, func(b Batch) bool {
				rest.First, attempts = b.Wanted.End, 0
				return !rest.yields(b) || yield(b, nil)
			})
			again := false
			if errors.Is(err, store.ErrNotFound) && attempts <= reloads {
				again, err = rest.reload(ctx, r, err)
			}
			if err != nil {
				yield(Batch{}, err)
			}
			if !again {
				return
			}
		}
	}
}

func (s *Scan) yields(b Batch) bool { return b.Outcome == TxnCommitted || s.Uncommitted }

// reload takes the entries that a merge or an erasure has put in place of
// the scan's. If no commit explains a missing object, it returns that error.
func (s *Scan) reload(ctx context.Context, r *Reader, missing error) (again bool, _ error) {
	last := s.Entries[len(s.Entries)-1]
	from, horizon := max(s.First, s.Entries[0].Shown.First), last.Shown.End
	bounds, entries, err := r.ServedNow(ctx, s.Partition, from)
	if err != nil {
		return false, err
	}
	entries = slices.DeleteFunc(entries, func(e Served) bool { return e.Shown.First >= horizon })
	if bounds.Start > from || bounds.End < horizon || len(entries) == 0 || entries[0].revision == last.revision ||
		slices.ContainsFunc(entries, s.isNewGap) {
		return false, missing
	}
	entries[len(entries)-1] = entries[len(entries)-1].Below(horizon)
	s.Entries = entries
	return true, nil
}

func (s *Scan) isNewGap(e Served) bool {
	hadData := func(old Served) bool { return old.Kind != manifest.Gap && old.Shown.Intersect(e.Shown).Len() > 0 }
	return e.Kind == manifest.Gap && slices.ContainsFunc(s.Entries, hadData)
}

// run calls visit with each batch, whatever its outcome, until that returns false.
func (s Scan) run(ctx context.Context, session *Session, visit func(Batch) bool) error {
	// A transaction that outlasts the entries is open, not lost, even where they end a
	// diverged log: no later marker can be taken for its own.
	s.Entries = slices.Clone(s.Entries)
	if n := len(s.Entries); n > 0 {
		s.Entries[n-1].Last = false
	}
	r, passed := session.reader, map[int64]int64{}
	for _, whole := range s.Entries {
		for _, e := range s.split(whole) {
			wanted := e.Shown.Intersect(s.Range)
			if wanted.Len() == 0 || contains(s.Gaps, wanted.First) {
				continue
			}
			v := view{reader: r, partition: e.Partition}
			if e.predecessor != nil {
				v = *e.predecessor
			}
			if e.Kind == manifest.Gap && !r.options.SkipGaps {
				return gapError(v.partition, e.Shown)
			}
			if e.Kind != manifest.Data {
				continue
			}
			scan := entryScan{Scan: s, view: v, session: session, entry: e, passed: passed}
			if more, err := scan.run(ctx, wanted, visit); err != nil || !more {
				return err
			}
		}
	}
	return nil
}

// split cuts an entry at the edges of what the scan leaves out. That may since have been filled, and merged.
func (s *Scan) split(e Served) (parts []Served) {
	inside, _ := slices.BinarySearch(s.edges, e.Shown.First+1)
	for _, edge := range s.edges[inside:] {
		if e.Kind != manifest.Data || edge >= e.Shown.End {
			break
		}
		parts, e = append(parts, e.Below(edge)), e.from(edge)
	}
	return append(parts, e)
}

func (s *Scan) findEdges() (edges []int64) {
	for _, gap := range s.Gaps {
		edges = append(edges, gap.First, gap.End)
	}
	for _, damaged := range s.Damaged {
		edges = append(edges, damaged.End)
		if s.Uncommitted { // otherwise it may start inside a damaged entry, whose headers cannot be read
			edges = append(edges, damaged.First)
		}
	}
	slices.Sort(edges)
	return slices.Compact(edges)
}

// entryScan is the part of a scan that reads one entry.
type entryScan struct {
	Scan
	view    view
	session *Session
	entry   Served
	// passed has, for a producer, the offset up to which no later entry ends its transaction. It lasts for the scan.
	passed map[int64]int64

	// These are by the producer's id as it is served, and are filled when first needed.
	aborted map[int64][]manifest.AbortedTransaction
	open    map[int64]manifest.OpenTransaction
	ends    map[int64]TxnEnd
}

// run reports false if yield did.
func (s *entryScan) run(ctx context.Context, wanted manifest.Range, yield func(Batch) bool) (more bool, _ error) {
	for offset := wanted.First; offset < wanted.End && !contains(s.Damaged, offset); {
		// The reader serves from its cache even after the context has ended.
		if err := ctx.Err(); err != nil {
			return false, err
		}
		fetched, err := s.session.serve(ctx, request{partition: s.Partition, offset: offset, maxBytes: scanFetchBytes, withEmpty: true})
		if err != nil {
			return false, entryError(s.entry, offset, err)
		}
		if fetched.Next <= offset {
			return false, fmt.Errorf("the archive no longer has offset %d of %s", offset, s.view.partition)
		}
		for b := range segment.Split(fetched.Batches, offset) {
			if b.First >= wanted.End || contains(s.Damaged, max(b.First, offset)) {
				return true, nil
			}
			offsets := wanted.Intersect(manifest.Range{First: b.First, End: b.End})
			end, err := s.txnEnd(ctx, b)
			if err != nil {
				return false, entryError(s.entry, offsets.First, err)
			}
			if !yield(Batch{b, offsets, end}) {
				return false, nil
			}
		}
		if s.OnRead != nil {
			s.OnRead(int64(len(fetched.Batches)))
		}
		offset = fetched.Next
	}
	return true, nil
}

func (s *entryScan) txnEnd(ctx context.Context, b segment.Batch) (TxnEnd, error) {
	if !b.Transactional || b.IsControl() {
		return TxnEnd{TxnCommitted, segment.None}, nil
	}
	if err := s.indexTransactions(ctx); err != nil {
		return TxnEnd{}, err
	}
	producer, _ := b.Producer()
	aborts := s.aborted[producer]
	i := sort.Search(len(aborts), func(i int) bool { return aborts[i].Marker > b.First })
	if i < len(aborts) && aborts[i].First <= b.First {
		return TxnEnd{TxnAborted, segment.None}, nil
	}
	open, isOpen := s.open[producer]
	if !isOpen || b.First < open.First {
		return TxnEnd{TxnCommitted, segment.None}, nil
	}
	if _, known := s.ends[producer]; !known {
		load := func(e Served) (manifest.Transactions, error) { return s.laterTransactions(ctx, e) }
		later := s.entriesFrom(ctx, max(s.entry.counted.End, s.passed[producer]))
		end, passed, err := followTransaction(s.entry, open.Producer, later, load)
		if errors.Is(err, errMarkersLost) {
			end, err = TxnEnd{TxnLost, segment.None}, nil
		}
		if err != nil {
			return TxnEnd{}, err
		}
		if s.entry.predecessor != nil && end.LaterMarker >= s.view.End {
			end.LaterMarker = segment.None // that offset has another record in this log
		}
		s.ends[producer] = end
		if passed > 0 {
			s.passed[producer] = passed
		}
	}
	return s.ends[producer], nil
}

func (s *entryScan) indexTransactions(ctx context.Context) error {
	if s.ends != nil {
		return nil
	}
	t, err := s.transactions(ctx, s.entry)
	s.aborted, s.open = map[int64][]manifest.AbortedTransaction{}, map[int64]manifest.OpenTransaction{}
	s.ends = map[int64]TxnEnd{}
	for _, a := range t.Aborted {
		producer := s.view.link.producer(a.Producer)
		s.aborted[producer] = append(s.aborted[producer], a)
	}
	for _, o := range t.Open {
		s.open[s.view.link.producer(o.Producer)] = o
	}
	return err
}

// entriesFrom yields the entries that end after offset, and whose markers count for this entry's transactions.
func (s *entryScan) entriesFrom(ctx context.Context, offset int64) iter.Seq2[Served, error] {
	later := func(yield func(Served, error) bool) {
		for _, e := range s.Entries[sort.Search(len(s.Entries), func(i int) bool { return s.Entries[i].Shown.End > offset }):] {
			if !yield(e, nil) {
				return
			}
		}
	}
	if s.entry.predecessor != nil {
		later = s.view.untilHorizon(ctx, offset)
	}
	return func(yield func(Served, error) bool) {
		for whole, err := range later {
			if errors.Is(err, store.ErrNotFound) {
				err = fmt.Errorf("%s is %w: %w", s.view.partition, ErrDamaged, err)
			}
			for _, e := range s.split(whole) {
				if e.Shown.Len() > 0 && contains(s.Gaps, e.Shown.First) {
					e.Kind = manifest.Gap
				}
				if (err != nil || e.counted.End > offset) && !yield(e, err) {
					return
				}
			}
		}
	}
}

var errMarkersLost = errors.New("the markers of an entry that is left out cannot be read")

func (s *entryScan) laterTransactions(ctx context.Context, e Served) (manifest.Transactions, error) {
	t, err := s.transactions(ctx, e)
	if e.Shown.Len() == 0 { // it lies past a joint, where no scan can leave it out, so the blame falls on the entry that needs it
		return t, err
	}
	if errors.Is(err, ErrDamaged) && contains(s.Damaged, e.Shown.End-1) {
		return t, errMarkersLost
	}
	return t, entryError(e, e.Shown.First, err)
}

// transactions takes a missing object for damage. [Scan.reload] may yet find that it was replaced.
func (s *entryScan) transactions(ctx context.Context, e Served) (manifest.Transactions, error) {
	t, err := s.view.transactions(ctx, e)
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("%s is %w: %w", s.view.partition, ErrDamaged, err)
	}
	return t, err
}
