package ingest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

// fixture is a store and one partition's directory. It is also its jobs' fence and supervisor.
type fixture struct {
	*testing.T
	store *memstoretest.Store
	log   *st.Partition

	compacted       bool
	deleteRetention time.Duration
	confirm         func() error
	encoding        entry.Encoding
}

var testPartition = layout.Partition{Topic: "t", TopicID: st.TopicID}

func newFixture(t *testing.T) *fixture {
	log := st.NewDir(t, st.ClusterID, 1).Partition("t", 0, st.TopicID)
	return &fixture{T: t, store: memstoretest.New(), log: log, confirm: func() error { return nil }}
}

// write makes a segment between each two offsets.
func (f *fixture) write(epoch int32, offsets ...int64) {
	for i, base := range offsets[:len(offsets)-1] {
		f.log.Append(base, st.Run(base, offsets[i+1], 10).InEpoch(epoch))
	}
}

func (f *fixture) open(fence Fence) *Partition {
	archive, err := manifest.Claim{ClusterID: st.ClusterID}.Open(f.Context(), f.store)
	require.NoError(f, err)
	engine, err := NewEngine(f.Context(), archive, quota.New(0))
	require.NoError(f, err)
	segments, release, err := f.Relist(0)
	require.NoError(f, err)
	f.Cleanup(release)
	p, err := engine.Open(f.Context(), Job{
		ID: testPartition, Source: listedSource{f, segments}, Fence: fence, Supervisor: f, Start: segments.Start(),
		Encoding: f.encoding,
	})
	require.NoError(f, err)
	return p
}

// leaderJob returns a job of the leader at epoch 1, on the log and the manifest as they are now.
func (f *fixture) leaderJob() *Partition { return f.open(f) }

func (f *fixture) upload(p *Partition, bound int64) error {
	plan, err := p.Plan(f.Context(), manifest.Range{End: bound})
	require.NoError(f, err)
	_, err = p.Upload(f.Context(), plan)
	return err
}

// archive uploads the whole log, as a writer that does not lead.
func (f *fixture) archive() {
	require.NoError(f, f.upload(f.open(NoFence(manifest.NoEpoch)), math.MaxInt64))
}

func (f *fixture) archived() *manifest.Partition {
	archive, err := manifest.Open(f.Context(), f.store, st.ClusterID)
	require.NoError(f, err)
	return archive.Partition(testPartition)
}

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

func (f *fixture) shape() string {
	var parts []string
	for _, e := range f.manifest().Entries {
		parts = append(parts, fmt.Sprintf("%d-%d", e.First, e.End))
	}
	return strings.Join(parts, " ")
}

func (*fixture) Epoch() int32                           { return 1 }
func (*fixture) Leads() bool                            { return true }
func (f *fixture) Confirm(context.Context, int64) error { return f.confirm() }

func (*fixture) Yield(SegmentRange) bool { return false }
func (*fixture) OnProgress(int64)        {}
func (*fixture) OnCommit(Commit)         {}
func (*fixture) OnDamage(d Damage) error { return d.Err }

func (f *fixture) Compacted(context.Context) (bool, error) { return f.compacted, nil }

func (f *fixture) DeleteRetention(context.Context) (time.Duration, bool) {
	return f.deleteRetention, true
}

func (f *fixture) Relist(from int64) (segments Segments, release func(), _ error) {
	log := watcher.NewHolder(0).Log(st.TopicID)
	err := log.Refresh(watcher.Partition{Path: f.log.Path}, from)
	for _, s := range log.Segments() {
		offsets := manifest.Range{First: s.Base, End: cmp.Or(s.Next, math.MaxInt64)}
		segments = append(segments, Segment{Range: offsets, File: diskFile{s}, Rolled: s.Next > 0})
	}
	return segments, log.Close, err
}

type listedSource struct {
	*fixture
	segments Segments
}

func (s listedSource) Segments() Segments { return s.segments }

type diskFile struct{ watcher.Segment }

func (d diskFile) Open() (OpenFile, error) {
	file, err := d.Segment.Open()
	if err != nil {
		return OpenFile{}, err
	}
	return OpenFile{segment.File{Data: file, Size: file.Size, Base: d.Base, Limit: d.Next}, file.Modified, file.Close}, nil
}

func (f *fixture) compareLastBatch() comparison {
	found, err := f.leaderJob().compareLastBatch(f.Context())
	require.NoError(f, err)
	return found
}
