package uploader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/erase"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/repack"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

// modelErasure is the model's own record of an erasure. Each offset has a key of its own.
type modelErasure struct {
	topic   int
	offsets []int64
	// covered are those of the offsets that the archive has reached for as long as the erasure has run.
	covered []int64
	// before is the objects that were there when it began.
	before []string
	// ended and err are guarded by the world's lock.
	ended bool
	err   error
}

// beginErasure matches scattered records, and a stretch that is all of some batches and entries.
func (w *world) beginErasure(topic int, encoding Encoding) func(context.Context) {
	e := &modelErasure{topic: topic, before: w.logKeys(topic)}
	end := []int64{modelEnd, shortEnd}[topic]
	stretch := 30 * w.random.Int64N(max(w.records[topic].reached/30, 1))
	for offset := range end {
		if stretch <= offset && offset < stretch+30 || w.random.IntN(50) == 0 {
			e.offsets = append(e.offsets, offset)
		}
	}
	e.covered, w.erasing = slices.Clone(e.offsets), append(w.erasing, e)
	w.followErasures()
	return func(ctx context.Context) {
		err := w.erase(ctx, e, encoding)
		w.mu.Lock()
		defer w.mu.Unlock()
		e.ended, e.err = true, err
	}
}

func (w *world) erase(ctx context.Context, e *modelErasure, encoding Encoding) error {
	id := w.replicas[e.topic][0].id
	topic, err := w.archive.Topic(ctx, id.Topic, id.TopicID)
	if err != nil {
		return err
	}
	job := erase.Job{Archive: w.archive, Topic: topic, Keyring: w.key.Keyring, Encoding: encoding, Log: zerolog.Nop()}
	var digests []erasure.Digest
	for _, offset := range e.offsets {
		digests = append(digests, job.Salt().Key(fmt.Append(nil, "k", offset)))
	}
	_, err = job.Erase(ctx, erasure.Keys(job.Salt(), digests))
	return err
}

// followErasures notes what each erasure may take, and what one that has just finished must have taken.
func (w *world) followErasures() {
	w.erasing = slices.DeleteFunc(w.erasing, func(e *modelErasure) bool {
		records, m := &w.records[e.topic], w.manifestOf(e.topic)
		for _, offset := range e.offsets {
			records.mayLack[offset] = records.mayLack[offset] || offset < records.reached
		}
		e.covered = slices.DeleteFunc(e.covered, func(offset int64) bool { return !hasReached(m, offset) })
		w.mu.Lock()
		ended, err := e.ended, e.err
		w.mu.Unlock()
		switch {
		case !ended:
		case err != nil:
			w.note("unfinished erasure")
		case len(e.covered) > 0:
			w.note("finished erasure")
			w.requireFinished(e)
		}
		return ended
	})
}

func hasReached(m *manifest.Manifest, offset int64) bool {
	has := func(d manifest.Divergence) bool { return d.Range().First <= offset && offset < d.Range().End }
	return m != nil && !m.Tombstone && (offset < m.End || slices.ContainsFunc(m.Diverged, has))
}

// requireFinished also looks into unnamed objects, except those that other writers have stored meanwhile.
func (w *world) requireFinished(e *modelErasure) {
	for _, offset := range e.covered {
		w.records[e.topic].mustLack[offset] = true
	}
	for _, key := range w.logKeys(e.topic) {
		for _, offset := range w.contentOf(e.topic, key).records {
			if slices.Contains(e.covered, offset) && slices.Contains(e.before, key) {
				require.FailNow(w.t, "a finished erasure has left a record", "offset %d in %s", offset, key)
			}
		}
	}
	w.requireErased()
}

// forgetErasures is for an accident that takes what a writer needs to keep erased records out.
func (w *world) forgetErasures(topic int) {
	clear(w.records[topic].mustLack[:])
	for _, e := range w.erasing {
		if e.topic == topic {
			e.covered = nil
		}
	}
}

// repack also stores old entries in another encoding, and drops what lies below the floor.
func (w *world) repack(ctx context.Context, f *fixture, encoding Encoding) error {
	topic, err := w.archive.Topic(ctx, f.id.Topic, f.id.TopicID)
	if err != nil {
		return err
	}
	job := repack.Job{
		Archive: w.archive, Keyring: w.key.Keyring, Decoder: segment.NewDecoder(0),
		Encoding: func(string) Encoding { return encoding },
	}
	_, err = job.Run(ctx, []manifest.Topic{topic})
	return err
}

// merge takes an agent's step, but does not wait for more entries. keyring may be nil, as an agent's is.
func (w *world) merge(ctx context.Context, f *fixture, encoding Encoding, keyring *Keyring) error {
	topic, err := w.archive.Topic(ctx, f.id.Topic, f.id.TopicID)
	if err != nil {
		return err
	}
	archived := w.archive.Partition(f.id)
	merger := repack.Merger{Encoding: encoding, OnDemand: true, Rewriter: &rewrite.Rewriter{
		Archive: w.archive, Topic: topic, Partition: archived, Keyring: keyring, Encrypter: new(keys.Encrypter),
	}}
	for range 3 {
		var m *manifest.Manifest
		if m, err = archived.Load(ctx); err != nil {
			return err
		}
		if _, err = merger.Step(ctx, m, repack.Cursor{}); !errors.Is(err, manifest.ErrStale) {
			return err
		}
	}
	return err
}
