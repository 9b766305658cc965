package erasure

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// ErrUnreadable means that a writer cannot tell which records were erased at some offsets, and so must not store those.
var ErrUnreadable = errors.New("records were erased at these offsets, and the erasure's record cannot be read")

// Loader reads erasure records.
type Loader struct {
	// Keyring opens encrypted records. It may be nil.
	Keyring *keys.Keyring
	// MaxBytes, if above 0, is the most that is read for one partition. Further records count as unreadable.
	MaxBytes int64
}

// Load returns the filter for all of a partition's erasures. erasedBelow is that of its manifest, or 0 if that is lost.
// A record that is lost, damaged, too large or locked is no error here: the filter refuses the batches that it may cover.
func (l Loader) Load(ctx context.Context, partition *manifest.Partition, erasedBelow int64) (*Filter, error) {
	load := loading{Loader: l, partition: partition, erasedBelow: erasedBelow, digests: map[kind][]ownedDigest{}}
	shared := partition.Partition
	shared.Index = layout.AllPartitions
	for _, scope := range []layout.Partition{shared, partition.Partition} {
		for object, err := range partition.Store().List(ctx, layout.PartitionErasuresPrefix(partition.Cluster(), scope)) {
			if err == nil {
				err = load.add(ctx, object.Key, object.Size)
			}
			if err != nil {
				return nil, fmt.Errorf("read the erasure records of %s: %w", partition, err)
			}
		}
	}
	if load.filter.End() < erasedBelow {
		prefix := layout.ErasuresPrefix(partition.Cluster(), partition.Topic, partition.TopicID)
		load.refuse(nil, fmt.Errorf("it is missing under %s; run that erasure again", prefix))
	}
	return load.finish(), nil
}

type loading struct {
	Loader
	partition   *manifest.Partition
	erasedBelow int64
	filter      Filter
	digests     map[kind][]ownedDigest
	bytes       int64
}

type ownedDigest struct {
	Digest
	erasure int32
}

func (l *loading) add(ctx context.Context, key string, size int64) error {
	if l.bytes += size; l.MaxBytes > 0 && l.bytes > l.MaxBytes {
		l.refuse(nil, fmt.Errorf("with %s they take more than %s, which is too much for an agent; run 'sediment backfill'",
			key, humanize.IBytes(uint64(l.MaxBytes))))
		return nil
	}
	r, _, err := codec.Load(ctx, l.partition.Store(), key)
	if errors.Is(err, manifest.ErrDamaged) {
		l.refuse(nil, fmt.Errorf("%w; delete it, and run that erasure again", err))
		return nil
	}
	bounds := slices.DeleteFunc(r.Bounds, func(b Bound) bool { return b.Partition != l.partition.Index })
	if err != nil || len(bounds) == 0 {
		return err
	}
	digests, err := r.plainDigests(ctx, l.Keyring)
	if err != nil {
		l.refuse(bounds, fmt.Errorf("%s: %w", key, err))
		return ctx.Err()
	}
	k, erasure := kind{Salt(r.Salt), r.Headers}, int32(len(l.filter.erasures))
	l.filter.erasures = append(l.filter.erasures, bounds)
	all := slices.Grow(l.digests[k], len(digests)/len(Digest{}))
	for ; len(digests) >= len(Digest{}); digests = digests[len(Digest{}):] {
		all = append(all, ownedDigest{Digest(digests), erasure})
	}
	l.digests[k] = all
	return nil
}

// refuse takes nil for bounds that are unknown. Only a manifest then limits them.
func (l *loading) refuse(bounds []Bound, cause error) {
	if bounds == nil {
		bounds = []Bound{{l.partition.Index, l.erasedBelow, math.MaxInt32}}
		if l.erasedBelow == 0 {
			bounds[0].End = math.MaxInt64
		}
	}
	l.filter.unread = append(l.filter.unread, unreadErasure{bounds, fmt.Errorf("%w: %w", ErrUnreadable, cause)})
}

func (l *loading) finish() *Filter {
	for k, all := range l.digests {
		slices.SortFunc(all, func(a, b ownedDigest) int { return compareDigests(a.Digest, b.Digest) })
		digests, erasures := make([]Digest, len(all)), make([]int32, len(all))
		for i, d := range all {
			digests[i], erasures[i] = d.Digest, d.erasure
		}
		l.filter.indexes = append(l.filter.indexes, newIndex(k, digests, erasures))
	}
	filter := l.filter // a copy, so that the rest can be freed
	return &filter
}
