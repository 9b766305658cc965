package manifest_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	mem "github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

const topicID = "first-topic-id-000000A"

var (
	noon    = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	orders  = layout.Partition{Topic: "orders", TopicID: topicID}
	errLost = errors.New("the answer was lost")
)

type change = func(*manifest.Edit) error

// fixture is one partition, with tiny pages, in an archive in memory.
type fixture struct {
	*manifest.Partition
	t       testing.TB
	ctx     context.Context
	store   *mem.Store
	archive *manifest.Archive
	m       *manifest.Manifest // as the last commit left it
	stems   uint64
}

func newFixture(t testing.TB, start int64) *fixture { return fixtureOfFormat(t, start, 0) }

func fixtureOfFormat(t testing.TB, start int64, format int) *fixture {
	t.Helper()
	f := &fixture{t: t, ctx: t.Context(), store: mem.New()}
	var err error
	f.archive, err = manifest.Claim{Cluster: "prod", ClusterID: "kafka-1", Format: format}.Open(f.ctx, f.store)
	require.NoError(t, err)
	f.Partition = f.archive.Partition(orders)
	f.SetPaging(3, 1, 4)
	f.m, err = f.Create(f.ctx, start)
	require.NoError(t, err)
	return f
}

// upload is an entry whose objects are in the store.
type upload struct {
	manifest.Entry
	transactions manifest.Transactions
}

func (u upload) add(edit *manifest.Edit) error {
	_, err := edit.Add(context.Background(), u.Entry, u.transactions)
	return err
}

func (f *fixture) upload(first, end int64, record ...func(*manifest.TransactionRecorder)) upload {
	var recorder manifest.TransactionRecorder
	for _, r := range record {
		r(&recorder)
	}
	txn, err := recorder.Transactions().Encode()
	require.NoError(f.t, err)
	f.stems++
	u := upload{manifest.Entry{
		Range: manifest.Range{First: first, End: end}, Kind: manifest.Data, Stem: layout.Stem(first, f.m.Generation, f.stems),
		Log: manifest.Describe(make([]byte, 10*(end-first))), Txn: manifest.Describe(txn),
		Records: end - first, MaxTimestamp: 1000 + end, Uploaded: noon, Epochs: []manifest.Epoch{{First: first}},
	}, recorder.Transactions()}
	for name, object := range u.Objects() {
		f.store.Write(f.Key(name), make([]byte, object.Size))
	}
	if txn != nil {
		f.store.Write(f.Key(u.Stem+layout.TxnSuffix), txn)
	}
	return u
}

func begins(producer, offset int64) func(*manifest.TransactionRecorder) {
	return func(r *manifest.TransactionRecorder) { r.Data(producer, 0, offset) }
}

func ends(producer, offset int64, commit bool) func(*manifest.TransactionRecorder) {
	return func(r *manifest.TransactionRecorder) { r.Marker(producer, offset, commit) }
}

func noData(kind manifest.Kind, first, end int64) upload {
	return upload{Entry: manifest.Entry{Range: manifest.Range{First: first, End: end}, Kind: kind}}
}

func cut(offset int64) change {
	return func(edit *manifest.Edit) error { return edit.Truncate(context.Background(), offset, noon) }
}

func expire(floor int64) change {
	return func(edit *manifest.Edit) error {
		_, err := edit.Expire(context.Background(), floor)
		return err
	}
}

func fence(epoch int32) change { return func(edit *manifest.Edit) error { return edit.Fence(epoch) } }

func raise(edit *manifest.Edit) error {
	edit.RaiseGeneration()
	return nil
}

func bury(edit *manifest.Edit) error {
	edit.MarkPurged()
	return nil
}

// try makes changes in one commit, as a writer that last saw base.
func (f *fixture) try(base *manifest.Manifest, changes ...change) (*manifest.Manifest, error) {
	return f.Update(f.ctx, base, func(edit *manifest.Edit) error {
		for _, c := range changes {
			if err := c(edit); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *fixture) commit(changes ...change) {
	f.t.Helper()
	var err error
	f.m, err = f.try(f.m, changes...)
	require.NoError(f.t, err)
}

// grow appends entries of ten offsets, one to a commit, up to offset end.
func (f *fixture) grow(end int64) {
	f.t.Helper()
	for f.m.End < end {
		f.commit(f.upload(f.m.End, f.m.End+10).add)
	}
}

func (f *fixture) stored() *manifest.Manifest {
	f.t.Helper()
	m, err := f.Load(f.ctx)
	require.NoError(f.t, err)
	return m
}

func (f *fixture) entries(m *manifest.Manifest) (entries []manifest.Entry) {
	f.t.Helper()
	for e, err := range f.Entries(f.ctx, m, -1) {
		require.NoError(f.t, err)
		entries = append(entries, e)
	}
	return entries
}

func (f *fixture) diverged(d manifest.Divergence) (entries []manifest.Entry) {
	f.t.Helper()
	for _, page := range d.Pages {
		more, err := f.ReadPage(f.ctx, page)
		require.NoError(f.t, err)
		entries = append(entries, more...)
	}
	return entries
}

// named returns, in order, the keys that m names, and its own.
func (f *fixture) named(m *manifest.Manifest) []string {
	keys, pages, entries := []string{f.Key(layout.ManifestName)}, slices.Clone(m.Pages), f.entries(m)
	for _, d := range m.Diverged {
		pages, entries = append(pages, d.Pages...), append(entries, f.diverged(d)...)
	}
	for _, page := range pages {
		keys = append(keys, f.Key(page.Name))
	}
	for _, e := range entries {
		for name := range e.Objects() {
			keys = append(keys, f.Key(name))
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (f *fixture) keys() []string { return f.store.Keys(f.Key("")) }

func asJSON(t testing.TB, m *manifest.Manifest) string {
	data, err := json.Marshal(m)
	require.NoError(t, err)
	return string(data)
}
