package erasure

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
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
	load := l.begin(partition, erasedBelow)
	err := eachRecord(ctx, partition, func(object store.Object) error { return load.add(ctx, object) })
	if err != nil {
		return nil, err
	}
	return load.finish(), nil
}

func (l Loader) begin(partition *manifest.Partition, erasedBelow int64) *loading {
	return &loading{Loader: l, partition: partition, erasedBelow: erasedBelow, digests: map[kind][]ownedDigest{}}
}

// Survey is what a partition's erasure records show with no key.
type Survey struct {
	// Keys are those of the records, also of shared ones that leave the partition out.
	Keys []string
	// End is the offset below which they cover anything, or 0. It is [math.MaxInt64] if one has lost its bounds to damage.
	End int64
}

// SurveyOf reads only the start of each record.
func SurveyOf(ctx context.Context, partition *manifest.Partition) (s Survey, _ error) {
	err := eachRecord(ctx, partition, func(object store.Object) error {
		r, err := loadHead(ctx, partition.Store(), object)
		s.Keys, s.End = append(s.Keys, object.Key), max(s.End, EndOf(boundsIn(r, partition)))
		if errors.Is(err, manifest.ErrDamaged) {
			s.End, err = math.MaxInt64, nil
		}
		return err
	})
	return s, err
}

// Exist reports whether a topic has any erasure record.
func Exist(ctx context.Context, s store.Store, cluster string, topic layout.Partition) (bool, error) {
	for object, err := range s.List(ctx, layout.ErasuresPrefix(cluster, topic.Topic, topic.TopicID)) {
		if err != nil {
			return false, fmt.Errorf("list the erasure records of %s: %w", topic.Topic, err)
		}
		if isRecord(object) {
			return true, nil
		}
	}
	return false, nil
}

func boundsIn(r record, partition *manifest.Partition) []Bound {
	return slices.DeleteFunc(r.Bounds, func(b Bound) bool { return b.Partition != partition.Index })
}

// eachRecord visits the records that a partition has alone, and those that it may share.
func eachRecord(ctx context.Context, partition *manifest.Partition, visit func(store.Object) error) error {
	shared := partition.Partition
	shared.Index = layout.AllPartitions
	for _, scope := range []layout.Partition{shared, partition.Partition} {
		for object, err := range partition.Store().List(ctx, layout.PartitionErasuresPrefix(partition.Cluster(), scope)) {
			if err == nil && isRecord(object) {
				err = visit(object)
			}
			if err != nil {
				return fmt.Errorf("read the erasure records of %s: %w", partition, err)
			}
		}
	}
	return nil
}

// isRecord passes over the object that some tools make for a folder.
func isRecord(object store.Object) bool { return strings.HasSuffix(object.Key, ".json") }

type loading struct {
	Loader
	partition   *manifest.Partition
	erasedBelow int64
	filter      Filter
	digests     map[kind][]ownedDigest
	bytes       int64
	// end is the highest end of the bounds, as they were recorded.
	end int64
	// stale is as in [Loader.LoadBoth], for the record that is being added.
	stale *manifest.Manifest
}

type ownedDigest struct {
	Digest
	erasure int32
}

func (l *loading) add(ctx context.Context, object store.Object) error {
	key, tooLarge := object.Key, l.MaxBytes > 0 && l.bytes+object.Size > l.MaxBytes
	var r record
	var err error
	if !tooLarge {
		r, _, err = codec.Load(ctx, l.partition.Store(), key)
	}
	var damage error
	if errors.Is(err, manifest.ErrDamaged) {
		damage = fmt.Errorf("%w; delete it, and run that erasure again", err)
	}
	if tooLarge || damage != nil { // Its bounds spare the offsets that it does not cover.
		r, err = loadHead(ctx, l.partition.Store(), object)
	}
	bounds := l.boundsOf(r)
	switch {
	case errors.Is(err, manifest.ErrDamaged):
		l.refuse(nil, fmt.Errorf("%w; delete it, and run that erasure again", err))
		return nil
	case errors.Is(err, store.ErrNotFound): // it was deleted since the listing, and counts as any other that is missing
		return nil
	case err != nil || len(bounds) == 0:
		return err
	case damage != nil:
		l.refuse(bounds, damage)
		return nil
	case tooLarge:
		l.refuse(bounds, fmt.Errorf("with %s they take more than %s, which is too much for an agent; run 'sediment backfill'",
			key, humanize.IBytes(uint64(l.MaxBytes))))
		return nil
	}
	l.bytes += object.Size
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

func (l *loading) boundsOf(r record) []Bound {
	bounds := boundsIn(r, l.partition)
	l.end = max(l.end, EndOf(bounds))
	if len(bounds) > 0 && l.stale != nil && !hasSeen(l.stale, r.Time, bounds) {
		return []Bound{{l.partition.Index, math.MaxInt64, math.MaxInt32}}
	}
	return bounds
}

// refuse takes nil for bounds that are unknown. Only a manifest then limits them.
func (l *loading) refuse(bounds []Bound, cause error) {
	if bounds == nil {
		bounds = []Bound{{l.partition.Index, l.erasedBelow, math.MaxInt32}}
		if l.erasedBelow == 0 {
			bounds[0].End = math.MaxInt64
		}
		l.end = max(l.end, bounds[0].End)
	}
	l.filter.unread = append(l.filter.unread, unreadErasure{bounds, fmt.Errorf("%w: %w", ErrUnreadable, cause)})
}

func (l *loading) finish() *Filter {
	if l.end < l.erasedBelow {
		prefix := layout.ErasuresPrefix(l.partition.Cluster(), l.partition.Topic, l.partition.TopicID)
		l.refuse(nil, fmt.Errorf("it is missing under %s; run that erasure again", prefix))
	}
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
