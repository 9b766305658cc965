// Package ingest brings one partition's archive up to a bound: it plans, uploads
// and commits, and follows a truncation of the leader's log. The caller says where
// the records come from, with a [Source], and which are committed, with a [Fence].
package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Job describes one writer's work on one partition.
type Job struct {
	ID         layout.Partition
	Source     Source
	Fence      Fence
	Supervisor Supervisor
	Log        zerolog.Logger
	Encoding   entry.Encoding
	// Erasures reads erasure records. Nil is an agent's, which has no key and reads little. Refusals are then logged.
	Erasures *erasure.Loader

	// Start is where the archive starts if it has no manifest yet.
	Start int64
	// LogStart is the log start as it was first seen. The archive is not made to start below it.
	LogStart int64
	// Cautious starts with one upload, and no more until that is committed.
	Cautious bool
	// TrustMarkers skips the search for transactions whose markers compaction has removed.
	TrustMarkers bool
	// CopyingSince is since when the archive has been written from this source.
	CopyingSince time.Time
	Uncleaned    Uncleaned
}

// Fence keeps records that are not, or no longer, committed out of the archive.
type Fence interface {
	// Epoch returns the highest leader epoch that a sound batch can have, or [manifest.NoEpoch].
	Epoch() int32
	// Leads reports whether the writer acts for that epoch's leader. Its commits
	// then note the epoch, and fail once a later leader has committed.
	Leads() bool
	// Confirm returns nil if what was read, up to offset end, is still committed.
	Confirm(ctx context.Context, end int64) error
}

// NoFence is for a source whose bound alone says what is committed. Its value is the epoch.
type NoFence int32

// Epoch implements [Fence].
func (f NoFence) Epoch() int32 { return int32(f) }

// Leads implements [Fence].
func (NoFence) Leads() bool { return false }

// Confirm implements [Fence].
func (NoFence) Confirm(context.Context, int64) error { return nil }

// Supervisor is told how uploads go, and can end them early.
type Supervisor interface {
	// Yield reports whether to leave a range, and those after it, to a later job.
	// It may be called during a commit.
	Yield(next SegmentRange) bool
	// OnProgress counts bytes that were read and sent. Calls may overlap.
	OnProgress(bytes int64)
	OnCommit(Commit)
	// OnDamage returns nil to go on with the next range.
	OnDamage(Damage) error
}

// Partition is a job at work. It is for one goroutine.
type Partition struct {
	job      Job
	engine   *Engine
	archived *manifest.Partition
	// planned is the manifest that uploads are planned for, and current the newest.
	planned, current *manifest.Manifest
	// erasures is set before an upload that needs it.
	erasures *erasure.Filter
	refusals []Refusal
}

// Open reads the partition's manifest, or creates it.
func (e *Engine) Open(ctx context.Context, job Job) (*Partition, error) {
	archived := e.Archive.Partition(job.ID)
	m, err := archived.Load(ctx)
	if errors.Is(err, store.ErrNotFound) {
		m, err = e.create(ctx, archived, job)
	}
	switch {
	case err != nil:
		return nil, err
	case m.Tombstone:
		return nil, manifest.ErrTombstone
	case m.Sealed:
		return nil, manifest.ErrSealed
	}
	p := Preview(job, archived, m)
	p.engine = e
	return p, nil
}

// create starts a partition at its joint if the topic has one for it, and otherwise at the job's start.
func (e *Engine) create(ctx context.Context, archived *manifest.Partition, job Job) (*manifest.Manifest, error) {
	// A manifest must not reappear in a store that was emptied meanwhile.
	if _, err := e.Archive.Record(ctx); err != nil {
		return nil, err
	}
	if e.Archive.Format() < manifest.Format2 {
		return archived.Create(ctx, job.Start)
	}
	topic, err := e.Archive.Topic(ctx, archived.Topic, archived.TopicID)
	switch {
	case err != nil && !errors.Is(err, store.ErrNotFound):
		return nil, err
	case topic.Sealed:
		return nil, manifest.ErrSealed
	}
	erasedBelow, err := ErasedBelow(ctx, archived, job.Source.Segments())
	switch adopted := topic.Adopted(archived.Index); {
	case err != nil:
		return nil, err
	case erasedBelow > 0:
		return archived.CreateErased(ctx, job.Start, adopted, erasedBelow)
	case adopted != manifest.Adopted{}:
		return archived.CreateLinked(ctx, adopted)
	}
	return archived.Create(ctx, job.Start)
}

// Preview returns a partition for a dry run. Call only its methods that write nothing.
func Preview(job Job, archived *manifest.Partition, m *manifest.Manifest) *Partition {
	job.LogStart = max(job.LogStart, m.Adopted.Offset) // the restored tail is archived already
	return &Partition{job: job, archived: archived, planned: m, current: m}
}

// Archived returns the partition's place in the store.
func (p *Partition) Archived() *manifest.Partition { return p.archived }

// Manifest returns the manifest as it was last read or written.
func (p *Partition) Manifest() *manifest.Manifest { return p.current }

// updateIfUnchanged commits an edit unless another writer has committed since the manifest was read.
func (p *Partition) updateIfUnchanged(ctx context.Context, change func(*manifest.Edit) error) error {
	next, err := p.archived.Update(ctx, p.current, func(edit *manifest.Edit) error {
		if edit.Base().Revision != p.current.Revision {
			return manifest.ErrStale
		}
		return change(edit)
	})
	if err == nil {
		p.planned, p.current = next, next
	}
	return err
}

// staleIfReplaced makes [manifest.ErrStale] of the failure to find a page or an object that a later commit has deleted.
func (p *Partition) staleIfReplaced(ctx context.Context, err error) error {
	if !errors.Is(err, store.ErrNotFound) || errors.Is(err, manifest.ErrStale) {
		return err
	}
	if m, loadErr := p.archived.Load(ctx); loadErr == nil && m.Revision != p.current.Revision {
		return fmt.Errorf("%w: %w", manifest.ErrStale, err)
	}
	return err
}

// entryAt returns the entry that has offset, or the zero one.
func (p *Partition) entryAt(ctx context.Context, offset int64) (manifest.Entry, error) {
	for e, err := range p.archived.Entries(ctx, p.current, offset) {
		if err != nil || e.First <= offset {
			return e, p.staleIfReplaced(ctx, err)
		}
		break
	}
	return manifest.Entry{}, nil
}
