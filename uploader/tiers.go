package uploader

import (
	"context"
	"math"
	"time"

	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/status"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// tierWait is how long the status waits for the disks and the store. What comes later is in the next one.
	tierWait = time.Second
	// pageReads is how many pages are read at once for a log directory. Its disk gets one read at a time.
	pageReads = 4
)

// tierReaders find out what only the status needs of a log directory's partitions.
// There are two, so that a store that is down does not hide the broker's side, nor a disk the archive's.
type tierReaders struct{ broker, archive *tierReader }

func newTierReaders() tierReaders { return tierReaders{newTierReader(1), newTierReader(pageReads)} }

// rowsWithTiers returns every partition's status, with what it has in each tier as far as that is known in time.
func (a *Agent) rowsWithTiers() (rows []statusRow) {
	var archive *manifest.Archive
	if conn := a.connection.Load(); conn != nil && conn.err == nil {
		archive = conn.engine.Archive
	}
	ctx, cancel := context.WithTimeout(context.Background(), tierWait)
	defer cancel()
	var requests []tierRequest
	for _, w := range a.workers.all() {
		if s := w.snapshot.Load(); s != nil {
			requests = append(requests, w.tiers.request(s.rows, archive))
		}
	}
	for _, request := range requests {
		rows = append(rows, request.result(ctx)...)
	}
	return rows
}

// tierRequest is one log directory's share of a status.
type tierRequest struct {
	readers         tierReaders
	rows            []statusRow
	broker, archive tierQueries
	done            [2]<-chan struct{}
}

func (t tierReaders) request(rows []statusRow, archive *manifest.Archive) tierRequest {
	r := tierRequest{readers: t, rows: rows, broker: tierQueries{}, archive: tierQueries{}}
	for i := range rows {
		row := &rows[i]
		r.broker[row.replica.ID] = brokerQuery{*row.replica, manifest.Range{First: row.LogStart, End: row.HighWatermark}}
		if page := row.archived.oldestPage; page != nil && archive != nil {
			r.archive[row.replica.ID] = pageQuery{archive, row.replica.ID, *page, row.ArchiveStart}
		}
	}
	r.done = [2]<-chan struct{}{t.broker.request(r.broker), t.archive.request(r.archive)}
	return r
}

// result waits for the readers until ctx ends, and returns copies of the rows.
func (r tierRequest) result(ctx context.Context) []statusRow {
	for _, done := range r.done {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	onBroker, inPages := r.readers.broker.answersTo(r.broker), r.readers.archive.answersTo(r.archive)
	rows := make([]statusRow, len(r.rows))
	for i, row := range r.rows {
		if usage, found := onBroker[row.replica.ID]; found {
			row.BrokerTier = usage.forStatus()
		}
		if usage, found := inPages[row.replica.ID]; found {
			row.archived.oldest = usage.oldest
		}
		if row.ArchiveStart >= 0 {
			row.ArchiveTier = row.archived.forStatus()
		}
		rows[i] = row
	}
	return rows
}

// tierUsage is a partition's size in one tier, and its timestamps there. A negative one is none.
type tierUsage struct{ bytes, oldest, newest int64 }

func (u tierUsage) forStatus() *status.Tier {
	tier := &status.Tier{Bytes: u.bytes}
	if u.oldest >= 0 {
		tier.OldestTimestamp = &u.oldest
	}
	if u.newest >= 0 {
		tier.NewestTimestamp = &u.newest
	}
	return tier
}

// archiveUsage is what a manifest says of that by itself.
type archiveUsage struct {
	tierUsage
	// oldestPage, if set, has the oldest timestamp.
	oldestPage *manifest.Page
}

func usageOf(m *manifest.Manifest) archiveUsage {
	totals := m.Totals()
	usage := archiveUsage{tierUsage: tierUsage{totals.Bytes, segment.None, totals.MaxTimestamp}}
	for _, page := range m.Pages {
		if page.Entries > 0 && page.End > m.Start() {
			usage.oldestPage = &page
			return usage
		}
	}
	usage.oldest = oldestTimestamp(m.Entries, m.Start())
	return usage
}

// oldestTimestamp returns the first timestamp of the first entry with records from start on.
func oldestTimestamp(entries []manifest.Entry, start int64) int64 {
	for _, e := range entries {
		if e.Kind == manifest.Data && e.End > start && (e.Erased == 0 || e.FirstTimestamp >= 0) {
			return e.FirstTimestamp
		}
	}
	return segment.None
}

// brokerQuery asks what a replica has on disk.
type brokerQuery struct {
	replica   logdir.Replica // not a pointer, since each rescan can make an equal one
	committed manifest.Range
}

func (q brokerQuery) read(context.Context) (tierUsage, error) {
	usage, err := q.replica.Usage(q.committed)
	return tierUsage{usage.Bytes, usage.Oldest, usage.Newest}, err
}

// lifetime is short, since compaction changes a log and leaves its offsets.
func (brokerQuery) lifetime() time.Duration { return time.Minute }

// pageQuery asks for the oldest timestamp in a page of a manifest.
type pageQuery struct {
	archive *manifest.Archive
	id      layout.Partition
	page    manifest.Page
	start   int64
}

func (q pageQuery) read(ctx context.Context) (tierUsage, error) {
	entries, err := q.archive.Partition(q.id).ReadPage(ctx, q.page)
	return tierUsage{oldest: oldestTimestamp(entries, q.start)}, err
}

// lifetime has no end, since a page never changes.
func (pageQuery) lifetime() time.Duration { return math.MaxInt64 }
