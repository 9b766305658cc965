package manifest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/layout"
)

// The encodings of an entry's .log object. Each is also the end of the object's name.
const (
	Zstd    = "zst"
	Age     = "age"
	ZstdAge = "zst.age"
)

// Stored describes a .log object that is compressed or encrypted.
type Stored struct {
	Object
	// Stem, if set, is that of another entry, whose object this one has only the first part of.
	Stem string `json:"stem,omitzero"`
	// Header is an encrypted object's start, up to its first chunk. It ties the object to the entry.
	Header Object `json:"header,omitzero"`
	// SeekTableCRC32C does the same for an object that is only compressed.
	SeekTableCRC32C uint32 `json:"seek_table_crc32c,omitzero"`
}

// Compressed reports whether the entry's .log object is compressed.
func (e Entry) Compressed() bool { return e.Encoding == Zstd || e.Encoding == ZstdAge }

// Encrypted reports whether the entry's .log object is encrypted.
func (e Entry) Encrypted() bool { return e.Encoding == Age || e.Encoding == ZstdAge }

// LogName returns the name of a data entry's .log object.
func (e Entry) LogName() string { return layout.LogName(cmp.Or(e.Stored.Stem, e.Stem), e.Encoding) }

// StoredLog describes a data entry's .log object as it lies in the store.
func (e Entry) StoredLog() Object {
	if e.Encoding == "" {
		return e.Log
	}
	return e.Stored.Object
}

func (e Entry) checkStored() error {
	s := e.Stored
	switch {
	case e.Encoding == "" && s == Stored{}:
	case e.Encoding == "" || e.Kind != Data || s.Size <= 0 || s.Header.Size < 0 || s.Header.Size > s.Size:
		return fmt.Errorf("%s entry %d has encoding %q and stored size %d", e.Kind, e.First, e.Encoding, s.Size)
	case s.Stem != "" && (!e.Encrypted() || !isStemAt(s.Stem, e.First)):
		return fmt.Errorf("entry %d cannot share the object of %q", e.First, s.Stem)
	}
	return nil
}

// formatOf returns the oldest format that can have the entries.
func formatOf(entries []Entry) int {
	if slices.ContainsFunc(entries, func(e Entry) bool { return e.Encoding != "" || e.Erased > 0 || e.Merges > 0 }) {
		return Format2
	}
	return Format1
}

// checkHolds refuses entries that are too new for the record which lists them.
func (h header) checkHolds(entries []Entry) error {
	if needed := formatOf(entries); needed > h.Format {
		return fmt.Errorf("it states format %d, and has an entry of format %d", h.Format, needed)
	}
	return nil
}

// checkShared lets an entry share only an object that the same edit has just set aside. A sweep may have deleted any other.
func (e *Edit) checkShared(entry Entry) error {
	setAside := func(t truncation) bool { return namesLogOf(t.entries, entry) }
	if entry.Stored.Stem != "" && !slices.ContainsFunc(e.truncations, setAside) {
		return fmt.Errorf("%w: no entry of this truncation has %s", ErrStale, entry.LogName())
	}
	return nil
}

func namesLogOf(entries []Entry, e Entry) bool {
	return slices.ContainsFunc(entries, func(other Entry) bool { return other.First == e.First && other.LogName() == e.LogName() })
}

// releaseLogs marks the .log of each removed entry as obsolete, unless an entry that stays shares it.
func (e *Edit) releaseLogs(ctx context.Context) error {
	diverged, err := e.divergedAround(ctx, e.removed)
	if err != nil {
		return err
	}
	for _, removed := range e.removed {
		history, err := e.entriesIn(ctx, Range{removed.First, removed.First + 1})
		if err != nil {
			return err
		}
		if !namesLogOf(history, removed) && !namesLogOf(diverged, removed) {
			e.obsolete = append(e.obsolete, removed.LogName())
		}
	}
	return nil
}

// divergedAround returns the diverged entries that stay, or at least those that start where one of entries does.
func (e *Edit) divergedAround(ctx context.Context, entries []Entry) (diverged []Entry, _ error) {
	for _, t := range e.truncations {
		diverged = append(diverged, t.entries...)
	}
	for _, d := range e.next.Diverged {
		for _, page := range d.Pages {
			startsInPage := func(entry Entry) bool { return page.First <= entry.First && entry.First < page.End }
			if !slices.ContainsFunc(entries, startsInPage) {
				continue
			}
			listed, err := e.partition.ReadPage(ctx, page)
			if err != nil {
				return nil, err
			}
			diverged = append(diverged, listed...)
		}
	}
	return diverged, nil
}
