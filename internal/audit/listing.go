package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Object is one of an entry's objects, or a page.
type Object struct {
	Name             string
	Size, Generation int64
}

// IsLog reports whether the object holds records.
func (o Object) IsLog() bool {
	_, _, isLog := layout.ParseLogName(o.Name)
	return isLog
}

// Encoding returns that of a .log.
func (o Object) Encoding() string {
	_, encoding, _ := layout.ParseLogName(o.Name)
	return encoding
}

// IsPage reports whether the object is a page of entries.
func (o Object) IsPage() bool { return strings.HasSuffix(o.Name, ".json") }

// Stem returns the name that the objects of one entry share.
func (o Object) Stem() string {
	if stem, _, isLog := layout.ParseLogName(o.Name); isLog {
		return stem
	}
	return o.Name[:strings.LastIndexByte(o.Name, '.')]
}

// First returns the offset in the name of an entry's object, or -1 if that is too large to be one.
func (o Object) First() int64 {
	digits, _, _ := strings.Cut(o.Name, ".")
	offset, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return -1
	}
	return offset
}

// Listing is what lies under a partition's prefix, apart from the manifest.
type Listing struct {
	// Objects has, by name, those that Sediment has written.
	Objects map[string]Object
	// Foreign has the keys of the others.
	Foreign []string
}

// List lists a partition.
func List(ctx context.Context, partition *manifest.Partition) (Listing, error) {
	return listPrefixes(ctx, partition, []string{""})
}

// ListAround lists the objects of some data entries, which are in order, and of a few
// neighbours. The requests do not depend on the size of the rest of the partition.
func ListAround(ctx context.Context, partition *manifest.Partition, entries []manifest.Entry) (Listing, error) {
	var prefixes []string
	for _, e := range entries {
		// A name starts with an offset. Without the digits that vary most, at most 11 prefixes remain.
		offset, _, _ := strings.Cut(e.Stem, ".")
		varying := len(strconv.FormatInt(entries[len(entries)-1].First-entries[0].First, 10)) - 1
		prefixes = append(prefixes, offset[:len(offset)-varying])
	}
	return listPrefixes(ctx, partition, slices.Compact(prefixes))
}

func listPrefixes(ctx context.Context, partition *manifest.Partition, prefixes []string) (Listing, error) {
	listing := Listing{Objects: map[string]Object{}}
	for _, prefix := range prefixes {
		for object, err := range partition.Store().List(ctx, partition.Key(prefix)) {
			if err != nil {
				return Listing{}, fmt.Errorf("list %s: %w", partition.Key(prefix), err)
			}
			name := strings.TrimPrefix(object.Key, partition.Key(""))
			generation, ours := layout.Generation(name)
			if found := (Object{name, object.Size, generation}); ours && (found.IsPage() || found.First() >= 0) {
				listing.Objects[name] = found
			} else if name != layout.ManifestName {
				listing.Foreign = append(listing.Foreign, object.Key)
			}
		}
	}
	return listing, nil
}

// objectState is what a listing shows of an object that a manifest names.
type objectState int

const (
	present objectState = iota
	absent
	wrongSize
)

func (l Listing) state(name string, recorded manifest.Object) objectState {
	switch object, listed := l.Objects[name]; {
	case !listed:
		return absent
	case object.Size != recorded.Size:
		return wrongSize
	}
	return present
}

// HasAll reports whether each object of e is there, at its size.
func (l Listing) HasAll(e manifest.Entry) bool {
	for name, recorded := range e.Objects() {
		if l.state(name, recorded) != present {
			return false
		}
	}
	return true
}

// Unreadable returns the name of an object of e that is missing or has another
// size, or "". It passes over a missing empty object, which no reader asks for.
func (l Listing) Unreadable(e manifest.Entry) string {
	objects := e.Objects()
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		if state := l.state(name, objects[name]); state == wrongSize || state == absent && objects[name].Size > 0 {
			return name
		}
	}
	return ""
}

// EntryOf returns what the listing shows of the entry that a .log belongs to.
func (l Listing) EntryOf(log Object) entry.Unnamed {
	return entry.Unnamed{
		Stem: log.Stem(), Encoding: log.Encoding(), First: log.First(), LogSize: log.Size,
		IndexSize: l.Objects[log.Stem()+layout.IndexSuffix].Size, BatchesSize: l.Objects[log.Stem()+layout.BatchesSuffix].Size,
	}
}

// Ahead reports whether an object is of a generation that m has not reached, so
// that m cannot be the partition's newest manifest. A page may be one ahead,
// since it is written before the commit that raises the generation.
func (o Object) Ahead(m *manifest.Manifest) bool {
	if o.IsPage() {
		return o.Generation > m.Generation+1
	}
	return o.Generation > m.Generation
}
