package repair

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/erasure/erasuretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func (f *fixture) keylessFrom(c *fixture) Options {
	o := f.from(c)
	noKey(&o)
	return o
}

func TestACopyFromBeforeAnErasureGivesOnlyTheOtherRecords(t *testing.T) {
	for name, lose := range map[string]func(f *fixture){
		"the entries": func(f *fixture) { f.lose(f.audit().History...) },
		"the folder":  func(f *fixture) { f.store.Remove(f.store.Keys(f.partition.Key(""))...) },
	} {
		withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
			f.add(0, keyed(0, "x a"))
			untouched := f.add(2, keyed(2, "b"))
			c := f.copied()
			p.Erase("x")
			lose(f)
			require.Contains(t, f.refill(c), "has erased records at offsets [0, 2), so only the others come back", name)
			require.Equal(t, "a b", p.Keys())
			require.Equal(t, untouched.Stem, f.stems()[1])
			f.requireNowhere("x", c)
		})
	}
}

func TestAnEntryThatAnErasureFoundMissingComesBackWithoutItsErasedRecords(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
			entries := []manifest.Entry{f.add(0, keyed(0, "x a")), f.add(2, keyed(2, "x b"))}
			f.divergesFrom(2)
			c := f.copied()
			p.Mark("x")
			require.NoError(t, f.copyTo(c), "the copy gets the record, and keeps the entries")
			f.lose(entries...)
			if damaged {
				f.store.Write(f.logKey(entries[0]), []byte(strings.Repeat("?", 100)))
			}
			if entries[0].Encrypted() {
				f.requireNotRefilled(f.keylessFrom(c), "is not put back", "searched for erased records", f.key.Public)
			}
			f.refill(c)
			require.Equal(t, []string{"a", "b"}, []string{p.Keys(), p.DivergedKeys()})
			if !damaged {
				f.requireNowhere("x", c)
			}
		})
	}
}

func TestAnObjectThatAHeadSharesIsSearchedWhole(t *testing.T) {
	for _, ownerExpired := range []bool{false, true} {
		withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
			p := f.erasable()
			shared := f.add(0, keyed(0, "a"), keyed(1, "x"))
			f.truncate(1)
			p.Mark("x")
			if ownerExpired {
				f.edit(func(edit *manifest.Edit) error {
					return edit.DropDiverged(t.Context(), func(manifest.Divergence) bool { return true })
				})
			}
			c := f.copied()
			f.store.Remove(f.logKey(shared))
			f.refill(c)
			require.Equal(t, []string{"a", ""}, []string{p.Keys(), strings.TrimPrefix(p.DivergedKeys(), "a")})
			require.NotContains(t, f.logs(), f.logKey(shared))
		})
	}
}

func TestAHeadFromAfterTheCopyComesBackFromTheWholeEntry(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		p := f.erasable()
		shared := f.add(0, keyed(0, "a x"), keyed(2, "b"))
		c := f.copied()
		f.truncate(2)
		p.Mark("x")
		f.store.Remove(f.logKey(shared))
		f.refill(c)
		require.Equal(t, []string{"a", "a b"}, []string{p.Keys(), p.DivergedKeys()})
		f.requireNowhere("x", c)
	})
}

func TestWithNoKeyOnlyWhatNoErasureCoversComesBack(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		p := f.erasable()
		f.add(0, keyed(0, "x y a"))
		unmatched := f.add(4, keyed(4, "b"))
		require.NoError(t, f.erase("x", true))
		time.Sleep(time.Hour)
		rewritten, backfilled, above := f.audit().History[0], f.add(3, keyed(3, "c")), f.add(5, keyed(5, "x"))
		c, before := f.copied(), f.contents()
		f.lose(above)
		f.refill(c, noKey)
		for _, covered := range []manifest.Entry{unmatched, rewritten, backfilled} {
			f.lose(covered)
			f.requireNotRefilled(f.keylessFrom(c), covered.LogName(), "is not put back")
			f.refill(c)
		}
		require.Equal(t, before, f.contents(), "a search finds nothing")
		require.Equal(t, "y a c b x", p.Keys())
	})
}

func TestAnErasureThatTheCopyHasNotSeenCoversAllThatItHas(t *testing.T) {
	for _, seen := range []bool{false, true} {
		withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
			f.add(0, keyed(0, "x y a"))
			require.NoError(t, f.erase("y", true))
			time.Sleep(time.Second)
			tail := f.add(3, keyed(3, "x y b"))
			c := f.copied()
			f.lose(tail)
			f.store.Remove(f.manifestKey())
			f.repair()
			f.changeTopic(func(t *manifest.Topic) { t.Hold = false })
			require.NoError(t, f.erase("x", true), "it ends at offset 3")
			if seen {
				require.ErrorContains(t, f.copyTo(c), "may still have erased records")
				require.Contains(t, f.refill(c), "run each erasure since the loss again")
				return
			}
			f.refill(c)
			require.Equal(t, "a y b", p.Keys())
			f.requireNowhere("x", c)
		})
	}
}

func TestWhatFollowsAnErasureStaysIfTheCopyHasLostItsRecord(t *testing.T) {
	for _, rebuilt := range []bool{false, true} {
		withEncoding(t, "plain", func(t *testing.T, f *fixture) {
			p := f.erasable()
			f.add(0, keyed(0, "x a"))
			require.NoError(t, f.erase("x", true))
			if rebuilt {
				f.store.Remove(f.manifestKey())
				f.repair()
			}
			later := f.add(2, keyed(2, "x b"))
			c := f.copied()
			c.store.Remove(c.store.Keys(layout.ErasuresPrefix("c", "t", f.partition.TopicID))...)
			f.lose(later)
			f.refill(c)
			require.Equal(t, "a x b", p.Keys())
		})
	}
}

func TestAnOlderManifestBringsBackNoEntryInTheClear(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		encodings := f.encodings
		f.encodings = []entry.Encoding{{}}
		f.addRuns(0, 0, 100, 200)
		c, want, putBack := f.copied(), f.bytes(), f.backUp()
		f.encodings = encodings
		f.merge(0, 1)
		f.merge(1, 2)
		putBack()
		f.refill(c)
		require.Equal(t, want, f.bytes())
		for _, key := range f.logs() {
			require.True(t, strings.HasSuffix(key, ".age"), key)
		}
	})
}

func TestOffsetsThatCannotBeSearchedStayAGapUntilTheyCanBe(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		p := f.erasable()
		f.add(0, keyed(0, "x a"))
		c := f.copied()
		p.Erase("x")
		f.lose(f.audit().History...)
		f.repair()
		f.requireNotRefilled(f.keylessFrom(c), "which has offsets [0, 2), is left out", f.key.Public)
		f.refill(c)
		require.Equal(t, "a", p.Keys())
	})
}

func TestAnErasureWhoseRecordBothSidesLackKeepsItsOffsetsOut(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
		f.add(0, keyed(0, "x a"))
		c := f.copied()
		f.store.Remove(p.Erase("x"))
		f.lose(f.audit().History...)
		summary, notes := f.run(t.Context(), f.from(c))
		require.Equal(t, 1, summary.Failed)
		require.Contains(t, notes, "run that erasure again")
		require.Empty(t, f.logs())
	})
}

func TestADamagedErasureRecordIsPutBack(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
		f.add(0, keyed(0, "x a"))
		record := p.Erase("x")
		c, before := f.copied(), f.contents()
		for _, side := range [][2]*fixture{{f, c}, {c, f}} {
			side[0].store.Write(record, []byte("{"))
			require.Contains(t, side[0].refill(side[1], noKey), record)
			side[0].store.Remove(record)
			require.Contains(t, side[0].refill(side[1], noKey), record)
			require.Equal(t, before[record], string(side[0].store.Read(record)))
		}
		require.Equal(t, before, f.contents())
	})
}

func TestAnErasureInTheOtherStoreAppliesOnlyToWhatComesFromThere(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
		f.add(0, keyed(0, "x a"))
		lost := f.add(2, keyed(2, "x b"))
		c := f.copied()
		require.Error(t, c.erase("x", false))
		f.lose(lost)
		require.Contains(t, f.refill(c), "only --from has the erasure record")
		require.Equal(t, "x a b", p.Keys())
		require.Empty(t, f.store.Keys(layout.ErasuresPrefix("c", "t", f.partition.TopicID)))
	})
}

func TestAnErasureDuringARefillIsHeeded(t *testing.T) {
	for name, at := range map[string]struct {
		op     memstoretest.Op
		suffix func(f *fixture) string
	}{
		"before the listing": {memstoretest.List, func(f *fixture) string { return f.partition.Key("") }},
		"before the commit":  {memstoretest.PutIf, func(*fixture) string { return layout.ManifestName }},
	} {
		withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
			f.add(0, keyed(0, "x a"))
			f.add(2, keyed(2, "b"))
			c := f.copied()
			erase := func() error { p.Erase("x"); return nil }
			if at.op == memstoretest.PutIf {
				f.lose(f.merge(0, 2))
				erase = func() error { p.Mark("x"); return nil }
			}
			hook := memstoretest.Once(at.op, at.suffix(f), erase)
			// The copy's partition is read once the catalog is done with.
			c.store.Before(memstoretest.Once(memstoretest.Get, layout.ManifestName, func() error { f.store.Before(hook); return nil }))
			summary, notes := f.run(t.Context(), f.from(c))
			require.Zero(t, summary.Failed, notes)
			require.Equal(t, "a b", p.Keys(), name)
			if at.op == memstoretest.List {
				require.Empty(t, notes)
				f.requireNowhere("x", c)
			}
		})
	}
}

func TestAnEncryptedTopicGetsNoEntryInTheClear(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		encodings := f.encodings
		f.encodings = []entry.Encoding{{}}
		f.addRuns(0, 0, 100, 200)
		c, want := f.copied(), f.bytes()
		f.encodings = encodings
		f.lose(f.merge(0, 2))
		f.requireNotRefilled(f.from(c), "--encrypt-to")
		f.refill(c, noKey, func(o *Options) { o.EncryptTo = func(string) keys.Recipients { return encodings[0].EncryptTo } })
		require.Equal(t, want, f.bytes())
		for _, key := range f.logs() {
			require.True(t, strings.HasSuffix(key, ".age"), key)
		}
	})
}
