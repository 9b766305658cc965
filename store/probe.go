package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// GCS takes one write a second to a key, so more racers would cost seconds.
	probeRacers = 4
	// What gives no clear answer is tried again.
	probeTries          = 3
	probeCleanupTimeout = 5 * time.Second
)

var errUnsafe = errors.New("the store's conditional writes do not hold, so two writers could overwrite each other; " +
	"use a store, or a release of it, that supports them")

// Probe proves, with racing writers, that s lets only one of them create a key
// and only one replace a version. It writes one object under prefix, and
// removes it.
func Probe(ctx context.Context, s Store, prefix string) error {
	var err error
	for range probeTries {
		p := probe{store: s, key: prefix + rand.Text()}
		err = p.run(WithReserve(ctx)) // Whatever would make room in a full store probes it first.
		p.cleanUp(ctx)
		if err == nil {
			return nil
		}
		if !errors.Is(err, errUnclear) || ctx.Err() != nil {
			break
		}
	}
	return fmt.Errorf("probe the store: %w", err)
}

// errUnclear is a run that proves nothing, for or against.
var errUnclear = errors.New("no clear answer")

type probe struct {
	store Store
	key   string
}

type probeWrite struct {
	data []byte
	err  error
}

func (p probe) run(ctx context.Context) error {
	created, err := p.race(ctx, "create the same key", Absent)
	if err != nil {
		return err
	}
	_, err = p.race(ctx, "replace the same version", created)
	return err
}

// race returns the version that the winner left. Who won is read from the
// store, since a winner whose answer was lost sees an error or a conflict.
func (p probe) race(ctx context.Context, goal string, expected Version) (Version, error) {
	writes := p.writeAtOnce(ctx, expected)
	accepted, refused, failure := tally(writes)
	switch {
	case len(accepted) > 1:
		return Absent, fmt.Errorf("%d of %d writers were allowed to %s: %w", len(accepted), len(writes), goal, errUnsafe)
	case len(accepted) == 0 && refused == 0:
		return Absent, failure // The store is down or denies writes; it has had its retries.
	}
	data, version, err := p.store.Get(ctx, p.key)
	switch {
	case errors.Is(err, ErrNotFound):
		// Another process's sweep clears the prefix.
		return Absent, fmt.Errorf("%w: the object is gone after writers raced to %s", errUnclear, goal)
	case err != nil:
		return Absent, err
	case len(accepted) == 1 && !bytes.Equal(data, accepted[0]):
		return Absent, fmt.Errorf("the winner of a race to %s was overwritten: %w", goal, errUnsafe)
	case version == expected:
		return Absent, fmt.Errorf("%w: no writer was allowed to %s", errUnclear, goal)
	case len(accepted)+refused < 2:
		return Absent, fmt.Errorf("%w: %w", errUnclear, failure)
	case len(accepted) == 1 && failure == nil:
		return version, nil
	}
	return version, p.confirm(ctx, goal, expected)
}

// confirm runs the lost race once more, alone. Retries can turn every success
// into a conflict, so a race without a clear winner is not yet proof.
func (p probe) confirm(ctx context.Context, goal string, expected Version) error {
	var err error
	for range probeTries {
		_, err = p.store.PutIf(ctx, p.key, []byte(rand.Text()), expected)
		switch {
		case err == nil:
			return fmt.Errorf("a late writer was allowed to %s: %w", goal, errUnsafe)
		case errors.Is(err, ErrConflict):
			return nil
		}
	}
	return fmt.Errorf("%w: %w", errUnclear, err)
}

func (p probe) writeAtOnce(ctx context.Context, expected Version) []probeWrite {
	writes := make([]probeWrite, probeRacers)
	start := make(chan struct{})
	var racers sync.WaitGroup
	for i := range writes {
		writes[i].data = []byte(rand.Text())
		racers.Go(func() {
			<-start
			_, writes[i].err = p.store.PutIf(ctx, p.key, writes[i].data, expected)
		})
	}
	close(start)
	racers.Wait()
	return writes
}

func tally(writes []probeWrite) (accepted [][]byte, refused int, failure error) {
	for _, w := range writes {
		switch {
		case w.err == nil:
			accepted = append(accepted, w.data)
		case errors.Is(w.err, ErrConflict):
			refused++
		default:
			failure = w.err
		}
	}
	return accepted, refused, failure
}

// cleanUp reports nothing: a writer that may not delete can still archive.
func (p probe) cleanUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), probeCleanupTimeout)
	defer cancel()
	_ = p.store.Delete(ctx, p.key)
}
