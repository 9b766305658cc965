package repair

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/erasure/erasuretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

func TestNamedObjectsArePutBackWithNoKeyAndNoCommit(t *testing.T) {
	for _, reversed := range []bool{false, true} {
		withErasable(t, func(t *testing.T, f *fixture, _ erasuretest.Partition) {
			f.add(0, st.Txn(7, 0, 10), st.Marker(7, 10, st.Abort))
			f.addRuns(0, 11, 100, 200, 300)
			f.truncate(250)
			c := f.copied()
			if reversed {
				f, c = c, f
			}
			before := f.contents()
			for i, key := range f.store.Keys(f.partition.Key("")) {
				switch data := f.store.Read(key); {
				case key == f.manifestKey():
				case i%3 == 0 || len(data) == 0:
					f.store.Remove(key)
				case i%3 == 1:
					f.flip(key, -1)
				default:
					f.store.Write(key, data[:len(data)/2])
				}
			}
			notes := f.refill(c, noKey)
			require.Equal(t, before, f.contents())
			require.Equal(t, strings.Count(notes, "\n"), strings.Count(notes, ": refilled: "), notes)
		})
	}
}

func TestAQuickRepairPutsBackWhatIsMissing(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		entries := f.addRuns(0, 0, 100, 200)
		txn := f.add(200, st.Txn(7, 200, 210))
		c, before := f.copied(), f.contents()
		f.lose(entries[0])
		f.flip(f.partition.Key(txn.Stem+layout.TxnSuffix), 0)
		f.store.Before(memstoretest.Fail(memstoretest.GetRange, entries[1].LogName(), store.ErrDenied))
		o := f.from(c)
		o.Quick, o.Keyring = true, &keys.Keyring{}
		summary, notes := f.run(t.Context(), o)
		require.Zero(t, summary.Failed, notes)
		require.Equal(t, before, f.contents())
	})
}

func TestWhatIsDamagedInTheCopyTooBecomesAGap(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, _ erasuretest.Partition) {
		entries := f.addRuns(0, 0, 100, 200, 300)
		c := f.copied()
		f.lose(entries[:2]...)
		c.flip(c.logKey(entries[1]), -1)
		notes := f.refill(c, noKey)
		require.Equal(t, "0-100 gap:100-200 200-300", f.shape())
		require.Equal(t, 1, strings.Count(notes, entries[1].LogName()+" is missing or damaged in the copy too"))
		require.Empty(t, f.store.Keys(f.partition.Key(entries[1].Stem)))
	})
}

func TestOffsetsComeFromTheCopysOtherEntriesWithNoKey(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(f *fixture, entries []manifest.Entry)
		shape string
	}{
		"a lost merge": {func(f *fixture, _ []manifest.Entry) { f.lose(f.merge(0, 4)) }, ""},
		"a damaged merge": {
			func(f *fixture, _ []manifest.Entry) { f.flip(f.logKey(f.merge(0, 4)), -1) }, " | damaged: 0-400",
		},
		"a recorded gap": {func(f *fixture, e []manifest.Entry) { f.lose(e[1]); f.repair() }, ""},
		"a later start":  {func(f *fixture, e []manifest.Entry) { f.lose(e[0]); f.store.Remove(f.manifestKey()); f.repair() }, ""},
		"a sooner end":   {func(f *fixture, e []manifest.Entry) { f.lose(e[2:]...); f.store.Remove(f.manifestKey()); f.repair() }, ""},
		"a lost manifest": {func(f *fixture, e []manifest.Entry) {
			f.store.Remove(f.manifestKey(), f.logKey(e[0]), f.partition.Key(e[1].Stem+layout.TimeIndexSuffix))
			f.flip(f.logKey(e[2]), -1)
		}, ""},
		"a lost folder": {func(f *fixture, _ []manifest.Entry) { f.store.Remove(f.store.Keys(f.partition.Key(""))...) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			withErasable(t, func(t *testing.T, f *fixture, _ erasuretest.Partition) {
				entries := f.addRuns(0, 0, 100, 200)
				f.edit(func(edit *manifest.Edit) error {
					empty := manifest.Entry{Range: manifest.Range{First: 200, End: 300}, Kind: manifest.Empty}
					_, err := edit.Add(t.Context(), empty, manifest.Transactions{})
					return err
				})
				entries = append(entries, f.add(300, st.Txn(7, 300, 400)))
				copied, want := f.copied(), f.bytes()
				c.spoil(f, entries)
				notes := f.refill(copied, noKey)
				require.Equal(t, "0-100 100-200 empty:200-300 300-400"+c.shape, f.shape(), notes)
				require.Equal(t, want, f.bytes())
				require.Equal(t, int64(300), f.manifest().StableOffset())
				require.True(t, f.topic().Hold)
			})
		})
	}
}

func TestAnObjectThatARepairFoundDamagedComesBackWhole(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, _ erasuretest.Partition) {
		entries := f.addRuns(0, 0, 100, 200)
		c, want := f.copied(), f.bytes()
		f.flip(f.logKey(entries[0]), -1)
		f.repair()
		f.refill(c)
		require.Equal(t, want, f.bytes())
		require.NotContains(t, f.shape(), "damaged")
	})
}

func TestAMissingKeyCausesNoGapWhereTheCopyHasOnlyAPart(t *testing.T) {
	withEncoding(t, manifest.Age, func(_ *testing.T, f *fixture) {
		f.addRuns(0, 0, 100)
		c := f.copied()
		f.addRuns(0, 100, 200)
		f.flip(f.logKey(f.merge(0, 2)), -1)
		o := f.from(c)
		o.Keyring = &keys.Keyring{}
		f.requireNotRefilled(o, "must be read and cannot be")
	})
}

func TestNothingComesBackFromBelowTheFloor(t *testing.T) {
	for name, lose := range map[string]func(f *fixture){
		"an entry":     func(f *fixture) { f.lose(f.merge(0, 2)) },
		"the manifest": func(f *fixture) { f.store.Remove(f.store.Keys(f.partition.Key(""))...) },
	} {
		withErasable(t, func(t *testing.T, f *fixture, _ erasuretest.Partition) {
			f.addRuns(0, 0, 100, 200, 300)
			c := f.copied()
			f.trim(150)
			require.NoError(t, f.copyTo(c))
			require.Zero(t, c.manifest().Floor, "the copy delays it")
			require.Empty(t, f.refill(c, noKey))
			lose(f)
			f.refill(c, noKey)
			require.Equal(t, "100-200 200-300", f.shape(), name)
			require.Equal(t, int64(150), f.manifest().Floor)
		})
	}
}

func TestADamagedObjectThatIsPutBackStaysBelowTheCopysFloor(t *testing.T) {
	withEncoding(t, "plain", func(t *testing.T, f *fixture) {
		first := f.addRuns(0, 0, 100, 200)[0]
		f.trim(50)
		c := f.copied()
		f.store.Write(f.logKey(first), []byte(strings.Repeat("?", 100)))
		f.store.Remove(f.manifestKey())
		f.repair()
		f.refill(c)
		require.Equal(t, []any{"0-100 100-200", int64(50)}, []any{f.shape(), f.manifest().Floor})
	})
}

func TestTheCopysFloorHidesNothingThatTheArchiveServes(t *testing.T) {
	withEncoding(t, "plain", func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100, 200)
		c := f.copied()
		c.trim(100)
		require.Empty(t, f.refill(c))
		f.store.Remove(f.manifestKey())
		f.refill(c)
		require.Equal(t, []any{"0-100 100-200", int64(0)}, []any{f.shape(), f.manifest().Floor})
	})
}

func TestACopyFromBeforeAnElectionGivesOnlyWhatTheClusterKept(t *testing.T) {
	dropDiverged := func(f *fixture) {
		f.edit(func(edit *manifest.Edit) error {
			return edit.DropDiverged(f.Context(), func(manifest.Divergence) bool { return true })
		})
	}
	for name, c := range map[string]struct {
		spoil func(f *fixture, later []manifest.Entry)
		shape string
	}{
		"the lost entry tells": {func(f *fixture, later []manifest.Entry) {
			dropDiverged(f)
			f.lose(later...)
		}, "0-100 100-150 gap:150-400 | 150: 100-200 200-300"},
		"the cut tells": {func(f *fixture, later []manifest.Entry) {
			f.lose(later...)
			f.repair()
		}, "0-100 100-150 gap:150-400 | 150: 100-200 200-300"},
		"a later entry tells, and not where": {func(f *fixture, later []manifest.Entry) {
			dropDiverged(f)
			f.lose(later[0])
			f.repair()
		}, "0-100 100-150 gap:150-250 250-400"},
		"a merge across the cut is lost": {func(f *fixture, _ []manifest.Entry) {
			dropDiverged(f)
			f.lose(f.merge(0, 3))
		}, "0-100 100-150 gap:150-250 250-400 | 150: 100-200 200-300"},
	} {
		t.Run(name, func(t *testing.T) {
			withErasable(t, func(t *testing.T, f *fixture, _ erasuretest.Partition) {
				f.addRuns(1, 0, 100, 200, 300)
				copied := f.copied()
				if f.truncate(150).Kind == "" {
					f.addRuns(1, 100, 150)
				}
				require.Empty(t, f.refill(copied, noKey), "the cut explains why it ends sooner")
				c.spoil(f, f.addRuns(2, 150, 250, 400))
				require.Contains(t, f.refill(copied, noKey), "the copy's offsets from 150 on fill no gap")
				require.Equal(t, c.shape, f.shape())
			})
		})
	}
}

func TestOffsetsThatNoEpochConfirmsAreDoubtful(t *testing.T) {
	for epoch, doubtful := range map[int32]bool{1: false, 2: true} {
		withEncoding(t, "plain", func(t *testing.T, f *fixture) {
			lost := f.addRuns(1, 0, 100, 200)[1]
			c := f.copied()
			f.addRuns(epoch, 200, 300)
			f.lose(lost)
			f.repair()
			require.Equal(t, doubtful, strings.Contains(f.refill(c), "leader epoch of offsets [100, 200)"))
			require.Equal(t, "0-100 100-200 200-300", f.shape())
		})
	}
}

func TestACopyThatHasFollowedAnElectionBeatsARestoredBucket(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, _ erasuretest.Partition) {
		f.addRuns(1, 0, 100, 200)
		backup := f.contents()
		f.divergesFrom(100)
		f.addRuns(2, 100, 300)
		c, want := f.copied(), f.bytes()
		f.store.Remove(f.store.Keys("")...)
		for key, data := range backup {
			f.store.Write(key, []byte(data))
		}
		f.refill(c)
		require.Equal(t, "0-100 100-300 | 100: 100-200", f.shape())
		require.Equal(t, want, f.bytes())
	})
}

func TestALostManifestGetsItsDivergedEntriesFromTheCopy(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, _ erasuretest.Partition) {
		entries := f.addRuns(1, 0, 100, 200, 300)
		f.divergesFrom(100)
		c := f.copied()
		f.lose(entries[2])
		f.store.Remove(f.manifestKey())
		f.refill(c, noKey)
		require.Equal(t, "0-100", f.shape()[:5])
		require.Equal(t, int64(100), f.manifest().End)
		require.Len(t, f.audit().Diverged, 2)
	})
}

func TestEntriesThatTheCopyKeepsAsideFillTheirGap(t *testing.T) {
	withEncoding(t, "plain", func(t *testing.T, f *fixture) {
		e := f.addRuns(0, 0, 100, 200)[0]
		c, want := f.copied(), f.bytes()
		f.flip(f.logKey(e), int(e.Log.Size/2))
		f.repair()
		f.edit(func(edit *manifest.Edit) error {
			return edit.DropDiverged(t.Context(), func(manifest.Divergence) bool { return true })
		})
		require.ErrorContains(t, f.copyTo(c), "keeps as diverged")
		f.refill(c)
		require.Equal(t, want, f.bytes())
		require.NoError(t, f.copyTo(c))
	})
}

func TestTheCatalogTakesWhatTheCopyKnows(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
		f.add(0, keyed(0, "x a"))
		record := p.Erase("x")
		want := f.changeTopic(func(t *manifest.Topic) {
			t.Partitions, t.Offloaded, t.Configs = 3, true, map[string]string{"segment.ms": "1"}
			t.Seen, t.Policy = time.Now().UTC(), manifest.Policy{Retention: manifest.ByAge, MaxAge: 5}
		})
		c := f.copied()
		f.add(2, keyed(2, "b"))
		f.store.Remove(append(f.store.Keys(layout.CatalogPrefix), f.manifestKey())...)
		f.refill(c)
		want.Hold, want.Format = true, manifest.Format2
		require.Equal(t, want, f.topic())
		require.Equal(t, c.store.Read(record), f.store.Read(record))
		require.Equal(t, []any{"id", "a b", int64(2)}, []any{f.archive.ClusterID(), p.Keys(), f.manifest().ErasedBelow})
		require.NoError(t, f.copyTo(c), "the copying goes on")
	})
}

func TestAStaleCopyChangesNothingThatIsSound(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
		f.changeTopic(func(t *manifest.Topic) { t.Policy = manifest.Policy{Retention: manifest.ByAge, MaxAge: 5} })
		for first := int64(0); first < 8; first += 2 {
			f.add(first, keyed(first, "x a"))
		}
		c := f.copied()
		f.changeTopic(func(t *manifest.Topic) { t.Policy = manifest.Policy{} })
		f.trim(2)
		f.merge(0, 2)
		p.Erase("x")
		f.divergesFrom(6)
		before := f.contents()
		require.Empty(t, f.refill(c, noKey))
		require.Equal(t, before, f.contents())
	})
}

func TestATopicOfWhichNothingIsLeftComesBack(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100)
		c := f.copied()
		f.store.Remove(append(f.store.Keys(f.partition.Key("")), f.topicKey())...)
		f.refill(c, noKey)
		require.Equal(t, "0-100", f.shape())
	})
}

func TestThePredecessorsObjectsArePutBackToo(t *testing.T) {
	withSuccessor(t, func(t *testing.T, source, next *fixture) {
		next.addRuns(0, 200, 300)
		c, before, entries := next.copied(), next.contents(), source.audit().History
		source.lose(entries...)
		require.Contains(t, next.refill(c, noKey), source.logKey(entries[0]))
		require.Equal(t, before, next.contents())

		source.lose(entries[0])
		c.store.Remove(source.logKey(entries[0]))
		require.Contains(t, next.refill(c, noKey), "still lacks objects; repair it with --cluster=c ")
	})
}

func TestACopyUnderWayIsNoReasonToCommit(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, p erasuretest.Partition) {
		first := f.add(0, keyed(0, "a"))
		c := f.copied()
		later := f.add(1, keyed(1, "x b"))
		require.NoError(t, entry.StoredLog(f.partition, later).CopyTo(t.Context(), c.partition, nil))
		p.Erase("x")
		before := c.contents()
		c.lose(first)
		summary, notes := c.run(t.Context(), c.from(f))
		require.Zero(t, summary.Failed, notes)
		summary, notes = c.run(t.Context(), Options{})
		require.Zero(t, summary.Failed+summary.Changed, notes)
		require.Equal(t, before, c.contents(), "nor does it get the erasure's record, which is for the copying to bring")
		require.NoError(t, f.copyTo(c))
	})
}

func TestOnlyARepairWithoutItsSourceEndsTheCopying(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, _ erasuretest.Partition) {
		entries := f.addRuns(0, 0, 100, 200)
		c := f.copied()
		f.merge(0, 2)
		c.lose(entries[0])
		c.requireNotRefilled(c.from(f), "would end the copying", "sediment copy")
		require.Contains(t, c.repair(), "'sediment copy' refuses it after this repair")
		require.ErrorIs(t, f.copyTo(c), manifest.ErrNotACopy)
	})
}

func TestACopyThatHasLostItsCatalogStaysACopy(t *testing.T) {
	withEncoding(t, "plain", func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100)
		c := f.copied()
		c.store.Remove(c.store.Keys(layout.CatalogPrefix)...)
		c.refill(f)
		f.addRuns(0, 100, 200)
		require.NoError(t, f.copyTo(c))
		require.Equal(t, "0-100 100-200", c.shape())
	})
}

func TestARepairSaysFirstThatACopysLostRecordEndsTheCopying(t *testing.T) {
	withEncoding(t, "plain", func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100)
		c := f.copied()
		for side, isCopy := range map[*fixture]bool{f: false, c: true} {
			side.store.Remove(layout.ArchiveKey("c"))
			_, notes := side.run(t.Context(), Options{DryRun: true})
			require.Equal(t, isCopy, strings.Contains(notes, "'sediment copy' refuses it after this repair"), notes)
		}
	})
}

func TestADivergedEntryFillsNothingPastALaterCut(t *testing.T) {
	for name, repair := range map[string]func(f, c *fixture, earlier, later []manifest.Entry){
		"its own cut is taken apart": func(f, _ *fixture, earlier, _ []manifest.Entry) { f.lose(earlier[2]); f.repair() },
		"the later cut is lost":      func(f, _ *fixture, _, later []manifest.Entry) { f.lose(later...); f.repair() },
		"the manifest is lost": func(f, c *fixture, _, later []manifest.Entry) {
			f.lose(later...)
			f.store.Remove(f.manifestKey())
			f.refill(c)
		},
	} {
		withEncoding(t, "plain", func(t *testing.T, f *fixture) {
			earlier := f.addRuns(1, 0, 100, 200, 300)
			f.divergesFrom(150)
			later := f.addRuns(1, 100, 150)
			f.divergesFrom(100)
			lost := f.addRuns(2, 100, 200, 300)[0]
			c := f.copied()
			f.lose(lost)
			c.lose(lost)
			repair(f, c, earlier, later)
			require.Contains(t, f.shape(), "0-100 gap:100-200 200-300 |", name)
		})
	}
}

func TestOnlyThisArchivesCopyIsAccepted(t *testing.T) {
	withEncoding(t, "plain", func(t *testing.T, f *fixture) {
		e := f.addRuns(0, 0, 100)[0]
		moved, replica := f.copied(), memstoretest.New()
		for key, data := range f.contents() {
			replica.Write(key, []byte(data))
		}
		_, err := manifest.Claim{Cluster: "c", ClusterID: "id"}.Open(t.Context(), moved.store)
		require.NoError(t, err)
		archive := func(claim manifest.Claim) store.Store {
			s := memstoretest.New()
			_, err := claim.Open(t.Context(), s)
			require.NoError(t, err)
			return s
		}
		twin := newFixture(t, "plain")
		twin.addRuns(0, 0, 100)
		f.lose(e)
		requireRefused := func(from store.Store, words string) {
			t.Helper()
			before := f.contents()
			_, err := Run(t.Context(), Options{Store: f.store, From: from, Report: func(Result) {}})
			require.ErrorContains(t, err, words)
			require.Equal(t, before, f.contents())
		}
		requireRefused(f.store, "the same store")
		requireRefused(readOnly{f.store, t}, "the same store")
		requireRefused(memstoretest.New(), "no archive in this store")
		requireRefused(archive(manifest.Claim{Cluster: "other"}), `no archive named "c" in this store; it has: other`)
		requireRefused(archive(manifest.Claim{Cluster: "c", ClusterID: "theirs"}), "Kafka cluster id theirs")
		requireRefused(archive(manifest.Claim{Cluster: "c"}), "5 entropy bits")
		requireRefused(twin.store, "another archive named c")
		requireRefused(twin.copied().store, "another archive named c")
		for _, s := range []*memstoretest.Store{moved.store, replica} {
			f.lose(e)
			f.refill(&fixture{store: s})
			require.Equal(t, "0-100", f.shape())
		}
		f.store.Remove(layout.ArchiveKey("c"))
		requireRefused(archive(manifest.Claim{Cluster: "c", EntropyBits: new(3)}), "none of this one's topic ids")
		requireRefused(archive(manifest.Claim{Cluster: "c"}), "5 entropy bits")
	})
}

func TestAnInterruptedRefillGoesOnWithNoKey(t *testing.T) {
	withEncoding(t, manifest.Age, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100, 200, 300)
		c, want := f.copied(), f.bytes()
		f.lose(f.merge(0, 3))
		o := f.from(c)
		o.Keyring = &keys.Keyring{}
		f.store.Before(memstoretest.Fail(memstoretest.Put, layout.BatchesSuffix, store.ErrUnavailable))
		summary, _ := f.run(t.Context(), o)
		require.Equal(t, 1, summary.Failed)
		f.store.Before(nil)
		f.refill(c, noKey)
		require.Equal(t, want, f.bytes())
	})
}

func TestARefillPlansAgainAfterAnAgentsCommit(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, _ erasuretest.Partition) {
		f.addRuns(0, 0, 100, 200)
		c := f.copied()
		f.lose(f.merge(0, 2))
		f.store.Before(memstoretest.Once(memstoretest.PutIf, layout.ManifestName, func() error { f.addRuns(0, 200, 300); return nil }))
		summary, notes := f.run(t.Context(), f.from(c))
		require.Zero(t, summary.Failed, notes)
		require.Equal(t, "0-100 100-200 200-300", f.shape())
		f.requireWhole()
	})
}

func TestManyObjectsAndTheirPagesArePutBack(t *testing.T) {
	withEncoding(t, "plain", func(t *testing.T, f *fixture) {
		for first := range int64(70) {
			f.add(first, st.Records(first, first+1))
		}
		c, before := f.copied(), f.contents()
		putBack := f.backUp()
		f.store.Remove(f.store.Keys(f.partition.Key(""))...)
		putBack()
		require.Contains(t, f.refill(c), fmt.Sprint(70*3+1-objectsShown, " more objects are put back"))
		require.Equal(t, before, f.contents())
	})
}

func TestAnUnreachableCopyCausesNoGap(t *testing.T) {
	withEncoding(t, "plain", func(_ *testing.T, f *fixture) {
		e := f.addRuns(0, 0, 100)[0]
		c := f.copied()
		f.lose(e)
		c.store.Before(func(_ context.Context, op memstoretest.Op, _ string) error {
			if op == memstoretest.GetRange {
				return store.ErrUnavailable
			}
			return nil
		})
		f.requireNotRefilled(f.from(c), "from the copy", "unavailable")
	})
}

func TestADamagedDivergedObjectThatIsPutBackStaysOutOfTheHistory(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, _ erasuretest.Partition) {
		entries := f.addRuns(1, 0, 100, 200, 300)
		c := f.copied()
		f.divergesFrom(100)
		f.lose(f.addRuns(2, 100, 400)...)
		f.store.Write(f.logKey(entries[2]), []byte(strings.Repeat("?", 100)))
		f.repair()
		f.refill(c, noKey)
		require.Equal(t, "0-100 gap:100-400 | 100: 100-200 | 200: 200-300", f.shape())
	})
}

func TestWhatACommitDeletesDuringARefillIsNotPutBack(t *testing.T) {
	withErasable(t, func(t *testing.T, f *fixture, _ erasuretest.Partition) {
		f.addRuns(0, 0, 100, 200)
		c := f.copied()
		merge := memstoretest.Once(memstoretest.List, f.partition.Key(""), func() error { f.merge(0, 2); return nil })
		// The copy's partition is read once the catalog is done with.
		c.store.Before(memstoretest.Once(memstoretest.Get, layout.ManifestName, func() error { f.store.Before(merge); return nil }))
		_, notes := f.run(t.Context(), f.from(c))
		require.Empty(t, notes)
		require.Equal(t, "0-200", f.shape())
		require.Len(t, f.logs(), 1)
	})
}
