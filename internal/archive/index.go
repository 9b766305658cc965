package archive

import (
	"context"
	"errors"
	"slices"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	indexElementSize = 8
	// indexPartSize is as much of an offset index as covers 16 MiB of a log, or more.
	indexPartSize = 32 << 10
)

var errIndexChecksum = errors.New("its checksum is not the recorded one")

// index returns a whole offset index or time index.
func (r *Reader) index(ctx context.Context, index entry.Object) ([]byte, error) {
	if index.Size <= 0 {
		return nil, nil
	}
	return cache.Get(ctx, r.cache, cache.Key{Name: index.Key}, cache.Immutable, r.indexLoader(index, 0, index.Object))
}

// indexLoader reads what an index has from a position on, and holds it against its description.
func (r *Reader) indexLoader(index entry.Object, position int64, want manifest.Object) cache.Loader[[]byte] {
	return func(ctx context.Context) ([]byte, int64, error) {
		data, err := r.downloads.readIndex(ctx, index, position, want.Size)
		if err == nil && manifest.Describe(data) != want {
			err = index.Damaged(errIndexChecksum)
		}
		return data, want.Size, err
	}
}

// indexPart is the elements of an offset index that cover the positions [from, to) of its log.
type indexPart struct {
	segment.Index
	from, to int64
}

// find returns where to start reading for an offset.
func (p indexPart) find(offset int64) int64 { return max(p.from, p.Find(offset)) }

// boundary returns the first position, at or after the given one, where a block can end.
func (p indexPart) boundary(position int64) int64 {
	if i := p.From(position); i < p.Len() {
		return min(p.Position(i), p.to)
	}
	return p.to
}

// between returns a copy of the elements from one position up to and including another.
func (p indexPart) between(from, to int64) segment.Index {
	elements := p.Data[p.From(from)*indexElementSize : p.From(to+1)*indexElementSize]
	return segment.Index{Data: slices.Clone(elements), Base: p.Base}
}

// indexOutline lets a part of a large index be read alone, and checked. The indexes of a
// wide topic do not fit in the cache together: that of a 1 GiB segment has up to 2 MiB.
type indexOutline struct {
	// firsts has the first element of each part.
	firsts segment.Index
	parts  []manifest.Object
}

// partRange returns where part i lies in an index. It shares its last element with the next part.
func partRange(i int, indexSize int64) (from, to int64) {
	from = int64(i) * indexPartSize
	return from, min(from+indexPartSize+indexElementSize, indexSize)
}

func newIndexOutline(whole []byte, base int64) indexOutline {
	outline := indexOutline{firsts: segment.Index{Base: base}}
	for i := 0; i*indexPartSize+indexElementSize <= len(whole); i++ {
		from, to := partRange(i, int64(len(whole)))
		outline.firsts.Data = append(outline.firsts.Data, whole[from:from+indexElementSize]...)
		outline.parts = append(outline.parts, manifest.Describe(whole[from:to]))
	}
	return outline
}

func (l *logObject) outlineKey() cache.Key { return cache.Key{Name: "outline " + l.index.Key} }

// indexPart returns the part of the index that has a position, or a later part if that one ends before offset.
func (l *logObject) indexPart(ctx context.Context, position, offset int64) (indexPart, error) {
	r, part := l.reader, indexPart{Index: segment.Index{Base: l.entry.First}, to: l.object.Size}
	if l.index.Size <= indexPartSize {
		var err error
		part.Data, err = r.index(ctx, l.index)
		return part, err
	}
	outline, whole, err := l.outline(ctx)
	if err != nil {
		return part, err
	}
	firsts := outline.firsts
	i := max(firsts.From(max(position, firsts.Find(offset))+1)-1, 0)
	if i > 0 {
		part.from = firsts.Position(i)
	}
	if i+1 < firsts.Len() {
		part.to = min(firsts.Position(i+1), part.to)
	}
	from, to := partRange(i, l.index.Size)
	if whole != nil {
		part.Data = slices.Clone(whole[from:to]) // so that a caller who waits does not hold all of it
		return part, nil
	}
	key := cache.Key{Name: l.index.Key, From: from, To: to}
	part.Data, err = cache.Get(ctx, r.cache, key, cache.Immutable, r.indexLoader(l.index, from, outline.parts[i]))
	return part, err
}

// outline also returns the whole index, if that costs no further request.
func (l *logObject) outline(ctx context.Context) (outline indexOutline, whole []byte, err error) {
	c := l.reader.cache
	whole, _ = cache.Peek[[]byte](c, cache.Key{Name: l.index.Key})
	if outline, known := cache.Peek[indexOutline](c, l.outlineKey()); known {
		return outline, whole, nil
	}
	whole, err = l.reader.index(ctx, l.index)
	if err != nil {
		return outline, nil, err
	}
	outline, err = cache.Get(ctx, c, l.outlineKey(), cache.Immutable, func(context.Context) (indexOutline, int64, error) {
		outline := newIndexOutline(whole, l.entry.First)
		return outline, 3 * int64(len(outline.firsts.Data)), nil
	})
	return outline, whole, err
}

// prefetchIndex starts on the index, unless it has been read before.
func (l *logObject) prefetchIndex() {
	r := l.reader
	if _, known := cache.Peek[indexOutline](r.cache, l.outlineKey()); !known && l.index.Size > 0 {
		cache.Prefetch(r.cache, cache.Key{Name: l.index.Key}, r.indexLoader(l.index, 0, l.index.Object))
	}
}
