package retention

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const day = 24 * time.Hour

var errDown = errors.New("it is down")

func ms(d time.Duration) manifest.Milliseconds { return manifest.Milliseconds(d.Milliseconds()) }

func byAge(age time.Duration) manifest.Policy {
	return manifest.Policy{Retention: manifest.ByAge, MaxAge: ms(age), Purge: true, Grace: ms(7 * day)}
}

// fixture is an archive, a keeper for it, and the cluster and clocks that it sees.
type fixture struct {
	*testing.T
	*Collector
	store *memstoretest.Store
	now   time.Time
	skew  time.Duration // of the keeper's own clock

	mu         sync.Mutex
	reported   []Deletion
	existences map[string]cluster.TopicExistence
	positions  map[cluster.Partition]cluster.Position
	onFates    func() error
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{
		T: t, store: memstoretest.New(), now: time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC),
		existences: map[string]cluster.TopicExistence{}, positions: map[cluster.Partition]cluster.Position{}, onFates: func() error { return nil },
	}
	a, err := manifest.Claim{Cluster: "c", ClusterID: "id", EntropyBits: new(0)}.Open(t.Context(), f.store)
	require.NoError(t, err)
	f.Collector = &Collector{Archive: a, Brokers: f, Log: zerolog.Nop(), Clock: func() time.Time { return f.now.Add(f.skew) }, Report: func(d Deletion) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.reported = append(f.reported, d)
	}}
	f.wait(0)
	return f
}

func (f *fixture) wait(d time.Duration) {
	f.now = f.now.Add(d)
	f.store.SetNow(f.now)
}

func (f *fixture) CheckTopicIDs(context.Context, string, []string) (map[string]cluster.TopicExistence, error) {
	err := f.onFates()
	return f.existences, err
}

func (f *fixture) Positions(context.Context, string, []cluster.Partition) (map[cluster.Partition]cluster.Position, error) {
	return f.positions, nil
}

func (f *fixture) collect(pass ...Pass) Outcome {
	f.Helper()
	outcome, err := f.Collect(f.Context(), append(pass, Pass{})[0])
	require.NoError(f, err)
	return outcome
}

// archived is a topic with one partition.
type archived struct {
	f *fixture
	*manifest.Partition
}

// topic archives an entry of 100 offsets and 1,000 bytes for each age.
func (f *fixture) topic(name string, policy manifest.Policy, ages ...time.Duration) archived {
	a := archived{f, f.Archive.Partition(layout.Partition{Topic: name, TopicID: fmt.Sprintf("%022d", len(f.existences)+1)})}
	f.existences[a.TopicID] = cluster.TopicExists
	a.change(func(t *manifest.Topic) { t.Partitions, t.Policy, t.CleanupPolicy = 1, policy, "delete" })
	_, err := a.Create(f.Context(), 0)
	require.NoError(f, err)
	for _, age := range ages {
		a.add(func(e *manifest.Entry) { e.MaxTimestamp = f.now.Add(-age).UnixMilli() })
	}
	return a
}

func (a archived) change(change func(*manifest.Topic)) manifest.Topic {
	topic, err := a.f.Archive.UpdateTopic(a.f.Context(), a.Topic, a.TopicID, func(t *manifest.Topic) error { change(t); return nil })
	require.NoError(a.f, err)
	return topic
}

func (a archived) record() manifest.Topic { return a.change(func(*manifest.Topic) {}) }

func (a archived) manifest() *manifest.Manifest {
	m, err := a.Load(a.f.Context())
	require.NoError(a.f, err)
	return m
}

func (a archived) edit(change func(*manifest.Edit) error) error {
	_, err := a.Update(a.f.Context(), a.manifest(), change)
	return err
}

// upload stores the objects of the next entry, and commits nothing.
func (a archived) upload() manifest.Entry {
	first := a.manifest().End
	return a.uploadBatches(first, first+100, thousandBytes(first))
}

// duplicate stores the first entry's records again, as a writer does that then loses the race to commit.
func (a archived) duplicate() manifest.Entry { return a.uploadBatches(0, 100, thousandBytes(0)) }

// thousandBytes returns a batch of that size with 100 offsets.
func thousandBytes(first int64) st.Batch {
	b := st.Batch{First: first, End: first + 100, Keep: []int64{first}, Value: make([]byte, 900)}
	b.Value = make([]byte, 900+1000-len(b.Bytes()))
	return b
}

func (a archived) uploadBatches(first, end int64, batches ...st.Piece) manifest.Entry {
	content := st.Join(batches...)
	e := manifest.Entry{
		Range: manifest.Range{First: first, End: end}, Kind: manifest.Data, Stem: layout.Stem(first, a.manifest().Generation, rand.Uint64()),
		Log: manifest.Describe(content), Uploaded: a.f.now, MaxTimestamp: a.f.now.UnixMilli(),
	}
	for name, object := range e.Objects() {
		a.f.store.Write(a.Key(name), content[:object.Size])
	}
	return e
}

func (a archived) commit(e manifest.Entry) error {
	return a.edit(func(edit *manifest.Edit) error {
		_, err := edit.Add(a.f.Context(), e, manifest.Transactions{})
		return err
	})
}

func (a archived) add(change func(*manifest.Entry)) {
	e := a.upload()
	change(&e)
	require.NoError(a.f, a.commit(e))
}

func (a archived) cut(offset int64) {
	require.NoError(a.f, a.edit(func(e *manifest.Edit) error { return e.Truncate(a.f.Context(), offset, a.f.now) }))
}

// logs returns the first offsets of the .log objects that the store has.
func (a archived) logs() (firsts []int) {
	for _, key := range a.f.store.Keys(a.Key("")) {
		if strings.HasSuffix(key, layout.LogSuffix) {
			var first int
			_, err := fmt.Sscanf(strings.TrimPrefix(key, a.Key("")), "%d.", &first)
			require.NoError(a.f, err)
			firsts = append(firsts, first)
		}
	}
	return firsts
}

func (a archived) requireLogs(firsts ...int) {
	a.f.Helper()
	require.Equal(a.f, firsts, a.logs())
}
