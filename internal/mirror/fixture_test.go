package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/mirror"
	"github.com/sediment-kafka/sediment/internal/repair"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	cluster = "kafka"
	day     = 24 * time.Hour
)

var orders = layout.Partition{Topic: "orders", TopicID: st.TopicID}

// pair is an archive of one partition, and a store to copy it to.
type pair struct {
	t        *testing.T
	ctx      context.Context
	from, to *memstoretest.Store
	archive  *manifest.Archive
	options  mirror.Options
	now      time.Time
	epoch    int32
}

func newPair(t *testing.T) *pair {
	p := &pair{t: t, ctx: t.Context(), from: memstoretest.New(), to: memstoretest.New(), now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	p.archive, p.options = archivetest.Open(t, p.from, cluster), mirror.Options{From: p.from, To: p.to}
	p.wait(0)
	return p
}

func (p *pair) wait(d time.Duration) {
	p.now = p.now.Add(d)
	p.to.SetNow(p.now)
}

func (p *pair) source() *manifest.Partition { return p.archive.Partition(orders) }

func (p *pair) copied() *manifest.Archive {
	a, err := manifest.Open(p.ctx, p.to, cluster)
	require.NoError(p.t, err)
	return a
}

func (p *pair) target() *manifest.Partition { return p.copied().Partition(orders) }

func (p *pair) audit(partition *manifest.Partition) *audit.Audit {
	a, err := audit.Partition(p.ctx, partition)
	require.NoError(p.t, err)
	return a
}

func (p *pair) load(partition *manifest.Partition) *manifest.Manifest {
	m, err := partition.Load(p.ctx)
	require.NoError(p.t, err)
	return m
}

// add archives entries of two batches, each of one record.
func (p *pair) add(entries int) (logKeys []string) {
	var first int64
	if m, err := p.source().Load(p.ctx); err == nil {
		first = m.End
	}
	for range entries {
		batch := func(offset int64) st.Piece {
			return st.Batch{First: offset, Epoch: p.epoch, Value: fmt.Appendf(nil, "<%d>", offset)}
		}
		logKeys, first = append(logKeys, archivetest.Add(p.t, p.archive, orders, first, batch(first), batch(first+1))), first+2
	}
	return logKeys
}

func (p *pair) edit(change func(*manifest.Edit) error) {
	archivetest.Edit(p.t, p.archive, orders, change)
}

func (p *pair) expire(floor int64) {
	p.edit(func(e *manifest.Edit) error {
		_, err := e.Expire(p.ctx, floor)
		return err
	})
}

func (p *pair) cut(offset int64) {
	p.epoch++
	p.edit(func(e *manifest.Edit) error { return e.Truncate(p.ctx, offset, p.now.Add(time.Duration(p.epoch))) })
}

func (p *pair) noteErasure() {
	p.edit(func(e *manifest.Edit) error {
		e.NoteErasure(p.now)
		return nil
	})
}

// merge replaces entries with one, which lacks what lies below the floor.
func (p *pair) merge(entries ...manifest.Entry) {
	topic, err := p.archive.Topic(p.ctx, orders.Topic, orders.TopicID)
	require.NoError(p.t, err)
	topic.Hold = false
	r := &rewrite.Rewriter{Archive: p.archive, Topic: topic, Partition: p.source(), Decoder: segment.NewDecoder(0)}
	m := p.load(p.source())
	var parts []rewrite.Part
	for _, e := range entries {
		part, err := r.Search(p.ctx, e, nil, m.Floor)
		require.NoError(p.t, err)
		parts = append(parts, part)
	}
	merged, err := r.Write(p.ctx, m.Generation, entry.Encoding{}, parts...)
	require.NoError(p.t, err)
	p.edit(func(e *manifest.Edit) error { return e.Replace(p.ctx, merged.Old, merged.New) })
}

// repair also releases the holds that it sets.
func (p *pair) repair() {
	_, err := repair.Run(p.ctx, repair.Options{Store: p.from, Cluster: cluster, Report: func(repair.Result) {}, Progress: func(int64, int64) {}})
	require.NoError(p.t, err)
	p.archive, err = manifest.Open(p.ctx, p.from, cluster)
	require.NoError(p.t, err)
	p.hold(p.archive, false)
}

func (p *pair) hold(a *manifest.Archive, hold bool) {
	_, err := a.UpdateTopic(p.ctx, orders.Topic, orders.TopicID, func(topic *manifest.Topic) error {
		topic.Hold = hold
		return nil
	})
	require.NoError(p.t, err)
}

// try makes one run, and returns all its problems.
func (p *pair) try() error {
	report, err := mirror.New(p.options).Run(p.ctx)
	return errors.Join(err, report.Err())
}

func (p *pair) copy() {
	p.t.Helper()
	require.NoError(p.t, p.try())
	p.verify()
}

// killedAfter makes a run whose requests to the target all fail from some point on. It reports whether the run ended sooner.
func (p *pair) killedAfter(requests int64) (finished bool) {
	var made atomic.Int64
	p.to.Before(func(context.Context, memstoretest.Op, string) error {
		if made.Add(1) > requests {
			return errors.New("killed")
		}
		return nil
	})
	defer p.to.Before(nil)
	_ = p.try()
	return made.Load() <= requests
}

func (p *pair) verify() {
	p.t.Helper()
	archives, err := manifest.OpenAll(p.ctx, p.to)
	require.NoError(p.t, err)
	for _, a := range archives {
		topics, unread, err := a.Topics(p.ctx, func(string, string) bool { return true })
		require.NoError(p.t, errors.Join(append(unread, err)...))
		for verdict := range archive.Verify(p.ctx, a, topics, archive.VerifyOptions{Deep: true}) {
			require.Empty(p.t, verdict.Problems)
		}
	}
}

// shown returns the leader epoch of each offset that a partition's history shows.
func (p *pair) shown(partition *manifest.Partition) map[int64]int32 {
	a := p.audit(partition)
	shown := epochsOf(a.History)
	maps.DeleteFunc(shown, func(offset int64, _ int32) bool { return offset < a.Manifest.Floor })
	return shown
}

func epochsOf(entries []manifest.Entry) map[int64]int32 {
	epochs := map[int64]int32{}
	for _, e := range entries {
		for _, start := range e.Epochs {
			for offset := start.First; offset < e.End; offset++ {
				epochs[offset] = start.Epoch
			}
		}
	}
	return epochs
}

func (p *pair) shownInCopy() []int64 { return slices.Sorted(maps.Keys(p.shown(p.target()))) }

func offsets(first, end int64) (all []int64) {
	for offset := first; offset < end; offset++ {
		all = append(all, offset)
	}
	return all
}

// copyHas reports whether any object of the copy has the value of an offset.
func (p *pair) copyHas(offset int64) bool {
	return slices.ContainsFunc(p.to.Keys(""), func(key string) bool {
		return strings.HasSuffix(key, ".log") && strings.Contains(string(p.to.Read(key)), fmt.Sprintf("<%d>", offset))
	})
}

func contents(s *memstoretest.Store) map[string]string {
	all := map[string]string{}
	for _, key := range s.Keys("") {
		all[key] = string(s.Read(key))
	}
	return all
}
