package erase

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"strings"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// maxSweeps is how often a partition is swept and listed before the erasure gives up on it.
const maxSweeps = 6

// eraseUnnamed deals with the objects that a killed writer or a failed delete has left.
// It succeeds only after a listing in which none of them has a match.
func (r *run) eraseUnnamed(ctx context.Context, t *target, loadFilter func() (*erasure.Filter, error)) error {
	if !t.archived {
		return nil
	}
	if found, err := hasLeftovers(ctx, t.partition); !found && err == nil {
		return nil
	}
	filter, err := loadFilter()
	if err != nil {
		return err
	}
	l := leftovers{run: r, target: t, filter: filter, states: map[string]leftoverState{}}
	for range maxSweeps {
		var changed bool
		changed, err = l.sweepAndSearch(ctx)
		if err == nil && !changed || err != nil && !mayBeRace(err) {
			return err
		}
	}
	return errors.Join(errors.New("objects that no manifest names keep changing, so they may have matching records"), err)
}

// hasLeftovers reports whether a partition has an unfinished upload, or an object that its manifest does not name.
// Names and entries come in the same order, so unlike an audit it needs no memory for them.
func hasLeftovers(ctx context.Context, p *manifest.Partition) (bool, error) {
	for _, err := range p.Store().Unfinished(ctx, p.Key("")) {
		return true, err
	}
	m, err := p.Load(ctx)
	if err != nil {
		return true, err
	}
	outside, err := namedOutsideHistory(ctx, p, m)
	if err != nil {
		return true, err
	}
	next, stop := iter.Pull2(p.Entries(ctx, m, 0))
	defer stop()
	e, readErr, more := next()
	for object, err := range p.Store().List(ctx, p.Key("")) {
		if err != nil {
			return true, err
		}
		name := strings.TrimPrefix(object.Key, p.Key(""))
		_, ours := layout.Generation(name)
		if _, named := outside[name]; named || !ours {
			continue
		}
		for first := (audit.Object{Name: name}).First(); more && readErr == nil && e.First < first; {
			e, readErr, more = next()
		}
		if _, named := e.Objects()[name]; !named {
			return true, readErr
		}
	}
	return false, nil
}

// namedOutsideHistory returns the pages, and the objects of diverged entries.
func namedOutsideHistory(ctx context.Context, p *manifest.Partition, m *manifest.Manifest) (map[string]manifest.Object, error) {
	named := map[string]manifest.Object{}
	for _, page := range m.Pages {
		named[page.Name] = page.Object
	}
	for _, d := range m.Diverged {
		for _, page := range d.Pages {
			entries, err := p.ReadPage(ctx, page)
			if err != nil {
				return nil, err
			}
			named[page.Name] = page.Object
			for _, e := range entries {
				maps.Copy(named, e.Objects())
			}
		}
	}
	return named, nil
}

type leftoverState int

const (
	unsearched leftoverState = iota
	clean
	// cleanBelow means that it goes on above the bounds.
	cleanBelow
	// replaced means that it has a clean copy, and that the store has said that it is deleted.
	replaced
)

// leftovers is what is known of one partition's unnamed .log objects, by name.
type leftovers struct {
	*run
	target *target
	filter *erasure.Filter
	states map[string]leftoverState
}

// sweepAndSearch reports whether it has replaced any object, which calls for another listing.
// One that cannot be searched does not keep it from the others.
func (l *leftovers) sweepAndSearch(ctx context.Context) (changed bool, failures error) {
	t := l.target
	if !l.DryRun {
		collector := retention.Collector{Archive: t.topic.archive, Log: l.Log}
		if err := collector.Sweep(ctx, t.topic.Topic, t.Index); err != nil {
			return false, fmt.Errorf("sweep: %w", err)
		}
	}
	a, err := audit.Partition(ctx, t.partition)
	if err == nil && a.Manifest == nil {
		err = fmt.Errorf("its manifest has gone; %w", manifest.NeedsRepair(t.Cluster))
	}
	if err == nil {
		err = a.CheckCurrent()
	}
	if err != nil {
		return false, err
	}
	t.UnnamedAbove = 0
	for _, object := range a.Unnamed() {
		// An upload that began after the sweep may yet be committed, and its writer has seen the erasure.
		underWay := object.Generation >= a.Manifest.Generation && !a.Manifest.Tombstone && !l.DryRun
		if !object.IsLog() || object.Size < segment.MinBatchSize || underWay {
			continue
		}
		key := t.partition.Key(object.Name)
		switch state := l.states[object.Name]; {
		case state == replaced, a.Manifest.Tombstone && !l.DryRun:
			failures = errors.Join(failures, fmt.Errorf("the store still lists %s, which was deleted", key))
		case object.First() >= l.filter.End():
			l.states[object.Name] = cleanBelow
		case state == unsearched:
			if err := l.erase(ctx, a.EntryOf(object), object); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s, which no manifest names, may have matching records: %w", key, err))
			}
			changed = changed || l.states[object.Name] == replaced
		}
		if l.states[object.Name] == cleanBelow {
			t.UnnamedAbove++
		}
		if ctx.Err() != nil {
			return false, ctx.Err()
		}
	}
	return changed, failures
}

func (l *leftovers) erase(ctx context.Context, unnamed entry.Unnamed, object audit.Object) error {
	e, err := l.describe(ctx, l.target, unnamed)
	if err != nil {
		return err
	}
	part, err := l.rewriter(l.target).Search(ctx, e, l.filter, 0)
	if err != nil {
		return err
	}
	survivor := object.Name
	if part.Cleaned.Changed() && !l.DryRun {
		if survivor, err = l.replace(ctx, object, part); err != nil {
			return err
		}
		l.states[object.Name] = replaced
	}
	l.states[survivor] = clean
	if e.End > l.filter.End() {
		l.states[survivor] = cleanBelow
	}
	l.target.Add(Counts{Unnamed: 1, UnnamedMatched: part.Cleaned.Dropped})
	return nil
}

// replace puts a clean copy in an object's place, since its other records may exist nowhere else, and
// returns the copy's name. That has the same generation, so that no commit can take it for a new upload.
func (l *leftovers) replace(ctx context.Context, object audit.Object, part rewrite.Part) (string, error) {
	t, rewriter := l.target, l.rewriter(l.target)
	encoding, err := l.encodingOf(ctx, t, part.Entry)
	if err != nil {
		return "", err
	}
	replacement, err := rewriter.Write(ctx, object.Generation, encoding, part)
	if err != nil {
		return "", err
	}
	key := t.partition.Key(object.Name)
	// Another erasure that has deleted the object may have made its last listing before the copy was there.
	if _, err = entry.StoredLog(t.partition, part.Entry).Read(ctx, 0, 1); err == nil {
		err = retention.CheckHolds(ctx, t.topic.archive, t.topic.Topic)
	}
	if err != nil {
		rewriter.Discard(ctx, replacement)
		return "", err
	}
	// The next sweep deletes its indexes.
	return replacement.New.LogName(), t.partition.Store().Delete(ctx, key)
}

// describe reads an object, and returns the entry that would name all of it.
func (r *run) describe(ctx context.Context, t *target, unnamed entry.Unnamed) (manifest.Entry, error) {
	log := unnamed.Log(t.partition, r.Keyring)
	content, err := log.Salvage(ctx, manifest.Stored{})
	if err != nil {
		return manifest.Entry{}, err
	}
	defer content.Close()
	file := segment.File{Data: content.Data, Size: content.Size, Base: unnamed.First}
	batches, err := entry.Scan(file, manifest.Range{First: unnamed.First, End: math.MaxInt64})
	if err == nil && content.Size > 0 {
		err = batches.Discard(func(int64) {})
	}
	if damage, damaged := errors.AsType[*segment.DamageError](err); damaged {
		err = log.Stored.Damaged(damage)
	}
	if content.Damage() != nil {
		err = log.Stored.Damaged(content.Damage())
	}
	if err != nil {
		return manifest.Entry{}, err
	}
	written, _, err := batches.Describe(unnamed.Stem)
	if err != nil {
		return manifest.Entry{}, err
	}
	if written.Log.Size != content.Size || content.Size == 0 {
		return manifest.Entry{}, log.Stored.Damaged(fmt.Errorf("only %d of its %d bytes are batches", written.Log.Size, content.Size))
	}
	stored, err := content.Stored()
	written.SetStored(unnamed.Encoding, stored)
	return written.Entry, err
}
