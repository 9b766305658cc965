package uploader

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/state"
	"github.com/sediment-kafka/sediment/store"
)

// markRefresh is how long an agent goes on uploading after another has marked the archive as rewound.
const markRefresh = 10 * time.Second

// connection is the open archive, or err says why there is none yet.
type connection struct {
	err       error
	engine    *ingest.Engine
	collector *retention.Collector
	rewound   rewoundMark
	classes   store.ColdLister

	// Only the one merge that runs uses these. merging is nil before the first.
	merging        *manifest.Archive
	mergeEncrypter keys.Encrypter
}

// connect opens the archive and the checkpoint. It tries until that works, the
// settings prove wrong, or ctx ends; then it returns nothing.
func (a *Agent) connect(ctx context.Context, claim manifest.Claim) (*connection, error) {
	for {
		conn, err := a.openArchive(ctx, claim)
		switch {
		case ctx.Err() != nil:
			return nil, nil
		case err == nil:
			a.problems.Note("the store", nil)
			a.options.logStandIn(conn.engine.Archive)
			if err := a.openCheckpoint(conn.engine.Archive.ID()); errors.Is(err, state.ErrInUse) && !a.options.RetryOpen {
				return nil, err
			}
			a.connection.Store(conn)
			a.workers.rescanAll()
			return conn, nil
		case !errors.Is(err, store.ErrUnavailable) && !a.options.RetryOpen:
			return nil, err
		}
		a.connection.Store(&connection{err: err})
		sleep(ctx, time.Until(a.problems.Note("the store", err)))
	}
}

func (a *Agent) openArchive(ctx context.Context, claim manifest.Claim) (_ *connection, err error) {
	target := a.options.Store
	if target == nil {
		target, err = a.options.OpenStore(ctx)
	}
	if err != nil {
		return nil, err
	}
	counted := a.metrics.count(target)
	archive, err := claim.Open(ctx, counted)
	if err != nil {
		return nil, err
	}
	engine, err := ingest.NewEngine(ctx, archive, a.quota)
	if err != nil {
		return nil, err
	}
	collector := &retention.Collector{
		Archive: archive, Brokers: a.brokers.forRetention(), Log: a.options.Log, Report: a.metrics.countDeletion,
	}
	return &connection{engine: engine, collector: collector, classes: counted, rewound: rewoundMark{read: time.Now()}}, nil
}

// logStandIn tells of an archive that stands in for another: a copy, or one
// that a restore has put in the place of the one that the options name.
func (o *Options) logStandIn(archive *manifest.Archive) {
	const consequence = "'sediment copy' no longer updates it, and every agent of the cluster must use this store"
	if archive.TookOver() {
		o.Log.Warn().Str("cluster", archive.Cluster()).Msg("taking over a copy: from now on " + consequence)
	} else if archive.CopyRecord() != nil { // a dry run
		o.Log.Warn().Str("cluster", archive.Cluster()).Msg("a real run would take over this copy, after which " + consequence)
	}
	if o.Cluster != "" && o.Cluster != archive.Cluster() {
		o.Log.Warn().Str("cluster", archive.Cluster()).Str("configured", o.Cluster).
			Msg("using the archive that a restore has made for this Kafka cluster, in place of the one that 'cluster' names; " +
				"change that setting, since other commands go by it")
	}
}

// rewoundMark is what an agent last read of the catalog's mark. Only uploads
// read it, so an idle agent costs no request. Deletions check for themselves.
type rewoundMark struct {
	mu   sync.Mutex
	read time.Time
	err  error
}

func (m *rewoundMark) check(ctx context.Context, archive *manifest.Archive) error {
	m.mu.Lock()
	read, marked := m.read, m.err
	m.mu.Unlock()
	if marked != nil || time.Since(read) < markRefresh {
		return marked
	}
	record, err := archive.Record(ctx)
	if err != nil {
		return err
	}
	return m.note(record.CheckRewound(archive.Cluster()))
}

func (m *rewoundMark) note(marked error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.read = time.Now()
	if marked != nil {
		m.err = marked
	}
	return m.err
}
