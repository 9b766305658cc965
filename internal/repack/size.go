package repack

import "github.com/sediment-kafka/sediment/manifest"

// Size is what some entries take in the store, with their indexes.
type Size struct{ Entries, Objects, Bytes int64 }

func sizeOf(entries ...manifest.Entry) (s Size) {
	for _, e := range entries {
		if e.Kind == manifest.Data {
			s.Entries++
		}
		for name, object := range e.Objects() {
			if e.Stored.Stem == "" || name != e.LogName() { // A shared object counts for the entry that it was written for.
				s.Objects, s.Bytes = s.Objects+1, s.Bytes+object.Size
			}
		}
	}
	return s
}

func (s Size) plus(other Size) Size {
	return Size{s.Entries + other.Entries, s.Objects + other.Objects, s.Bytes + other.Bytes}
}

func (s Size) minus(other Size) Size {
	return s.plus(Size{-other.Entries, -other.Objects, -other.Bytes})
}

// Change compares some entries with those that take their place.
type Change struct{ Before, After Size }

// Add counts another change too.
func (c *Change) Add(other Change) {
	c.Before, c.After = c.Before.plus(other.Before), c.After.plus(other.After)
}
