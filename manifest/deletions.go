package manifest

import (
	"math"
	"strconv"
	"time"
)

// Deletions says whether an entry has the tombstones that Kafka once had at its offsets.
type Deletions string

// What a writer can find out about an entry's tombstones.
const (
	// DeletionsKept means that compaction cannot have removed one.
	DeletionsKept Deletions = "kept"
	// DeletionsUnneeded means that compaction may have, but had then also removed
	// the key from the earlier offsets before the entries so far were copied.
	DeletionsUnneeded Deletions = "unneeded"
	// DeletionsMissing means that an earlier entry may have a key whose tombstone is gone.
	DeletionsMissing Deletions = "missing"
)

// Written returns a time before which no offset after a data entry was written,
// as far as its timestamps can be trusted.
func (e Entry) Written() time.Time {
	written := e.Modified
	if e.MaxTimestamp >= 0 {
		written = time.UnixMilli(e.MaxTimestamp)
	}
	if written.After(e.Uploaded) {
		return e.Uploaded
	}
	return written
}

// DeleteRetention returns how long compaction keeps a tombstone. The record lacks
// the brokers' own default, so without an override it is Kafka's, a day.
func (t *Topic) DeleteRetention() time.Duration {
	ms, err := strconv.ParseInt(t.Configs["delete.retention.ms"], 10, 64)
	if err != nil {
		return 24 * time.Hour
	}
	return time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}
