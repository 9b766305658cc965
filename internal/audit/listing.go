package audit

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// Object is one of an entry's objects, or a page.
type Object struct {
	Name             string
	Size, Generation int64
}

// IsLog reports whether the object holds records.
func (o Object) IsLog() bool { return strings.HasSuffix(o.Name, layout.LogSuffix) }

// IsPage reports whether the object is a page of entries.
func (o Object) IsPage() bool { return strings.HasSuffix(o.Name, ".json") }

// Stem returns the name that the objects of one entry share.
func (o Object) Stem() string { return o.Name[:strings.LastIndexByte(o.Name, '.')] }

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
func List(ctx context.Context, place *manifest.Partition) (Listing, error) {
	prefix := place.Key("")
	listing := Listing{Objects: map[string]Object{}}
	for object, err := range place.Store().List(ctx, prefix) {
		if err != nil {
			return Listing{}, fmt.Errorf("list %s: %w", prefix, err)
		}
		name := strings.TrimPrefix(object.Key, prefix)
		generation, ours := layout.Generation(name)
		if found := (Object{name, object.Size, generation}); ours && (found.IsPage() || found.First() >= 0) {
			listing.Objects[name] = found
		} else if name != layout.ManifestName {
			listing.Foreign = append(listing.Foreign, object.Key)
		}
	}
	return listing, nil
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
