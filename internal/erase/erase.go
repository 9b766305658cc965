// Package erase takes records out of a topic's archive for good: out of its history, the history that it has
// adopted, its diverged entries, and the objects that no manifest names. It is the logic of `sediment erase`.
package erase

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/shard"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	partitionsAtOnce = 8
	// leastEntriesAtOnce hides the store's latency on a machine with few cores.
	leastEntriesAtOnce = 16
)

// Job is an erasure in one topic. Only Archive and Topic are needed. After any failure, the same job finishes the work.
type Job struct {
	Archive *manifest.Archive
	Topic   manifest.Topic
	Shard   shard.Shard
	// DryRun searches and checks, and writes nothing.
	DryRun  bool
	Keyring *keys.Keyring
	// Encoding is what the settings ask for. Where they say nothing, an entry keeps its own.
	Encoding       entry.Encoding
	MaxRecordBytes int64
	Log            zerolog.Logger
	// OnProgress, if set, is told how many bytes have been searched. Calls do not overlap.
	OnProgress func(done, total int64)
}

// Salt returns the salt for the digests of what is to be erased.
func (j Job) Salt() erasure.Salt {
	return erasure.SaltOf(manifest.ArchiveRecord{ID: j.Archive.ID()}, j.Topic)
}

// Erase takes out the records that match set. With an error, the report says what was done and what remains.
func (j Job) Erase(ctx context.Context, set *erasure.Set) (Report, error) {
	r := j.newRun()
	chains, err := r.prepare(ctx)
	if err == nil {
		err = r.saveRecords(ctx, set, chains...)
	}
	if err != nil {
		return r.refusal(err)
	}
	forEach(chains, func(c chain) { r.eraseChain(ctx, c, set) })
	return r.finish(ctx, chains)
}

// run is the state that the partitions of one erasure share.
type run struct {
	Job
	began     time.Time
	decoder   *segment.Decoder
	encrypter keys.Encrypter
	// workers bounds the entries that are read or written at once, in all partitions together.
	workers *semaphore.Weighted
	topics  topicCache

	mu                    sync.Mutex
	recordKeys            []string
	doneBytes, totalBytes int64
}

func (j Job) newRun() *run {
	return &run{
		Job: j, began: time.Now(), decoder: segment.NewDecoder(j.MaxRecordBytes),
		workers: semaphore.NewWeighted(int64(max(leastEntriesAtOnce, 2*runtime.GOMAXPROCS(0)))),
	}
}

// prepare fixes the bounds, and makes each check that can come before the first change.
func (r *run) prepare(ctx context.Context) ([]chain, error) {
	own, err := r.topics.open(ctx, r.Archive, r.Archive.Ref(r.Topic))
	if err != nil {
		return nil, err
	}
	if err := own.checkErasable(ctx); err != nil {
		return nil, err
	}
	chains := r.plan(ctx, own)
	written := topicsToWrite(chains)
	for _, t := range written {
		if err := t.checkErasable(ctx); err != nil {
			return nil, err
		}
	}
	if err := r.checkIdentity(ctx, chains); err != nil {
		return nil, err
	}
	if err := r.chooseRecipients(ctx, written, chains); err != nil {
		return nil, err
	}
	for _, c := range chains {
		for _, t := range c {
			r.totalBytes += t.bytes
		}
	}
	r.advance(0)
	return chains, ctx.Err()
}

// saveRecords stores one record for each topic, which covers all of its partitions among the chains.
func (r *run) saveRecords(ctx context.Context, set *erasure.Set, chains ...chain) error {
	if r.DryRun {
		return nil
	}
	for _, topic := range topicsToWrite(chains) {
		var bounds []erasure.Bound
		for _, t := range targetsIn(topic, chains) {
			bounds = append(bounds, t.bounds...)
		}
		if erasure.EndOf(bounds) == 0 {
			continue
		}
		if err := topic.noteRecipients(ctx, r.Encoding.EncryptTo); err != nil {
			return err
		}
		encryption := erasure.Encryption{To: topic.recordRecipients, Encrypter: &r.encrypter}
		key, err := erasure.Save(ctx, topic.archive, topic.Topic, set, bounds, encryption)
		if err != nil {
			return fmt.Errorf("store the erasure's record: %w", err)
		}
		r.mu.Lock()
		r.recordKeys = append(r.recordKeys, key)
		r.mu.Unlock()
	}
	return nil
}

// eraseChain goes oldest first, and stops at a failure, so that no tombstone goes while an older value stays.
func (r *run) eraseChain(ctx context.Context, c chain, set *erasure.Set) {
	if c.failed() || !c.each(func(t *target) error { return r.mark(ctx, t) }) {
		return
	}
	c.each(func(t *target) error {
		err := r.eraseTarget(ctx, t, set)
		if err == nil {
			err = r.noteEnd(ctx, t)
		}
		t.finished = err == nil
		return err
	})
	for _, t := range c {
		if t.finished {
			t.Err = t.checkNothingStays()
		}
	}
}

func (r *run) eraseTarget(ctx context.Context, t *target, set *erasure.Set) error {
	if t.Role == CloneSource {
		return r.searchSource(ctx, t, set)
	}
	if err := r.eraseHistory(ctx, t, set); err != nil {
		return err
	}
	return r.eraseOutsideHistory(ctx, t, set)
}

func (r *run) eraseOutsideHistory(ctx context.Context, t *target, set *erasure.Set) error {
	if err := r.eraseDiverged(ctx, t, set); err != nil {
		return err
	}
	return r.eraseUnnamed(ctx, t, func() (*erasure.Filter, error) { return set.Below(t.bounds), nil })
}

// mark makes writers read the erasure's record, and voids the uploads of those who have not.
func (r *run) mark(ctx context.Context, t *target) error {
	err := r.noteErasure(ctx, t, func(edit *manifest.Edit) error { return edit.MarkErased(erasure.EndOf(t.bounds)) })
	if errors.Is(err, manifest.ErrTombstone) { // The topic was purged meanwhile, and the sweep deletes what is left.
		return nil
	}
	return err
}

// noteEnd makes a copy drop the entries that expired before the search reached them.
func (r *run) noteEnd(ctx context.Context, t *target) error {
	return r.noteErasure(ctx, t, func(*manifest.Edit) error { return nil })
}

func (r *run) noteErasure(ctx context.Context, t *target, with func(*manifest.Edit) error) error {
	if r.DryRun || t.Role == CloneSource || erasure.EndOf(t.bounds) == 0 {
		return nil
	}
	m, err := t.partition.Load(ctx)
	if err != nil {
		return err
	}
	_, err = t.partition.Update(ctx, m, func(edit *manifest.Edit) error {
		edit.NoteErasure(time.Now())
		return with(edit)
	})
	return err
}

func (r *run) advance(bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.doneBytes = min(r.doneBytes+bytes, r.totalBytes) // an entry may be searched twice
	if r.OnProgress != nil {
		r.OnProgress(r.doneBytes, r.totalBytes)
	}
}

// forEach works on several partitions at once.
func forEach[T any](partitions []T, do func(T)) {
	var group errgroup.Group
	group.SetLimit(partitionsAtOnce)
	for _, p := range partitions {
		group.Go(func() error {
			do(p)
			return nil
		})
	}
	_ = group.Wait() // each keeps its own failure
}
