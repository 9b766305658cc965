package repack

import (
	"math"
	"time"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/times"
	"github.com/sediment-kafka/sediment/manifest"
)

// run is neighbouring entries that can become one. The first and the last have data.
type run struct {
	parts []manifest.Entry
	// entries counts the parts that have data.
	entries                  int
	bytes, batches, txnBytes int64
	// merged has the times that the new entry will have.
	merged manifest.Entry
	// oldest, newest and clock are of the parts that have an age. newest is their latest date.
	oldest, newest time.Time
	clock          clock
}

func newRun(first manifest.Entry) run {
	return run{merged: manifest.Entry{FirstTimestamp: -1, MaxTimestamp: -1}}.with([]manifest.Entry{first})
}

func (r run) offsets() manifest.Range {
	return manifest.Range{First: r.parts[0].First, End: r.parts[len(r.parts)-1].End}
}

// with returns r and one more data entry. parts is all of them, and the empty ranges in between.
func (r run) with(parts []manifest.Entry) run {
	e := parts[len(parts)-1]
	r.parts, r.entries, r.bytes, r.batches = parts, r.entries+1, r.bytes+e.Log.Size, r.batches+mostBatches(e)
	r.txnBytes += e.Txn.Size
	r.merged.MaxTimestamp = max(r.merged.MaxTimestamp, e.MaxTimestamp)
	r.merged.Uploaded = times.Later(r.merged.Uploaded, e.Uploaded)
	r.merged.Modified = times.Later(r.merged.Modified, e.Written())
	if r.merged.FirstTimestamp < 0 {
		r.merged.FirstTimestamp = e.FirstTimestamp
	}
	if clockOf(e) != ageless {
		r.oldest, r.newest, r.clock = times.Earlier(r.oldest, oldest(e)), times.Later(r.newest, dated(e)), clockOf(e)
	}
	return r
}

// extend is [run.with], and reports whether those can still become one entry.
func (r run) extend(parts []manifest.Entry, l limits) (run, bool) {
	last, next := r.parts[len(r.parts)-1], parts[len(parts)-1]
	for _, e := range parts[len(r.parts):] {
		if e.Kind == manifest.Gap || len(e.Abandoned) > 0 {
			return r, false
		}
	}
	longer := r.with(parts)
	offsets, date := longer.offsets(), dated(longer.merged)
	switch {
	case len(parts) > l.parts, longer.bytes > l.bytes, offsets.Len() > math.MaxInt32:
	case l.batches > 0 && longer.batches > l.batches, longer.txnBytes > maxTxnBytes:
	case offsets.First < l.joint && l.joint < offsets.End:
	case firstEpoch(next) < last.LastEpoch():
	case len(next.Epochs) == 0 && next.First != last.End: // An old compressed message would count the hole as records.
	case r.clock != ageless && r.clock != longer.clock:
	case longer.clock != ageless && (date.Before(longer.newest) || date.Sub(longer.oldest) > l.span):
	default:
		return longer, true
	}
	return r, false
}

// hidesAge reports whether the new entry will not show how old its oldest part is, as when producers' clocks are
// ahead. Each further merge could then put that part's expiry off by another span.
func (r run) hidesAge(l limits) bool {
	const tolerance = 1000 // Clocks always differ a little.
	return r.clock != ageless && oldest(r.merged).Sub(r.oldest) > l.span/tolerance
}

// clock is what an entry's age goes by.
type clock int

const (
	// ageless is an entry that an erasure has emptied. It may expire at any time.
	ageless clock = iota
	byTimestamps
	byFileTimes
)

func clockOf(e manifest.Entry) clock {
	switch {
	case e.MaxTimestamp >= 0:
		return byTimestamps
	case e.Records > 0:
		return byFileTimes
	}
	return ageless
}

// dated returns the time from which retention counts an entry's age.
func dated(e manifest.Entry) time.Time {
	if written := e.Written(); !written.IsZero() {
		return written
	}
	return e.Uploaded
}

// oldest returns the time of an entry's oldest record, as far as a manifest shows it.
func oldest(e manifest.Entry) time.Time {
	if e.MaxTimestamp < 0 || e.FirstTimestamp < 0 {
		return dated(e)
	}
	return times.Earlier(dated(e), time.UnixMilli(e.FirstTimestamp))
}

// mostBatches returns a count that an entry's batches do not exceed.
func mostBatches(e manifest.Entry) int64 {
	most := min(e.Len(), e.Log.Size/segment.MinBatchSize)
	if e.Batches.Size > 0 {
		const shortestRow = 4
		most = min(most, e.Batches.Size/shortestRow)
	}
	return most
}

func firstEpoch(e manifest.Entry) int32 {
	if len(e.Epochs) == 0 {
		return manifest.NoEpoch
	}
	return e.Epochs[0].Epoch
}
