package repair

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/erase"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/erasure/erasuretest"
	"github.com/sediment-kafka/sediment/internal/mirror"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// readOnly fails each write.
type readOnly struct {
	store.Store
	t *testing.T
}

func (r readOnly) refuse() error {
	r.t.Error("the copy was written to")
	return errors.ErrUnsupported
}

func (r readOnly) Put(context.Context, string, io.Reader, int64) error { return r.refuse() }
func (r readOnly) Delete(context.Context, ...string) error             { return r.refuse() }
func (r readOnly) PutIf(context.Context, string, []byte, store.Version) (store.Version, error) {
	return "", r.refuse()
}

// copied returns the fixture of a new copy.
func (f *fixture) copied() *fixture {
	f.Helper()
	c := *f
	c.store = memstoretest.New()
	require.NoError(f, f.copyTo(&c))
	return &c
}

func (f *fixture) copyTo(c *fixture) error {
	f.Helper()
	report, err := mirror.New(mirror.Options{From: f.store, To: c.store}).Run(f.Context())
	c.reopen(f.archive.Cluster())
	return errors.Join(err, report.Err())
}

func (f *fixture) reopen(cluster string) {
	var err error
	f.archive, err = manifest.Open(f.Context(), f.store, cluster)
	require.NoError(f, err)
	f.partition = f.archive.Partition(f.partition.Partition)
}

func (f *fixture) from(c *fixture) Options {
	return Options{From: readOnly{c.store, f.T}, Cluster: f.archive.Cluster()}
}

// refill is [fixture.repair] from a copy. A damaged .log may change.
func (f *fixture) refill(c *fixture, change ...func(*Options)) (notes string) {
	f.Helper()
	o := f.from(c)
	for _, apply := range change {
		apply(&o)
	}
	before, dry := f.contents(), o
	dry.DryRun = true
	_, foretold := f.run(f.Context(), dry)
	require.Equal(f, before, f.contents())

	summary, notes := f.run(f.Context(), o)
	require.Zero(f, summary.Failed, notes)
	require.Equal(f, foretold, notes)
	after := f.contents()
	for key := range before {
		require.Contains(f, after, key)
	}
	f.reopen(o.Cluster)
	f.requireWhole()
	summary, again := f.run(f.Context(), o)
	require.Zero(f, summary.Changed+summary.Failed, "%s\nand then:\n%s", notes, again)
	require.Equal(f, after, f.contents())
	return notes
}

// requireNotRefilled checks that a repair fails with some words, and writes nothing.
func (f *fixture) requireNotRefilled(o Options, words ...string) {
	f.Helper()
	before := f.contents()
	summary, notes := f.run(f.Context(), o)
	require.Equal(f, 1, summary.Failed, notes)
	for _, word := range words {
		require.Contains(f, notes, word)
	}
	require.Equal(f, before, f.contents())
}

// lose removes all objects of some entries.
func (f *fixture) lose(entries ...manifest.Entry) {
	for _, e := range entries {
		for name := range e.Objects() {
			f.store.Remove(f.partition.Key(name))
		}
	}
}

// merge merges the entries of the history from one index up to another.
func (f *fixture) merge(from, to int) manifest.Entry {
	f.Helper()
	var parts []rewrite.Part
	for _, e := range f.audit().History[from:to] {
		parts = append(parts, rewrite.Whole(e))
	}
	r := rewrite.Rewriter{
		Archive: f.archive, Topic: f.topic(), Partition: f.partition, Keyring: f.key.Keyring, Encrypter: f.writer().Encrypter,
	}
	replacement, err := r.Write(f.Context(), f.manifest().Generation, f.lastEncoding(), parts...)
	require.NoError(f, err)
	_, err = r.Commit(f.Context(), f.manifest(), replacement)
	require.NoError(f, err)
	return replacement.New
}

func (f *fixture) trim(floor int64) {
	f.edit(func(edit *manifest.Edit) error { _, err := edit.Expire(f.Context(), floor); return err })
}

func keyedIn(epoch int32, first int64, words string) st.Raw {
	data := erasuretest.Keyed(first, words).Bytes()
	binary.BigEndian.PutUint32(data[12:], uint32(epoch))
	return st.Raw(data)
}

// requireNowhere checks that no object of the store has the value of an erased key.
func (f *fixture) requireNowhere(key string, c *fixture) {
	f.Helper()
	for _, name := range f.logs() {
		require.NotContains(f, string(f.store.Read(name)), strings.Repeat(key, 50), name)
		require.False(f, strings.HasSuffix(name, ".age") && slices.Contains(c.withKey(key), name), name)
	}
}

// withKey returns the .log objects of the history that have a key.
func (f *fixture) withKey(key string) (names []string) {
	p := erasuretest.Partition{T: f.T, Archived: f.partition, Keyring: f.key.Keyring}
	for _, e := range slices.Concat(f.audit().History, f.audit().Diverged) {
		if slices.Contains(strings.Fields(p.KeysOf(e)), key) {
			names = append(names, f.logKey(e))
		}
	}
	return names
}

// erase runs the real erasure, which stops at a missing object. Unless whole, it fails at its first upload.
func (f *fixture) erase(key string, whole bool) error {
	job := erase.Job{Archive: f.archive, Topic: f.topic(), Keyring: f.key.Keyring, Encoding: f.lastEncoding()}
	if !whole {
		f.store.Before(memstoretest.Fail(memstoretest.Put, "", store.ErrUnavailable))
		defer f.store.Before(nil)
	}
	_, err := job.Erase(f.Context(), erasure.Keys(job.Salt(), []erasure.Digest{job.Salt().Key([]byte(key))}))
	return err
}
