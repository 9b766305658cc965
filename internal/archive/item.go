package archive

import (
	"container/list"
	"context"
	"time"

	"github.com/sediment-kafka/sediment/internal/transaction"
	"github.com/sediment-kafka/sediment/manifest"
)

// cacheKey is an object's key, and for a block of a .log its positions.
type cacheKey struct {
	object   string
	from, to int64
}

// content is what was read. One field is set, besides the size.
type content struct {
	size         int64
	bytes        []byte
	manifest     *manifest.Manifest
	branches     []branch // goes with manifest
	entries      []manifest.Entry
	transactions manifest.Transactions
	ids          map[string][]string
	topic        Topic
	compacted    bool
	rewound      string
	finder       *transaction.Finder
	stable       int64
	// stale means that the store has failed to confirm it. See [Reader.recall].
	stale bool
}

// loader reads an item. Its context is the cache's, never a caller's.
type loader func(context.Context) (content, error)

type item struct {
	key cacheKey
	// content and err are set when done is closed.
	done    chan struct{}
	content content
	err     error
	loaded  time.Time
	// place is in the cache's order, or nil while the item loads.
	place *list.Element
	// ahead is the size of an item that was read ahead, until a caller wants it.
	ahead int64
}
