package repack

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/internal/shard"
	"github.com/sediment-kafka/sediment/manifest"
)

const parallelPartitions = 8

// Job repacks some topics of an archive, and the history that they have adopted. It runs once.
type Job struct {
	Archive *manifest.Archive
	// Match chooses among the topics' predecessors. If it is nil, they are all repacked.
	Match    func(topic string) bool
	Encoding func(topic string) entry.Encoding
	Keyring  *keys.Keyring
	Decoder  *segment.Decoder
	// Quota, if set, limits the rate of writing.
	Quota       *quota.Quota
	Shard       shard.Shard
	IncludeCold bool
	// DryRun writes nothing.
	DryRun bool
	// OnProgress, if set, is told how many of the topics' bytes are dealt with. Calls do not overlap.
	OnProgress func(done, total int64)
	// Clock, if set, stands in for this machine's.
	Clock func() time.Time

	encrypter keys.Encrypter
	// mu guards the reports and the progress.
	mu          sync.Mutex
	done, total int64
}

// target is a topic that the job has come across.
type target struct {
	Report
	archive *manifest.Archive
	// foreign marks a predecessor that the chosen topics do not own, such as a clone's source.
	foreign bool
}

func (t *target) stopped() bool { return t.LeftAlone != "" || len(t.Errors) > 0 }

// note takes the outcome of some of the work on the topic. An interruption is the job's error.
func (t *target) note(err error) {
	switch {
	case errors.Is(err, retention.ErrHeld):
		t.Held, t.LeftAlone = true, errors.Unwrap(err).Error()
	case err != nil && !errors.Is(err, context.Canceled):
		t.Errors = append(t.Errors, err)
	}
}

// Run goes on past whatever fails in one topic, and puts that in the topic's report.
// After an interruption, the reports say what was committed until then.
func (j *Job) Run(ctx context.Context, topics []manifest.Topic) ([]Report, error) {
	if err := j.Archive.RequireFormatFor(ctx, manifest.Format2, "repack"); err != nil {
		return nil, err
	}
	targets := j.findTargets(ctx, topics)
	err := forEach(ctx, len(targets), parallelPartitions, func(ctx context.Context, i int) error {
		if t := targets[i]; !t.stopped() {
			t.note(j.check(ctx, t))
		}
		return nil
	})
	if err == nil {
		err = j.repack(ctx, slices.DeleteFunc(slices.Clone(targets), (*target).stopped))
	}
	reports := make([]Report, len(targets))
	for i, t := range targets {
		reports[i] = t.Report
	}
	if ctx.Err() != nil {
		return reports, ctx.Err()
	}
	return reports, err
}

// findTargets leaves out the topics of which the shard has nothing.
func (j *Job) findTargets(ctx context.Context, topics []manifest.Topic) (all []*target) {
	seen := map[manifest.TopicRef]bool{}
	for _, topic := range topics {
		all, seen[j.Archive.Ref(topic)] = append(all, j.newTarget(j.Archive, topic)), true
	}
	// One topic may have cloned what another has adopted, so clones come second.
	for _, withForeign := range []bool{false, true} {
		for i := 0; i < len(all); i++ {
			ref := all[i].Topic.Predecessor.TopicRef
			if seen[ref] {
				continue
			}
			if p := j.predecessorOf(ctx, all[i]); p != nil && (withForeign || !p.foreign) {
				all, seen[ref] = append(all, p), true
			}
		}
	}
	return slices.DeleteFunc(all, func(t *target) bool {
		return t.Topic.State == manifest.Purged || len(j.partitionsOf(t)) == 0 && !j.Shard.IsFirst()
	})
}

func (j *Job) newTarget(a *manifest.Archive, topic manifest.Topic) *target {
	return &target{Report: Report{Cluster: a.Cluster(), Topic: topic, Encoding: j.Encoding(topic.Name)}, archive: a}
}

// predecessorOf returns nil if there is none.
func (j *Job) predecessorOf(ctx context.Context, t *target) *target {
	link := t.Topic.Predecessor
	if len(t.Topic.Joints) == 0 || t.Topic.State == manifest.Purged {
		return nil
	}
	var topic manifest.Topic
	a, err := manifest.Open(ctx, j.Archive.Store(), link.Cluster)
	if err == nil {
		topic, err = a.Topic(ctx, link.Topic, link.TopicID)
	}
	if isRemoved(err) {
		return nil
	}
	successor := t.archive.Ref(t.Topic)
	if err != nil {
		err = &manifest.LinkError{Predecessor: link.TopicRef, Err: err}
		unread := manifest.Topic{Name: link.Topic, ID: link.TopicID}
		return &target{Report: Report{Cluster: link.Cluster, Topic: unread, AdoptedBy: successor, Errors: []error{err}}}
	}
	p := j.newTarget(a, topic)
	p.AdoptedBy, p.foreign = successor, t.foreign || link.Clone || topic.Successor != successor
	advice := "to repack it, run this with " + retention.TopicFlags(a.Cluster(), topic)
	switch {
	case p.foreign:
		p.LeftAlone = "it is not this topic's to change; " + advice
	case j.Match != nil && !j.Match(topic.Name):
		p.LeftAlone = "--topic does not match it; " + advice
	}
	return p
}

func (j *Job) partitionsOf(t *target) (partitions []*manifest.Partition) {
	for index := range t.Topic.Partitions {
		if j.Shard.Contains(t.Topic.Name, index) {
			partitions = append(partitions, t.archive.Partition(t.Topic.Partition(index)))
		}
	}
	return partitions
}

// check makes a dry run fail where the real one would.
func (j *Job) check(ctx context.Context, t *target) error {
	_, err := checkTopic(ctx, t.archive, t.Topic, t.Encoding)
	if err == nil && !t.Encoding.EncryptTo.IsZero() {
		err = j.encrypter.Check(ctx, t.Encoding.EncryptTo)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", t.Topic.Name, err)
	}
	return nil
}

// task is one partition, and how many of its bytes the progress has yet to count.
type task struct {
	target    *target
	partition *manifest.Partition
	uncounted int64
}

func (j *Job) repack(ctx context.Context, targets []*target) error {
	var tasks []*task
	for _, t := range targets {
		for _, partition := range j.partitionsOf(t) {
			tasks = append(tasks, &task{target: t, partition: partition})
		}
	}
	if err := j.startProgress(ctx, tasks); err != nil {
		return err
	}
	err := forEach(ctx, len(tasks), parallelPartitions, func(ctx context.Context, i int) error {
		j.repackPartition(ctx, tasks[i])
		return nil
	})
	if err != nil || !j.Shard.IsFirst() {
		return err
	}
	return forEach(ctx, len(targets), parallelPartitions, func(ctx context.Context, i int) error {
		if err := j.encryptErasures(ctx, targets[i]); err != nil {
			targets[i].note(fmt.Errorf("%s: %w", targets[i].Topic.Name, err))
		}
		return nil
	})
}

func (j *Job) repackPartition(ctx context.Context, t *task) {
	p := partitionJob{job: j, encoding: t.target.Encoding, rewriter: &rewrite.Rewriter{
		Archive: t.target.archive, Topic: t.target.Topic, Partition: t.partition,
		Keyring: j.Keyring, Encrypter: &j.encrypter, Decoder: j.Decoder, Quota: j.Quota,
		OnProgress: func(bytes int64) { j.advance(t, bytes) },
	}}
	if !j.IncludeCold {
		p.cold = ColdIn(t.partition)
	}
	err := p.run(ctx)
	j.advance(t, math.MaxInt64)

	j.mu.Lock()
	defer j.mu.Unlock()
	t.target.add(p.report)
	if err != nil {
		t.target.note(fmt.Errorf("%s: %w", t.partition, err))
	}
}

func (j *Job) encryptErasures(ctx context.Context, t *target) error {
	if t.Encoding.EncryptTo.IsZero() || t.Held {
		return nil
	}
	encryption := erasure.Encryption{To: t.Encoding.EncryptTo}
	due, err := erasure.Encrypt(ctx, t.archive, t.Topic, j.Keyring, encryption)
	if j.DryRun {
		t.ErasureRecords = due
	}
	if j.DryRun || due == 0 {
		return err
	}
	if err := allowWriting(ctx, t.archive, t.Topic, t.Encoding); err != nil {
		return err
	}
	encryption.Encrypter = &j.encrypter
	t.ErasureRecords, err = erasure.Encrypt(ctx, t.archive, t.Topic, j.Keyring, encryption)
	return err
}

func (j *Job) startProgress(ctx context.Context, tasks []*task) error {
	if j.OnProgress == nil {
		return nil
	}
	err := forEach(ctx, len(tasks), parallelPartitions, func(ctx context.Context, i int) error {
		if m, err := tasks[i].partition.Load(ctx); err == nil { // The work itself reports a failure.
			tasks[i].uncounted = m.Totals().Bytes
		}
		return nil
	})
	for _, t := range tasks {
		j.total += t.uncounted
	}
	j.OnProgress(0, j.total)
	return err
}

func (j *Job) advance(t *task, bytes int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if bytes = min(bytes, t.uncounted); bytes > 0 {
		t.uncounted, j.done = t.uncounted-bytes, j.done+bytes
		j.OnProgress(j.done, j.total)
	}
}
