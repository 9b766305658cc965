package cache

import (
	"cmp"
	"context"
	"slices"
	"sort"
)

// Blocks says how to load any range of one object. The cache shares blocks of
// whatever sizes its callers choose, so a caller can get another range than it asked for.
type Blocks[T any] interface {
	// Size returns the memory that a range will take.
	Size(Key) int64
	Load(context.Context, Key) (T, error)
}

// Pin keeps a block in the cache, loading or loaded.
type Pin[T any] struct {
	// Key is the block's range. It has the first byte that was asked for.
	Key
	// Size is the memory that the block takes.
	Size int64

	cache *Cache
	item  *item
}

// PinLimit returns how much may be pinned at once. The rest is for metadata, and for blocks that may be read again.
func (c *Cache) PinLimit() int64 { return c.limit * 3 / 4 }

// PinBlock pins the block that has wanted.From. If there is none, it starts to load wanted,
// up to where the next block begins. While there is no room, callers wait in the order of their coming.
func PinBlock[T any](ctx context.Context, c *Cache, wanted Key, blocks Blocks[T]) (*Pin[T], error) {
	select {
	case c.firstInLine <- struct{}{}:
		defer func() { <-c.firstInLine }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		if pin := pinWithin(c, c.PinLimit(), wanted, blocks); pin != nil {
			return pin, nil
		}
		select {
		case <-c.unpinned:
		case <-c.ctx.Done():
			return nil, context.Cause(c.ctx)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// TryPinBlock is [PinBlock] for a block that nobody waits for yet. It returns nil
// rather than take the last eighth of the room, or pass a caller that waits.
func TryPinBlock[T any](c *Cache, wanted Key, blocks Blocks[T]) *Pin[T] {
	if len(c.firstInLine) > 0 {
		return nil
	}
	return pinWithin(c, c.PinLimit()*7/8, wanted, blocks)
}

func pinWithin[T any](c *Cache, limit int64, wanted Key, blocks Blocks[T]) *Pin[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	it, missing := c.findBlock(wanted)
	isNew := it == nil
	if isNew {
		it = &item{key: missing, size: blocks.Size(missing) + itemOverhead, block: true}
	}
	if it.pins == 0 {
		// A batch that is larger than the cache must still be read, alone.
		if c.pinned > 0 && c.pinned+it.size > limit {
			return nil
		}
		c.pinned += it.size
		c.evictable.remove(it)
	}
	it.pins++
	if isNew {
		c.size += it.size
		c.shrink()
		c.start(it, func(ctx context.Context) result {
			value, err := blocks.Load(ctx, it.key)
			return result{value: value, err: err}
		})
	}
	return &Pin[T]{it.key, it.size, c, it}
}

// Wait returns the block once it has loaded. A loaded one is returned even if ctx has ended.
func (p *Pin[T]) Wait(ctx context.Context) (value T, _ error) {
	if !p.Done() {
		select {
		case <-p.item.done:
		case <-ctx.Done():
			return value, ctx.Err()
		}
	}
	value, _ = p.item.result.value.(T)
	return value, p.item.result.err
}

// Done reports whether the load has ended.
func (p *Pin[T]) Done() bool {
	select {
	case <-p.item.done:
		return true
	default:
		return false
	}
}

// Failed reports whether the load has ended with an error.
func (p *Pin[T]) Failed() bool { return p.Done() && p.item.result.err != nil }

// Unpin must be called once. After the last pin, a load is canceled, and a loaded
// block is evicted: at once, or with keep when its room is needed.
func (p *Pin[T]) Unpin(keep bool) {
	c, it := p.cache, p.item
	c.mu.Lock()
	defer c.mu.Unlock()
	it.pins--
	if it.pins > 0 {
		return
	}
	c.pinned -= it.size
	select {
	case c.unpinned <- struct{}{}:
	default:
	}
	if keep && it.isLoaded() && c.items[it.key] == it {
		c.evictable.add(it)
		c.shrink()
		return
	}
	if it.cancel != nil {
		it.cancel()
	}
	c.remove(it)
}

// findBlock returns the block that has wanted.From, or else the part of wanted before the next block.
func (c *Cache) findBlock(wanted Key) (_ *item, missing Key) {
	blocks := c.blocks[wanted.Name]
	after := sort.Search(len(blocks), func(i int) bool { return blocks[i].key.From > wanted.From })
	if after > 0 && blocks[after-1].key.To > wanted.From {
		return blocks[after-1], Key{}
	}
	if after < len(blocks) {
		wanted.To = min(wanted.To, blocks[after].key.From)
	}
	return nil, wanted
}

func (c *Cache) blockIndex(it *item) (int, bool) {
	return slices.BinarySearchFunc(c.blocks[it.key.Name], it.key.From, func(other *item, from int64) int {
		return cmp.Compare(other.key.From, from)
	})
}

func (c *Cache) addBlock(it *item) {
	i, _ := c.blockIndex(it)
	c.blocks[it.key.Name] = slices.Insert(c.blocks[it.key.Name], i, it)
}

func (c *Cache) removeBlock(it *item) {
	i, found := c.blockIndex(it)
	if !it.block || !found {
		return
	}
	c.blocks[it.key.Name] = slices.Delete(c.blocks[it.key.Name], i, i+1)
	if len(c.blocks[it.key.Name]) == 0 {
		delete(c.blocks, it.key.Name)
	}
}
