package archive

import (
	"context"
	"errors"
	"iter"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// A lookup mostly needs one batch, so its blocks start small.
const firstLookupBlock, maxLookupBlock = 64 << 10, 2 << 20

var errWholeChecksum = errors.New("the checksum of the whole object does not match")

// logObject is an entry's .log, and the index through which it is read.
type logObject struct {
	reader *Reader
	entry  manifest.Entry
	object entry.Log
	index  entry.Object
	// name is the entry's own in the cache. Two entries can share a stored object.
	name string
}

func (v view) openLog(e manifest.Entry) *logObject {
	log := entry.NewLog(v.partition, e, v.reader.options.Keyring)
	log.Stored = log.Stored.Throttled(v.reader.downloads)
	return &logObject{v.reader, e, log, entry.Index(v.partition, e), v.partition.Key(e.Stem)}
}

func (l *logObject) openedItem() (cache.Key, cache.Loader[*entry.OpenLog]) {
	return cache.Key{Name: "opened " + l.name}, func(ctx context.Context) (*entry.OpenLog, int64, error) {
		opened, err := l.object.Open(ctx)
		if err != nil {
			return nil, 0, err
		}
		return opened, opened.Memory(), nil
	}
}

// prefetchOpened starts to open an encoded log.
func (l *logObject) prefetchOpened() {
	if l.object.Encoded() {
		key, load := l.openedItem()
		cache.Prefetch(l.reader.cache, key, load)
	}
}

func (l *logObject) open(ctx context.Context) (*entry.OpenLog, error) {
	if !l.object.Encoded() {
		return l.object.Open(ctx) // it takes no request
	}
	key, load := l.openedItem()
	return cache.Get(ctx, l.reader.cache, key, cache.Immutable, load)
}

// blockPlan is a range of a log that is about to be read. It starts and ends at
// an element of the index, so it has whole batches and can be checked alone.
type blockPlan struct {
	*logObject
	key cache.Key
	// These are nil if the range is the whole log. The index is then read beside it.
	part   *indexPart
	opened *entry.OpenLog
}

// stretched returns the most that a block of a size may have, since a small rest would cost a request of its own.
func stretched(size int64) int64 { return size + size/2 }

func (l *logObject) isOneBlock(size int64) bool { return l.object.Size <= stretched(size) }

// planBlock returns a block of about size bytes. It starts at a position, or later if
// offset lies further on, and may end before offset all the same.
func (l *logObject) planBlock(ctx context.Context, position, offset, size int64) (blockPlan, error) {
	plan := blockPlan{logObject: l, key: cache.Key{Name: l.name, To: l.object.Size}}
	if position == 0 && offset <= l.entry.First && l.isOneBlock(size) {
		return plan, nil
	}
	l.prefetchOpened()
	part, err := l.indexPart(ctx, position, offset)
	if err == nil {
		plan.opened, err = l.open(ctx)
	}
	if err != nil {
		return plan, err
	}
	plan.part, plan.key.From, plan.key.To = &part, max(position, part.find(offset)), part.to
	if plan.key.To-plan.key.From > stretched(size) {
		plan.key.To = part.boundary(plan.opened.EndNear(plan.key.From, plan.key.From+size))
	}
	if plan.key.From >= plan.key.To {
		return plan, l.index.Damaged(errors.New("its positions do not fit the log"))
	}
	return plan, nil
}

// Size counts the block's bytes, and its share of the index.
func (p blockPlan) Size(key cache.Key) int64 {
	const bytesPerIndexByte = 512
	return (key.To - key.From) * (bytesPerIndexByte + 1) / bytesPerIndexByte
}

// Load reads a range that lies within the plan.
func (p blockPlan) Load(ctx context.Context, key cache.Key) (_ *segment.Block, err error) {
	if p.part == nil {
		p.prefetchIndex()
	}
	b := &segment.Block{Archived: segment.Archived{Size: p.object.Size, End: p.entry.End}, From: key.From, To: key.To}
	b.Data, err = p.read(ctx, b.From, b.To)
	if err != nil {
		return nil, err
	}
	if p.part != nil {
		b.Index = p.part.between(b.From, b.To)
	} else {
		b.Index.Base = p.entry.First
		b.Index.Data, err = p.reader.index(ctx, p.index)
	}
	for _, epoch := range p.entry.Epochs {
		b.Epochs = append(b.Epochs, segment.Epoch(epoch))
	}
	if err == nil && int64(len(b.Data)) == b.Size && !p.object.Encoded() {
		err = p.checkWhole(b)
	}
	return b, err
}

// read leaves out the overlap of an encoded log, which needs none, and would take a further frame.
func (p blockPlan) read(ctx context.Context, from, to int64) (_ []byte, err error) {
	if from == 0 && to == p.object.Size && p.opened == nil {
		return p.object.ReadAll(ctx)
	}
	if p.opened == nil { // the cache has a part of the log already
		if p.opened, err = p.open(ctx); err != nil {
			return nil, err
		}
	}
	if !p.object.Encoded() {
		to = min(to+segment.Overlap, p.object.Size)
	}
	data, err := p.opened.Read(ctx, from, to-from)
	if errors.Is(err, ErrDamaged) { // it may lie in the bytes that the open log keeps
		key, _ := p.openedItem()
		p.reader.cache.Evict(key)
	}
	return data, err
}

// checkWhole uses the checksum of an object that is one block. It refuses the
// object only for damage that no batch shows, so that sound batches stay readable.
func (l *logObject) checkWhole(b *segment.Block) error {
	if l.object.Stored.Matches(b.Data) {
		return nil
	}
	for _, err := range b.Batches(0) {
		if err != nil {
			return nil //nolint:nilerr // whoever reads that batch gets the error
		}
	}
	return l.object.Stored.Damaged(errWholeChecksum)
}

// block is the unit in which a .log is read and cached. It stays in the cache until it is unpinned.
type block struct {
	*cache.Pin[*segment.Block]
	log *logObject
}

func (p blockPlan) pin(ctx context.Context) (block, error) {
	pin, err := cache.PinBlock(ctx, p.reader.cache, p.key, p)
	return block{pin, p.logObject}, err
}

func (b block) isLast() bool { return b.To >= b.log.object.Size }

// batches yields the block's checked batches that end after offset, and ends at an error.
func (b block) batches(ctx context.Context, offset int64) iter.Seq2[segment.Batch, error] {
	return func(yield func(segment.Batch, error) bool) {
		loaded, err := b.Wait(ctx)
		if err != nil {
			yield(segment.Batch{}, err)
			return
		}
		for batch, err := range loaded.Batches(offset) {
			if err != nil {
				err = &blockError{b.log.object.Stored.Damaged(err), b.Key}
			}
			if !yield(batch, err) {
				return
			}
		}
	}
}

// batches yields the checked batches that end after offset, and ends at an error. It reads nothing ahead.
func (l *logObject) batches(ctx context.Context, offset int64) iter.Seq2[segment.Batch, error] {
	return func(yield func(segment.Batch, error) bool) {
		for position, size := int64(0), int64(firstLookupBlock); position < l.object.Size; {
			size = min(size, maxLookupBlock, l.reader.largestBlock())
			plan, err := l.planBlock(ctx, position, offset, size)
			var b block
			if err == nil {
				b, err = plan.pin(ctx)
			}
			if err != nil {
				yield(segment.Batch{}, err)
			}
			if err != nil || !b.drain(ctx, offset, yield) {
				return
			}
			position, size = b.To, 4*size
		}
	}
}

// drain yields a block's batches, and unpins it. It reports whether more are wanted.
func (b block) drain(ctx context.Context, offset int64, yield func(segment.Batch, error) bool) bool {
	defer b.Unpin(true)
	for batch, err := range b.batches(ctx, offset) {
		if !yield(batch, err) || err != nil {
			return false
		}
	}
	return true
}

// blockError is damage in a block that the cache holds.
type blockError struct {
	error
	block cache.Key
}

func (e *blockError) Unwrap() error { return e.error }

// evictIfDamaged is told of each error that a caller gets. A damaged block is then
// read again, since the damage may have happened on the way, or been repaired.
func (r *Reader) evictIfDamaged(err error) error {
	if damage, ok := errors.AsType[*blockError](err); ok {
		r.cache.Evict(damage.block)
	}
	return err
}
