package replacetest_test

import (
	"bytes"
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/erase"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/repack"
	"github.com/sediment-kafka/sediment/internal/rewrite"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

var seeds = flag.Uint64("seeds", 6, "how many random stores the property test plays")

func TestMergingChangesNoAnswerAndErasingOnlyTheMatchingRecords(t *testing.T) {
	secret := keystest.New(t)
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed, secret)
			views := w.views()
			w.merge(views)
			w.erase(views)
			w.merge(views)
			if w.chance(3) {
				w.erase(views)
			}
		})
	}
}

// merge repacks, or merges at random what a repack would leave apart.
func (w *world) merge(views []*view) {
	change, exact := w.repack, true
	if w.chance(2) {
		change, exact = w.mergeAtRandom, false
	}
	missing := w.missingDeletions()
	var finish []func()
	for _, v := range views {
		finish = append(finish, v.beginReading())
	}
	change()
	for i, v := range views {
		finish[i]()
		require.Equal(w.t, v.want, v.ask(), "%s, layer %d", v.archive.Cluster(), v.layer)
	}
	for i, after := range w.missingDeletions() {
		require.Subset(w.t, after, missing[i], "a warning was lost")
		if exact && !w.logs[i].manifest().HasAdopted() {
			require.Equal(w.t, missing[i], after)
		}
	}
	w.verify()
}

// beginReading reads a part of the log, and returns a function that reads the rest by the same manifest and session.
func (v *view) beginReading() (finish func()) {
	r, committed := v.newReader(true), v.chance(2)
	s, scan := r.NewSession(), v.newScan(r)
	middle := v.between(v.want.Bounds.Start, v.want.Bounds.End)
	records := v.fetch(s, v.want.Bounds.Start, middle, committed)
	return func() {
		defer s.Close()
		r.Forget()
		require.Equal(v.t, v.want.from(0, committed), append(records, v.fetch(s, middle, math.MaxInt64, committed)...))
		require.Equal(v.t, v.want.Scanned, v.scan(r, scan))
	}
}

func (w *world) missingDeletions() (byLog [][]int64) {
	for _, l := range w.logs {
		for _, e := range l.entries() {
			w.t.Log(l.archive.Cluster(), e.Kind, e.Range, e.Records, "records,", e.Erased, "erased, deletions", e.Deletions)
		}
		byLog = append(byLog, l.missingDeletions())
	}
	return byLog
}

func (w *world) encoding() entry.Encoding {
	encoding := entry.Encoding{Compress: w.chance(2)}
	if slices.Contains(w.encodings, manifest.Age) {
		encoding.EncryptTo = w.secret.Recipients
	}
	return encoding
}

func (w *world) repack() {
	encoding := w.encoding()
	for _, l := range w.logs {
		job := repack.Job{
			Archive: l.archive, Encoding: func(string) entry.Encoding { return encoding },
			Keyring: w.secret.Keyring, Decoder: segment.NewDecoder(0),
		}
		reports, err := job.Run(w.ctx, []manifest.Topic{l.topic()})
		require.NoError(w.t, err)
		for _, report := range reports {
			require.Empty(w.t, report.Errors)
		}
	}
}

func (w *world) mergeAtRandom() {
	for _, l := range w.logs {
		r := &rewrite.Rewriter{
			Archive: l.archive, Topic: l.topic(), Partition: l.partition, Keyring: w.secret.Keyring, Encrypter: &keys.Encrypter{},
		}
		m := l.manifest()
		var replacements []rewrite.Replacement
		for _, run := range l.randomRuns() {
			w.t.Log("merge", l.archive.Cluster(), run[0].First, run[len(run)-1].End)
			merged, err := r.Write(w.ctx, m.Generation, w.encoding(), run...)
			require.NoError(w.t, err)
			replacements = append(replacements, merged)
		}
		_, err := r.Commit(w.ctx, m, replacements...)
		require.NoError(w.t, err)
	}
}

func (l *log) randomRuns() (runs [][]rewrite.Part) {
	var run []rewrite.Part
	endRun := func() {
		for len(run) > 0 && run[len(run)-1].Kind != manifest.Data {
			run = run[:len(run)-1]
		}
		if len(run) > 1 {
			runs = append(runs, run)
		}
		run = nil
	}
	for _, e := range l.entries() {
		if e.Kind == manifest.Gap || len(e.Abandoned) > 0 || l.chance(6) {
			endRun()
		}
		if e.Kind == manifest.Data || e.Kind == manifest.Empty && len(run) > 0 {
			run = append(run, rewrite.Whole(e))
		}
	}
	endRun()
	return runs
}

// target is what one erasure is to take out.
type target struct {
	keys   [][]byte
	tenant []byte
}

func (g target) matches(r kgo.Record) bool {
	return slices.ContainsFunc(g.keys, func(key []byte) bool { return bytes.Equal(key, r.Key) }) ||
		g.tenant != nil && len(r.Headers) > 0 && bytes.Equal(r.Headers[1].Value, g.tenant)
}

func (g target) set(salt erasure.Salt) *erasure.Set {
	if g.tenant != nil {
		return erasure.Headers(salt, []erasure.Digest{salt.Header([]byte("tenant"), g.tenant)})
	}
	var digests []erasure.Digest
	for _, key := range g.keys {
		digests = append(digests, salt.Key(key))
	}
	return erasure.Keys(salt, digests)
}

func (w *world) erase(views []*view) {
	g := target{tenant: tenantName(w.random.IntN(tenantCount))}
	if !w.chance(4) {
		g = target{}
		for _, i := range w.random.Perm(keyCount)[:pick(w, 1, 2, keyCount)] {
			g.keys = append(g.keys, keyName(i))
		}
	}
	w.t.Logf("erase %q %q", g.keys, g.tenant)
	before, missing := w.storedTokens(), w.missingDeletions()
	for _, l := range w.logs {
		if !l.adopted { // its successor's erasure must reach it
			job := erase.Job{Archive: l.archive, Topic: l.topic(), Keyring: w.secret.Keyring}
			_, err := job.Erase(w.ctx, g.set(job.Salt()))
			require.NoError(w.t, err)
		}
	}
	w.checkStored(g, views, before)
	for _, v := range views {
		matches := func(r record) bool { return r.Value != "" && g.matches(w.written[r.Value]) }
		want, got := &v.want, v.ask()
		want.All, want.Committed = without(want.All, matches), without(want.Committed, matches)
		want.Scanned, want.InGap = without(want.Scanned, matches), got.InGap
		require.Equal(w.t, *want, got, "%s, layer %d", v.archive.Cluster(), v.layer)
	}
	require.Equal(w.t, missing, w.missingDeletions())
	w.verify()
}

func (w *world) checkStored(g target, views []*view, before map[string]string) {
	for _, v := range views {
		for _, r := range v.want.All {
			require.True(w.t, r.Value == "" || before[r.Value] != "", "the search does not find %s", r.Value)
		}
	}
	after := w.storedTokens()
	for _, erased := range append(g.keys, g.tenant) {
		require.Empty(w.t, after[string(erased)], "it still has %s", erased)
	}
	for value, r := range w.written {
		if g.matches(r) {
			require.Empty(w.t, after[value], "it still has %s", value)
		}
	}
}

func (w *world) verify() {
	for _, l := range w.logs {
		options := archive.VerifyOptions{Deep: true, Keyring: w.secret.Keyring}
		for verdict := range archive.Verify(w.ctx, l.archive, []manifest.Topic{l.topic()}, options) {
			require.Empty(w.t, verdict.Problems)
			require.Empty(w.t, verdict.Kept)
		}
		for listing := range archive.List(w.ctx, l.archive, []manifest.Topic{l.topic()}, w.chance(2)) {
			require.NoError(w.t, listing.Err)
		}
	}
}
