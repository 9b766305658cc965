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

// logObject is an entry's .log, and the index through which it is read.
type logObject struct {
	segment.Archived
	reader *Reader
	object entry.Object
}

// block is the unit in which a .log is read and cached. It starts and ends at
// an element of the index, so it has whole batches and can be checked alone.
type block struct {
	log      *logObject
	from, to int64
}

func (v view) openLog(ctx context.Context, e manifest.Entry) (*logObject, error) {
	index, err := v.reader.index(ctx, entry.Index(v.partition, e))
	if err != nil {
		return nil, err
	}
	known := segment.Archived{Size: e.Log.Size, End: e.End, Index: segment.Index{Data: index, Base: e.First}}
	for _, epoch := range e.Epochs {
		known.Epochs = append(known.Epochs, segment.Epoch(epoch))
	}
	return &logObject{known, v.reader, entry.Log(v.partition, e)}, nil
}

// index returns a whole offset index or time index.
func (r *Reader) index(ctx context.Context, index entry.Object) ([]byte, error) {
	if index.Size <= 0 {
		return nil, nil
	}
	return cache.Get(ctx, r.cache, cache.Key{Name: index.Key}, cache.Immutable, r.indexLoader(index))
}

func (r *Reader) indexLoader(index entry.Object) cache.Loader[[]byte] {
	return func(ctx context.Context) ([]byte, int64, error) {
		data, err := r.downloads.read(ctx, index, 0, index.Size)
		if err == nil && !index.Matches(data) {
			err = index.Damaged(errors.New("its checksum is not the recorded one"))
		}
		return data, index.Size, err
	}
}

// blocks yields the blocks from the first that can have offset.
func (l *logObject) blocks(offset int64) iter.Seq[block] {
	return func(yield func(block) bool) {
		size := l.reader.blockSize()
		for from := l.boundary(l.Index.Find(offset) / size * size); from < l.Size; {
			to := l.boundary((from/size + 1) * size)
			if !yield(block{l, from, to}) {
				return
			}
			from = to
		}
	}
}

// boundary returns the first position, at or after the given one, where a block can start or end.
func (l *logObject) boundary(position int64) int64 {
	if position == 0 {
		return 0
	}
	if i := l.Index.From(position); i < l.Index.Len() {
		return min(l.Index.Position(i), l.Size)
	}
	return l.Size
}

// batches yields the checked batches that end after offset, and ends at an error.
func (l *logObject) batches(ctx context.Context, offset int64) iter.Seq2[segment.Batch, error] {
	return func(yield func(segment.Batch, error) bool) {
		for b := range l.blocks(offset) {
			for batch, err := range b.batches(ctx, offset) {
				if !yield(batch, err) || err != nil {
					return
				}
			}
		}
	}
}

func (b block) key() cache.Key { return cache.Key{Name: b.log.object.Key, From: b.from, To: b.to} }

// length is what a block takes in the cache: its bytes, and the header that follows.
func (b block) length() int64 { return min(b.to+segment.Overlap, b.log.Size) - b.from }

func (b block) parse(data []byte) *segment.Block {
	return &segment.Block{Archived: b.log.Archived, From: b.from, To: b.to, Data: data}
}

func (b block) batches(ctx context.Context, offset int64) iter.Seq2[segment.Batch, error] {
	return func(yield func(segment.Batch, error) bool) {
		data, err := cache.Get(ctx, b.log.reader.cache, b.key(), cache.Immutable, b.load)
		if err != nil {
			yield(segment.Batch{}, err)
			return
		}
		for batch, err := range b.parse(data).Batches(offset) {
			if err != nil {
				err = &blockError{b.log.object.Damaged(err), b.key()}
			}
			if !yield(batch, err) {
				return
			}
		}
	}
}

func (b block) load(ctx context.Context) ([]byte, int64, error) {
	length := b.length()
	data, err := b.log.reader.downloads.read(ctx, b.log.object, b.from, length)
	if err == nil && length == b.log.Size {
		err = b.checkWhole(data)
	}
	return data, length, err
}

// checkWhole uses the checksum of an object that is one block. It refuses the
// object only for damage that no batch shows, so that sound batches stay readable.
func (b block) checkWhole(data []byte) error {
	if b.log.object.Matches(data) {
		return nil
	}
	for _, err := range b.parse(data).Batches(0) {
		if err != nil {
			return nil //nolint:nilerr // whoever reads that batch gets the error
		}
	}
	return b.log.object.Damaged(errors.New("the checksum of the whole object does not match"))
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
