package uploader

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/iotimeout"
	"github.com/sediment-kafka/sediment/internal/logdir"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

// fixture is a store, and a log directory with the partition t-0.
type fixture struct {
	*testing.T
	store     *memstoretest.Store
	dir       *st.Dir
	log       *st.Partition
	id        layout.Partition
	lines     *lines
	fakeClock bool
	// keyring is for the test's own checks. No writer or deleter gets it.
	keyring *keys.Keyring
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return fixtureWithClock(t, false)
}

// simulate runs a test on a fake clock, which jumps whenever all goroutines wait.
// It has no file events, and a file's own time lies in the clock's future.
func simulate(t *testing.T, test func(t *testing.T, f *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, fixtureWithClock(t, true)) })
}

func fixtureWithClock(t *testing.T, fake bool) *fixture {
	f := &fixture{T: t, fakeClock: fake, store: memstoretest.New(), id: layout.Partition{Topic: "t", TopicID: st.TopicID}, lines: &lines{}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(f.lines.String())
		}
	})
	return f.replica(1)
}

// replica returns the fixture as seen from another broker's directory.
func (f *fixture) replica(node int32) *fixture {
	other := *f
	other.dir = st.NewDir(f.T, st.ClusterID, node)
	other.log = other.dir.Partition(f.id.Topic, f.id.Index, f.id.TopicID)
	return &other
}

// sibling returns the fixture for another partition in the same directory.
func (f *fixture) sibling(topic, id string) *fixture {
	other := *f
	other.id, other.log = layout.Partition{Topic: topic, TopicID: id}, f.dir.Partition(topic, 0, id)
	return &other
}

// write makes a segment between each two offsets, and commits them all.
func (f *fixture) write(epoch int32, offsets ...int64) {
	for i, base := range offsets[:len(offsets)-1] {
		f.log.Append(base, st.Run(base, offsets[i+1], 10).InEpoch(epoch))
	}
	f.log.SetHighWatermark(offsets[len(offsets)-1])
}

func (f *fixture) options() Options {
	return Options{LogDirs: []string{f.dir.Path}, Store: f.store, MaxHeldBytes: 1 << 30, Log: zerolog.New(f.lines)}
}

func (f *fixture) backfill(change ...func(*BackfillOptions)) Backfilled {
	f.Helper()
	o := BackfillOptions{Options: f.options()}
	for _, apply := range change {
		apply(&o)
	}
	results, err := Backfill(f.Context(), o)
	require.NoError(f, err)
	for _, result := range results {
		if result.Partition == f.id {
			return result
		}
	}
	require.FailNow(f, "no result", "for %s in %v", f.id, results)
	return Backfilled{}
}

func (f *fixture) identify() *logdir.Replica {
	dir, err := logdir.Open(new(iotimeout.Guard), f.dir.Path)
	require.NoError(f, err)
	r, err := dir.Identify(watcher.Partition{Name: watcher.Name{Topic: f.id.Topic}, Path: f.log.Path})
	require.NoError(f, err)
	return r
}

func (f *fixture) load() (*manifest.Partition, *manifest.Manifest, error) {
	a, err := manifest.Open(context.Background(), f.store, st.ClusterID)
	if err != nil {
		return nil, nil, err
	}
	m, err := a.Partition(f.id).Load(context.Background())
	return a.Partition(f.id), m, err
}

func (f *fixture) manifest() *manifest.Manifest {
	f.Helper()
	_, m, err := f.load()
	require.NoError(f, err)
	return m
}

func (f *fixture) edit(change func(*manifest.Edit) error) {
	f.Helper()
	archived, m, err := f.load()
	require.NoError(f, err)
	_, err = archived.Update(f.Context(), m, change)
	require.NoError(f, err)
}

func (f *fixture) expire(floor int64) {
	f.edit(func(edit *manifest.Edit) error {
		_, err := edit.Expire(f.Context(), floor)
		return err
	})
}

// shape spells the entries, as in "0-100 gap:100-200".
func (f *fixture) shape() string {
	archived, m, err := f.load()
	if err != nil {
		return "none"
	}
	var parts []string
	for e, err := range archived.Entries(context.Background(), m, 0) {
		if err != nil {
			return err.Error()
		}
		parts = append(parts, strings.TrimPrefix(fmt.Sprintf("%s:%d-%d", e.Kind, e.First, e.End), "data:"))
	}
	return strings.Join(parts, " ")
}

// requireBytes checks that the archive is exactly these batches.
func (f *fixture) requireBytes(want ...st.Piece) {
	f.Helper()
	archived, m, err := f.load()
	require.NoError(f, err)
	var got []byte
	for e, err := range archived.Entries(f.Context(), m, 0) {
		require.NoError(f, err)
		for name, object := range e.Objects() {
			require.Equal(f, object, manifest.Describe(f.store.Read(archived.Key(name))), name)
		}
		log, err := entry.NewLog(archived, e, f.keyring).ReadAll(f.Context())
		require.NoError(f, err)
		got = append(got, log...)
	}
	require.True(f, bytes.Equal(st.Join(want...), got), "the archive has other bytes: %s", f.shape())
}

func (f *fixture) logObjects() (n int) {
	for _, key := range f.store.Keys("") {
		if isLog(key) {
			n++
		}
	}
	return n
}

func isLog(key string) bool { return audit.Object{Name: path.Base(key)}.IsLog() }

// onUpload runs do before each upload of the .log object that starts at an offset.
func (f *fixture) onUpload(first int64, do func(context.Context) error) {
	f.store.Before(func(ctx context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.Put && strings.Contains(key, fmt.Sprintf("/%020d.", first)) && isLog(key) {
			return do(ctx)
		}
		return nil
	})
}

// lines collects log lines.
type lines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func contains(l *lines, text string) bool { return strings.Contains(l.String(), text) }

func (f *fixture) segments() []watcher.Segment {
	log := watcher.NewHolder(0).Log(f.id.TopicID)
	f.Cleanup(log.Close)
	require.NoError(f, log.Refresh(f.identify().Disk, 0))
	return log.Segments()
}
