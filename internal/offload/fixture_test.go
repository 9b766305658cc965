package offload_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/iotimeout"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/internal/offload"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/uploader"
	"github.com/sediment-kafka/sediment/watcher"
)

// fixture is an offloader, a store, and a leader that does whatever it is asked. The
// agent claims that everything is archived, so only the offloader's own guards stop it.
type fixture struct {
	*testing.T
	*offload.Offloader
	store    *memstoretest.Store
	archive  *manifest.Archive
	dir      *st.Dir
	log      *st.Partition
	lines    strings.Builder
	registry *prometheus.Registry

	retention offload.Retention
	encoding  uploader.Encoding
	// seen is the partitions as the agent last saw them. The first is that of log.
	seen []offload.Partition

	// positions are those that the broker leads now.
	positions map[cluster.Partition]cluster.Position
	configs   cluster.Retention
	denied    bool
	stable    *int64
	answer    error
	// beforeRequest runs where a freeze would do most harm: after the last check.
	beforeRequest      func()
	beforeLastQuestion func()
	questions          int
	requests           []map[cluster.Partition]int64
}

// simulate runs a test on a fake clock. Segments are due an hour after they are written.
func simulate(t *testing.T, test func(*fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{
			T: t, store: memstoretest.New(), dir: st.NewDir(t, st.ClusterID, 1), registry: prometheus.NewRegistry(),
			retention: offload.Retention{Age: time.Hour}, configs: cluster.Retention{Deletes: true},
			positions: map[cluster.Partition]cluster.Position{}, beforeRequest: func() {}, beforeLastQuestion: func() {},
		}
		f.log = f.dir.Partition("t", 0, st.TopicID)
		f.Offloader = offload.New(offload.Options{
			Led: func() []offload.Partition { return f.seen }, Retention: func(string) offload.Retention { return f.retention },
			Broker: func(int32) offload.Broker { return f }, Log: zerolog.New(&f.lines), Metrics: f.registry,
		})
		test(f)
	})
}

// segment is 100 offsets. All have one size, though keys name the offset.
func segment(base int64) (batches st.Batches) {
	for first := base; first < base+100; first += 10 {
		batches = append(batches, st.Batch{First: first, End: first + 10, Value: make([]byte, 8-len(fmt.Sprint(first)))})
	}
	return batches
}

var segmentSize = int64(len(segment(0).Bytes()))

// write appends to a segment at the fake time.
func (f *fixture) write(log *st.Partition, base int64, pieces ...st.Piece) {
	log.Append(base, pieces...)
	require.NoError(f, os.Chtimes(log.File(base), time.Now(), time.Now()))
}

// archiveFourSegments writes segments at 0, 100, 200 and 300, archives them, and lets the three rolled ones fall due.
func (f *fixture) archiveFourSegments() {
	for base := int64(0); base < 400; base += 100 {
		f.write(f.log, base, segment(base))
	}
	f.backfill(f.dir, f.log, 400)
	f.lead(f.log, 0, 300, 400)
	time.Sleep(2 * time.Hour)
}

func (f *fixture) backfill(dir *st.Dir, log *st.Partition, highWatermark int64) {
	log.SetHighWatermark(highWatermark)
	_, err := uploader.Backfill(f.Context(), uploader.BackfillOptions{
		Options:  uploader.Options{LogDirs: []string{dir.Path}, Store: f.store, Log: zerolog.Nop(), Format: f.encoding.Format()},
		Encoding: func(string) uploader.Encoding { return f.encoding },
	})
	require.NoError(f, err)
	f.archive, err = manifest.Open(f.Context(), f.store, st.ClusterID)
	require.NoError(f, err)
}

// archiveOther archives another replica's log, with a segment for each base.
func (f *fixture) archiveOther(highWatermark int64, segments map[int64]st.Piece) {
	dir := st.NewDir(f, st.ClusterID, 2)
	log := dir.Partition("t", 0, st.TopicID)
	for base, piece := range segments {
		log.Append(base, piece)
	}
	f.backfill(dir, log, highWatermark)
}

// lead has the broker lead a partition, and the agent see that.
func (f *fixture) lead(log *st.Partition, index int32, activeBase, highWatermark int64) {
	dir, err := logdir.Open(new(iotimeout.Guard), f.dir.Path)
	require.NoError(f, err)
	replica, err := dir.Identify(watcher.Partition{Name: watcher.Name{Topic: "t", Index: index}, Path: log.Path})
	require.NoError(f, err)
	position := f.positions[cluster.Partition(replica.ID)]
	position.HighWatermark = highWatermark
	f.positions[cluster.Partition(replica.ID)] = position
	f.seen = append(f.seen[:index], offload.Partition{Replica: replica, Position: position, ActiveBase: activeBase, Archived: highWatermark})
}

func (f *fixture) id() cluster.Partition { return cluster.Partition(f.seen[0].Replica.ID) }

// change changes the first partition on the broker. The agent does not see that.
func (f *fixture) change(change func(*cluster.Position)) {
	position := f.positions[f.id()]
	change(&position)
	f.positions[f.id()] = position
}

func (f *fixture) archived() *manifest.Partition { return f.archive.Partition(f.seen[0].Replica.ID) }

func (f *fixture) manifest() *manifest.Manifest {
	m, err := f.archived().Load(f.Context())
	require.NoError(f, err)
	return m
}

func (f *fixture) edit(change func(*manifest.Edit) error) {
	_, err := f.archived().Update(f.Context(), f.manifest(), change)
	require.NoError(f, err)
}

func (f *fixture) expire(floor int64) {
	f.edit(func(edit *manifest.Edit) error {
		_, err := edit.Expire(f.Context(), floor)
		return err
	})
}

// expireBySize has the archive keep so many segments, and removes what lies below floor.
func (f *fixture) expireBySize(segments, floor int64) {
	f.changeTopic(func(t *manifest.Topic) {
		t.Policy = manifest.Policy{Retention: manifest.ByAge, MaxAge: 1 << 40, MaxBytes: segments * segmentSize}
	})
	f.expire(floor)
}

func (f *fixture) changeTopic(change func(*manifest.Topic)) manifest.Topic {
	topic, err := f.archive.UpdateTopic(f.Context(), "t", st.TopicID, func(t *manifest.Topic) error { change(t); return nil })
	require.NoError(f, err)
	return topic
}

func (f *fixture) changeRecord(change func(*manifest.ArchiveRecord)) {
	_, err := f.archive.Update(f.Context(), func(r *manifest.ArchiveRecord) error { change(r); return nil })
	require.NoError(f, err)
}

// requireRound makes a round, and requires where the first partition's log then starts, and why no further on.
func (f *fixture) requireRound(logStart int64, cause offload.Cause) {
	f.Helper()
	f.Round(f.Context(), f.archive)
	blockage := f.Blocked()[f.seen[0].Replica.ID]
	for p, position := range f.positions {
		if p.Index == 0 {
			require.Equal(f, logStart, position.LogStart, "%+v", blockage)
		}
	}
	require.Equal(f, cause, blockage.Cause, blockage.Reason)
}

func (f *fixture) logged(text string) int { return strings.Count(f.lines.String(), text) }

// metric returns the series of a cause, or with "" the one without labels.
func (f *fixture) metric(name string, cause offload.Cause) int64 {
	families, err := f.registry.Gather()
	require.NoError(f, err)
	for _, family := range families {
		for _, series := range family.GetMetric() {
			if family.GetName() == "sediment_"+name && (cause == "" || series.GetLabel()[0].GetValue() == string(cause)) {
				return int64(series.GetGauge().GetValue() + series.GetCounter().GetValue())
			}
		}
	}
	require.FailNow(f, "no such series", name)
	return 0
}

func (f *fixture) Retention(_ context.Context, topics []string) (map[string]cluster.Retention, error) {
	f.questions++
	return map[string]cluster.Retention{topics[0]: f.configs}, nil
}

func (f *fixture) MayDelete(_ context.Context, topics []string) (map[string]bool, error) {
	f.questions++
	return map[string]bool{topics[0]: !f.denied}, nil
}

func (f *fixture) ListStableOffsets(_ context.Context, epochs map[cluster.Partition]int32) (map[cluster.Partition]cluster.StableOffsets, error) {
	f.questions++
	answers := map[cluster.Partition]cluster.StableOffsets{}
	for p, epoch := range epochs {
		if position, leads := f.positions[p]; leads && position.LeaderEpoch == epoch {
			stable := &position.HighWatermark
			if f.stable != nil {
				stable = f.stable
			}
			answers[p] = cluster.StableOffsets{Stable: *stable, LogStart: position.LogStart, HighWatermark: position.HighWatermark}
		}
	}
	return answers, nil
}

func (f *fixture) Leads(_ context.Context, epochs map[cluster.Partition]int32) (map[cluster.Partition]bool, error) {
	f.beforeLastQuestion()
	leads := map[cluster.Partition]bool{}
	for p, position := range f.positions {
		leads[p] = position.LeaderEpoch == epochs[p]
	}
	return leads, nil
}

// DeleteRecords goes by name and takes no epoch, as Kafka's does.
func (f *fixture) DeleteRecords(_ context.Context, starts map[cluster.Partition]int64, sendBy time.Time) (map[cluster.Partition]error, error) {
	f.beforeRequest()
	if time.Now().After(sendBy) {
		return nil, cluster.ErrTooLate
	}
	f.requests = append(f.requests, starts)
	for _, p := range slices.Collect(maps.Keys(f.positions)) {
		position := f.positions[p]
		if start, named := starts[cluster.Partition{Topic: p.Topic, TopicID: st.TopicID, Index: p.Index}]; named && f.answer == nil {
			position.LogStart = max(position.LogStart, start)
		}
		f.positions[p] = position
	}
	if _, ofPartition := errors.AsType[*kerr.Error](f.answer); f.answer != nil && !ofPartition {
		return nil, f.answer
	}
	results := map[cluster.Partition]error{}
	for p := range starts {
		results[p] = f.answer
	}
	return results, nil
}
