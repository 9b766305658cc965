package manifest

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/layout"
)

// Range is the offsets from First up to, and without, End.
type Range struct {
	First int64 `json:"first"`
	End   int64 `json:"end"`
}

// Len returns the number of offsets in r.
func (r Range) Len() int64 { return max(r.End-r.First, 0) }

// Intersect returns the offsets that both ranges have. Its Len may be 0.
func (r Range) Intersect(other Range) Range {
	return Range{max(r.First, other.First), min(r.End, other.End)}
}

// Kind says what an entry's offsets contain.
type Kind string

// The kinds of entry. Only Data has objects.
const (
	Data Kind = "data"
	// Gap is offsets that Kafka dropped before they were copied.
	Gap Kind = "gap"
	// Empty is offsets that compaction had removed.
	Empty Kind = "empty"
)

// Object is the size and checksum of a stored object.
type Object struct {
	Size   int64  `json:"size"`
	CRC32C uint32 `json:"crc32c"`
}

// Describe returns the size and checksum of data.
func Describe(data []byte) Object {
	return Object{int64(len(data)), crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))}
}

// Epoch is the first offset of an entry that was written under a leader epoch.
type Epoch struct {
	Epoch int32 `json:"epoch"`
	First int64 `json:"first"`
}

// NoEpoch stands where a leader epoch is unknown.
const NoEpoch int32 = -1

// Entry is a range of a partition's offsets, and the objects that store them.
type Entry struct {
	Range
	Kind Kind   `json:"kind"`
	Stem string `json:"stem,omitzero"`
	// Encoding is empty, [Zstd], [Age] or [ZstdAge]. With one, Stored describes the .log object.
	Encoding string `json:"encoding,omitzero"`
	Stored   Stored `json:"stored,omitzero"`

	// Log describes the batches as Kafka had them. An encrypted entry keeps no checksum of them.
	Log       Object `json:"log,omitzero"`
	Index     Object `json:"index,omitzero"`
	TimeIndex Object `json:"timeindex,omitzero"`
	// Txn is zero where the entry has no transactions, and so no such object.
	Txn Object `json:"txn,omitzero"`
	// Batches is an encrypted entry's table of its batches' headers, for those who have no key.
	Batches Object `json:"batches,omitzero"`

	Records int64 `json:"records,omitzero"`
	// FirstTimestamp and MaxTimestamp are Kafka's: milliseconds, or -1 for none.
	FirstTimestamp int64 `json:"first_timestamp,omitzero"`
	MaxTimestamp   int64 `json:"max_timestamp,omitzero"`
	// Modified is the segment's modification time, kept where it has no timestamp.
	Modified time.Time `json:"modified,omitzero"`
	Uploaded time.Time `json:"uploaded,omitzero"`
	Epochs   []Epoch   `json:"epochs,omitzero"`

	// Unstable is how far before End the oldest transaction that was open there began.
	Unstable int64 `json:"unstable,omitzero"`
	// Abandoned lists producers whose open transactions end, with no outcome, at First.
	Abandoned []int64 `json:"abandoned,omitzero"`
	// Deletions is unset where no offset lacks a record, and where an earlier release has written the entry.
	Deletions Deletions `json:"deletions,omitzero"`
	// Erased counts the records that erasures have taken out.
	Erased int64 `json:"erased,omitzero"`
	// Merges is the most merges that any of its bytes has been through.
	Merges int `json:"merges,omitzero"`
}

// Objects returns the entry's objects by name.
func (e Entry) Objects() map[string]Object {
	if e.Kind != Data {
		return nil
	}
	objects := map[string]Object{
		e.LogName():                     e.StoredLog(),
		e.Stem + layout.IndexSuffix:     e.Index,
		e.Stem + layout.TimeIndexSuffix: e.TimeIndex,
	}
	if e.Txn.Size > 0 {
		objects[e.Stem+layout.TxnSuffix] = e.Txn
	}
	if e.Batches.Size > 0 {
		objects[e.Stem+layout.BatchesSuffix] = e.Batches
	}
	return objects
}

// EpochAt returns the leader epoch of the last batch that starts at or before an offset, or [NoEpoch].
func (e Entry) EpochAt(offset int64) int32 {
	for _, start := range slices.Backward(e.Epochs) {
		if start.First <= offset {
			return start.Epoch
		}
	}
	return NoEpoch
}

// LastEpoch returns the leader epoch of the last batch, or [NoEpoch].
func (e Entry) LastEpoch() int32 {
	if len(e.Epochs) == 0 {
		return NoEpoch
	}
	return e.Epochs[len(e.Epochs)-1].Epoch
}

func (e Entry) generation() (int64, bool) { return layout.Generation(e.Stem + layout.LogSuffix) }

// isStemAt reports whether a stem is well formed, and starts with the offset that the indexes count from.
func isStemAt(stem string, first int64) bool {
	_, ok := layout.Generation(stem + layout.LogSuffix)
	digits, _, _ := strings.Cut(stem, ".")
	offset, err := strconv.ParseInt(digits, 10, 64)
	return ok && err == nil && offset == first
}

func (e Entry) check() error {
	switch {
	case e.Encoding != "" && !e.Compressed() && !e.Encrypted():
		return fmt.Errorf("entry %d has the unknown encoding %q: %w", e.First, e.Encoding, ErrNewerFormat)
	case e.First < 0 || e.End <= e.First:
		return fmt.Errorf("entry [%d, %d) has no offsets", e.First, e.End)
	case e.Kind != Data && e.Kind != Gap && e.Kind != Empty:
		return fmt.Errorf("entry %d has the unknown kind %q", e.First, e.Kind)
	case e.Kind == Data && (!isStemAt(e.Stem, e.First) || e.Log.Size <= 0), e.Kind != Data && e.Stem != "":
		return fmt.Errorf("%s entry %d has stem %q and size %d", e.Kind, e.First, e.Stem, e.Log.Size)
	case e.Kind == Data && e.Len() > math.MaxInt32:
		return fmt.Errorf("entry [%d, %d) is too wide for its index", e.First, e.End)
	}
	return e.checkStored()
}

// checkEntries returns an error unless entries cover span, each offset once.
func checkEntries(entries []Entry, span Range) error {
	next := span.First
	for _, e := range entries {
		if err := e.check(); err != nil {
			return err
		}
		if e.First != next {
			return fmt.Errorf("an entry starts at %d, and the one before it ends at %d", e.First, next)
		}
		next = e.End
	}
	if next != span.End {
		return fmt.Errorf("the entries end at %d instead of %d", next, span.End)
	}
	return nil
}
