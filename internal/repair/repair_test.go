package repair

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func quick(o *Options) { o.Quick = true }

func TestASoundArchiveIsLeftAsItIs(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100, 200)
		f.addRuns(0, 300, 400, 500)
		f.divergesFrom(400)
		f.upload(0, st.Run(0, 100, 10))
		before := f.contents()
		require.Empty(t, f.repair())
		require.Equal(t, before, f.contents())
	})
}

func TestTheLogObjectsAloneGiveTheArchiveBack(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100, 200)
		f.add(300, st.Txn(7, 300, 310), st.Marker(7, 310, st.Abort), st.Txn(8, 311, 320))
		f.keepOnlyLogs()
		notes := f.repair()
		require.Equal(t, "0-100 100-200 gap:200-300 300-320", f.shape())
		require.EqualValues(t, 311, f.manifest().StableOffset())
		for _, part := range []string{"3 entropy bits", "its hold and its retention are lost", "floor is lost", "no sound object has offsets [200, 300)", "may have replaced offsets [0, 320)"} {
			require.Contains(t, notes, part)
		}
		topic := f.topic()
		require.True(t, topic.Hold)
		require.Zero(t, topic.Policy)

		// A writer that had the archive open goes on, and binds it to its cluster again.
		record, err := f.archive.Record(t.Context())
		require.NoError(t, err)
		require.True(t, record.Hold)
		require.Equal(t, "id", record.ClusterID)
	})
}

func TestAnArchiveWithoutItsClusterIDIsNotStartedAgainUnderThatID(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100)
		f.store.Remove(layout.ArchiveKey("c"))
		_, err := manifest.Claim{ClusterID: "id"}.Open(t.Context(), f.store)
		require.ErrorIs(t, err, manifest.ErrNeedsRepair)
		f.repair()
		_, err = manifest.Claim{ClusterID: "id"}.Open(t.Context(), f.store)
		require.ErrorContains(t, err, "--cluster")
	})
}

func TestDamagedRecordsAreReplacedAndNewerOnesLeftAlone(t *testing.T) {
	for _, key := range []string{layout.ArchiveKey("c"), layout.TopicKey("c", "t", st.TopicID), layout.ManifestName} {
		withFixture(t, func(t *testing.T, f *fixture) {
			f.addRuns(0, 0, 100)
			if key == layout.ManifestName {
				key = f.manifestKey()
			}
			f.store.Write(key, []byte(`{"format":99}`))
			before := f.contents()
			var failure error
			_, err := Run(t.Context(), Options{Store: f.store, Report: func(r Result) {
				if r.Err != nil {
					failure = r.Err
				}
			}})
			require.Contains(t, fmt.Sprint(err, failure), "newer release")
			require.Equal(t, before, f.contents())

			f.store.Write(key, []byte("{half"))
			require.Contains(t, f.repair(), "missing or damaged")
			require.Equal(t, "0-100", f.shape())
			require.EqualValues(t, 1, f.topic().Partitions)
		})
	}
}

func TestALostPageIsRebuiltAndTheFloorKept(t *testing.T) {
	withEncodings(t, []string{"plain", mixed}, func(t *testing.T, f *fixture) {
		for first := int64(0); first < 700; first += 10 {
			f.addRuns(0, first, first+10)
		}
		f.edit(func(edit *manifest.Edit) error { _, err := edit.Expire(t.Context(), 15); return err })
		shape := f.shape()
		f.store.Remove(f.store.Keys(f.partition.Key("page-"))...)
		require.Contains(t, f.repair(quick), "page-")
		require.Equal(t, shape, f.shape())
		require.EqualValues(t, 15, f.manifest().Start())
		require.True(t, f.topic().Hold)
	})
}

func TestWhatAWriterAddedAfterAManifestWasPutBackIsJoinedUp(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100)
		putBack := f.backUp()
		f.addRuns(0, 100, 200, 300, 400)
		putBack()
		f.addRuns(0, 250, 350) // from another replica, whose log starts there
		require.Equal(t, "0-100 gap:100-250 250-350", f.shape())
		f.repair()
		require.Equal(t, "0-100 100-200 200-250 250-350 350-400", f.shape())
		f.requireBytes(st.Run(0, 400, 10))
	})
}

func TestTheHigherEpochWins(t *testing.T) {
	for name, spoil := range map[string]func(f *fixture, putBack func()){
		"with no manifest":     func(f *fixture, _ func()) { f.keepOnlyLogs() },
		"over one put back":    func(_ *fixture, putBack func()) { putBack() },
		"with a page of a cut": func(f *fixture, _ func()) { f.store.Remove(f.store.Keys(f.partition.Key("page-"))...) },
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(t *testing.T, f *fixture) {
				f.addRuns(1, 0, 100, 200, 300, 400)
				putBack := f.backUp()
				f.divergesFrom(150)
				f.addRuns(1, 100, 150)
				f.addRuns(2, 150, 250)
				spoil(f, putBack)
				require.Contains(t, f.repair(), "kept as diverged")
				require.Equal(t, "0-100 100-150 150-250 | 150: 100-200 200-300 300-400", f.shape())
				f.requireBytes(st.Run(0, 150, 10).InEpoch(1), st.Run(150, 250, 10).InEpoch(2))
				require.EqualValues(t, 2, f.manifest().EndEpoch)
			})
		})
	}
}

func TestAnObjectThatSpansEpochsShowsWhichLogWentOn(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.add(100, st.Run(100, 200, 10).InEpoch(1), st.Run(200, 300, 10).InEpoch(3))
		f.upload(150, st.Run(150, 180, 10).InEpoch(2))
		f.keepOnlyLogs()
		f.repair()
		require.Equal(t, "100-300 | 150: 150-180", f.shape())
	})
}

func TestACurrentManifestOutranksAnUploadThatNeverCommitted(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(1, 0, 100, 200)
		f.upload(150, st.Run(150, 250, 10).InEpoch(2))
		f.repair()
		require.Equal(t, "0-100 100-200 | 150: 150-250", f.shape())
	})
}

func TestWhereEpochsCannotDecideBothAreKept(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100, 200)
		other, _ := f.upload(100, st.Batch{First: 100, End: 150, Value: []byte("other")})
		f.keepOnlyLogs()
		require.Contains(t, f.repair(), "doubtful: "+f.logKey(other)+" is kept as diverged")
		require.Equal(t, "0-100 100-200 | 100: 100-150", f.shape())
	})
}

func TestEpochsThatStartAgainAreNoElection(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(5, 0, 100)
		f.addRuns(0, 100, 200, 300)
		f.keepOnlyLogs()
		require.Contains(t, f.repair(), "start again at offset 100")
		require.Equal(t, "0-100 100-200 200-300", f.shape())
	})
}

func TestALostOrDamagedLogBecomesAGapAndWhatIsSoundOfItStays(t *testing.T) {
	size := len(st.Records(100, 110).Bytes())
	for name, c := range map[string]struct {
		spoil func(data []byte) []byte
		shape string
	}{
		"missing":             {func([]byte) []byte { return nil }, "gap:100-200 200-300"},
		"empty":               {func(data []byte) []byte { return data[:0] }, "gap:100-200 200-300"},
		"cut between batches": {func(data []byte) []byte { return data[:3*size] }, "100-130 gap:130-200 200-300"},
		"cut inside a batch":  {func(data []byte) []byte { return data[:3*size+70] }, "100-130 gap:130-200 200-300 | damaged: 100-200"},
		"a flipped record":    {func(data []byte) []byte { data[4*size-1]++; return data }, "100-130 gap:130-140 140-200 200-300 | damaged: 100-200"},
		"a flipped epoch":     {func(data []byte) []byte { data[9*size+15]++; return data }, "gap:100-200 200-300 | damaged: 100-200"},
		"zeros":               {func(data []byte) []byte { return make([]byte, len(data)) }, "gap:100-200 200-300 | damaged: 100-200"},
	} {
		t.Run(name, func(t *testing.T) {
			withEncoding(t, "plain", func(t *testing.T, f *fixture) {
				key := f.logKey(f.addRuns(0, 0, 100, 200, 300)[1])
				intact := f.store.Read(key)
				if data := c.spoil(f.store.Read(key)); data == nil {
					f.store.Remove(key)
				} else {
					f.store.Write(key, data)
				}
				require.Contains(t, f.repair(), "damaged: "+key)
				require.Equal(t, "0-100 "+c.shape, f.shape())

				// The bucket's own versions may still have it.
				f.store.Write(key, intact)
				f.repair()
				f.requireBytes(st.Run(0, 300, 10))
			})
		})
	}
}

func TestAnObjectThatIsPutRightGetsTheIndexesThatItHadLost(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		key := f.logKey(f.addRuns(0, 0, 800, 900, 1000)[0])
		intact := f.store.Read(key)
		f.store.Write(key, intact[:len(intact)/2])
		f.keepOnlyLogs()
		f.repair()
		f.store.Write(key, intact)
		f.repair()
		f.requireBytes(st.Run(0, 1000, 10))
	})
}

func TestAnIndexLeadsPastAStretchOfDamage(t *testing.T) {
	withEncoding(t, "plain", func(t *testing.T, f *fixture) {
		key := f.logKey(f.addRuns(0, 0, 3000)[0])
		data := f.store.Read(key)
		clear(data[1000:9000])
		f.store.Write(key, data)
		f.repair()
		history := f.audit().History
		require.Len(t, history, 3, f.shape())
		f.requireBytes(st.Run(0, history[1].First, 10), st.Run(history[1].End, 3000, 10))
	})
}

func TestIndexesAreRebuiltWithoutAHold(t *testing.T) {
	for _, suffix := range []string{layout.IndexSuffix, layout.TimeIndexSuffix, layout.TxnSuffix} {
		for _, lose := range []bool{false, true} {
			withFixture(t, func(t *testing.T, f *fixture) {
				key := f.partition.Key(f.add(0, st.Run(0, 1000, 10), st.Txn(1, 1000, 1010)).Stem + suffix)
				before := f.contents()
				if f.store.Write(key, st.Flip(st.Raw(f.store.Read(key)))); lose {
					f.store.Remove(key)
				}
				require.Contains(t, f.repair(func(o *Options) { o.Quick = lose }), key)
				require.Equal(t, before, f.contents())
			})
		}
	}
}

func TestAQuickRepairReadsOnlyWhatNoManifestNames(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		named := f.addRuns(0, 0, 100)[0]
		f.upload(100, st.Run(100, 200, 10))
		f.store.Before(memstoretest.Fail(memstoretest.GetRange, named.LogName(), context.DeadlineExceeded))
		f.run(t.Context(), Options{Quick: true})
		require.Equal(t, "0-100 100-200", f.shape())
	})
}

func TestHolesAreGapsUnlessThePartitionIsCompacted(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.add(0, st.Batch{First: 0, End: 100, Keep: []int64{7}})
		lost := f.addRuns(0, 200, 300, 400, 500)[1]
		f.store.Remove(f.manifestKey(), f.logKey(lost))
		require.Contains(t, f.repair(), "no object has offsets [100, 200); the partition is compacted")
		require.Equal(t, "0-100 empty:100-200 200-300 gap:300-400 400-500", f.shape(), "indexes show that a .log was there")
	})
}

func TestACopyThatCompactionHasNotThinnedIsPreferred(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100, 200)
		f.upload(0, st.Batch{First: 0, End: 10, Keep: []int64{7}}, st.Records(190, 200))
		f.keepOnlyLogs()
		f.repair()
		require.Equal(t, "0-100 100-200", f.shape())
	})
}

func TestForeignObjectsAreNamedAndLeft(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100)
		_, err := manifest.Claim{Cluster: "other", EntropyBits: new(0)}.Open(t.Context(), f.store)
		require.NoError(t, err)
		f.store.Write("other/t/"+st.TopicID+"/0/manifest.json", nil)
		entropy, _, _ := strings.Cut(f.partition.Key(""), "/")
		foreign := []string{
			"README", "photos/2026/a.jpg", entropy + "/stray", entropy + "/c/t/notes", entropy + "/c/t/not-an-id/0/manifest.json",
			f.partition.Key("00000000000000000000.log"), f.partition.Key("99999999999999999999.1-0000000000000001.log"), f.partition.Key("old/x"),
		}
		for _, key := range foreign {
			f.store.Write(key, []byte("not Sediment's, and longer than any smallest batch"))
		}
		f.store.Remove(f.manifestKey())
		notes := f.repair(func(o *Options) { o.Cluster = "c" })
		for _, key := range foreign {
			require.Contains(t, notes, "foreign: "+key+" ")
		}
		require.Equal(t, len(foreign), strings.Count(notes, "foreign: "), notes)
		require.Equal(t, "0-100", f.shape())
	})
}

func TestObjectsUnderOtherEntropyAreReported(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		e := f.addRuns(0, 0, 100)[0]
		f.store.Write(layout.Dir("c", 5, f.partition.Partition)+e.LogName(), f.store.Read(f.logKey(e)))
		summary, notes := f.run(t.Context(), Options{})
		require.Equal(t, 1, summary.Failed)
		require.Contains(t, notes, "move its .log objects to "+f.partition.Key(""))
	})
}

func TestAPurgedTopicStaysPurged(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100)
		f.edit(func(edit *manifest.Edit) error { edit.MarkPurged(); return nil })
		f.store.Remove(layout.TopicKey("c", "t", st.TopicID))
		f.run(t.Context(), Options{})
		require.True(t, f.manifest().Tombstone)
		require.Equal(t, manifest.Purged, f.topic().State)
	})
}

func TestARecordThatLacksAPartitionGetsIt(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		_, err := f.archive.Partition(layout.Partition{Topic: "t", TopicID: st.TopicID, Index: 4}).Create(t.Context(), 0)
		require.NoError(t, err)
		require.Contains(t, f.repair(), "1 partitions instead of 5")
		require.EqualValues(t, 5, f.topic().Partitions)
		require.True(t, f.topic().Hold)
	})
}

func TestIncarnationsKeepTheirOrder(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		time.Sleep(time.Until(time.UnixMilli(st.BaseTime).Add(time.Hour)))
		f.add(0, st.Batch{Time: st.BaseTime + 5000})
		older := *f
		older.partition = f.archive.Partition(layout.Partition{Topic: "t", TopicID: st.OtherTopicID})
		_, err := older.partition.Create(t.Context(), 0)
		require.NoError(t, err)
		older.add(0, st.Batch{Time: st.BaseTime + 1000})
		f.keepOnlyLogs()
		require.Contains(t, f.repair(), "other topics have had this name")
		topics, _, err := f.archive.Topics(t.Context(), func(_, _ string) bool { return true })
		require.NoError(t, err)
		require.Equal(t, []string{st.OtherTopicID, st.TopicID}, []string{topics[0].ID, topics[1].ID})
	})
}

func TestARepairFitsBetweenAnAgentsCommitsAndExpiries(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100, 200)
		stranded, _ := f.upload(200, st.Run(200, 300, 10))
		f.addRuns(0, 300, 400)
		end, reads, inside := int64(400), 0, false
		f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
			if op == memstoretest.GetRange && key == f.logKey(stranded) {
				reads++
			}
			if op == memstoretest.PutIf && key == f.manifestKey() && end < 700 && !inside {
				inside = true
				f.addRuns(0, end, end+100)
				f.edit(func(edit *manifest.Edit) error { _, err := edit.Expire(t.Context(), 100); return err })
				end, inside = end+100, false
			}
			return nil
		})
		summary, notes := f.run(t.Context(), Options{})
		require.Zero(t, summary.Failed, notes)
		require.Equal(t, "100-200 200-300 300-400 400-500 500-600 600-700", f.shape())
		if stranded.Encrypted() {
			reads-- // its header, to see that the key opens it
		}
		require.Equal(t, 1, reads, "a later attempt reads nothing again")
		f.requireWhole()
	})
}

func TestAnUploadFromBeforeTheRepairCannotCommit(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(0, 0, 100)
		f.edit(func(edit *manifest.Edit) error { edit.RaiseGeneration(); return nil })
		late := manifest.Entry{
			Range: manifest.Range{First: 100, End: 110}, Kind: manifest.Data,
			Stem: layout.Stem(100, f.manifest().Generation, 1), Log: manifest.Object{Size: 100},
		}
		f.keepOnlyLogs()
		f.repair()
		_, err := f.partition.Update(t.Context(), f.manifest(), func(edit *manifest.Edit) error {
			_, err := edit.Add(t.Context(), late, manifest.Transactions{})
			return err
		})
		require.ErrorIs(t, err, manifest.ErrStale)
	})
}

func TestAStoreThatFailsIsNeverTakenForALoss(t *testing.T) {
	for _, c := range []struct {
		op     memstoretest.Op
		suffix string
	}{{memstoretest.GetRange, ""}, {memstoretest.Get, layout.ManifestName}, {memstoretest.Get, layout.TimeIndexSuffix}} {
		withFixture(t, func(t *testing.T, f *fixture) {
			f.addRuns(0, 0, 100)
			before := f.contents()
			f.store.Before(memstoretest.Fail(c.op, c.suffix, context.DeadlineExceeded))
			summary, _ := f.run(t.Context(), Options{})
			require.Equal(t, 1, summary.Failed)
			require.Equal(t, before, f.contents())
		})
	}
}

func TestATransactionThatWasAbandonedStaysSo(t *testing.T) {
	for _, more := range []bool{false, true} {
		withFixture(t, func(t *testing.T, f *fixture) {
			f.addRuns(0, 0, 10)
			f.add(20, st.Txn(7, 20, 30))
			f.edit(func(edit *manifest.Edit) error { edit.Abandon(7); return nil })
			f.upload(10, st.Records(10, 20))
			if more {
				f.upload(30, st.Marker(7, 30, st.Commit))
			}
			f.repair()
			m := f.manifest()
			require.Equal(t, m.End, m.StableOffset())
			require.Equal(t, more, slices.Contains(m.Entries[len(m.Entries)-1].Abandoned, 7))
		})
	}
}

func TestASoundPartitionThatAnAgentIsWritingIsNotTakenForBroken(t *testing.T) {
	withEncodings(t, []string{"plain", mixed}, func(t *testing.T, f *fixture) {
		for first := int64(0); first < 700; first += 10 {
			f.addRuns(0, first, first+10)
		}
		underWay, _ := f.upload(700, st.Records(700, 710))
		index := f.partition.Key(underWay.Stem + layout.TimeIndexSuffix)
		data := f.store.Read(index)
		f.store.Remove(index)
		// An expiry replaces the page just as it is read, and the upload commits after the listing.
		f.store.Before(memstoretest.Once(memstoretest.Get, f.manifest().Pages[0].Name, func() error {
			f.edit(func(edit *manifest.Edit) error { _, err := edit.Expire(t.Context(), 10); return err })
			return nil
		}))
		f.store.After(memstoretest.Once(memstoretest.GetRange, underWay.LogName(), func() error {
			f.store.Write(index, data)
			f.edit(func(edit *manifest.Edit) error {
				_, err := edit.Add(t.Context(), underWay, manifest.Transactions{})
				return err
			})
			return nil
		}))
		summary, notes := f.run(t.Context(), Options{Quick: true})
		require.Empty(t, notes)
		require.Zero(t, summary.Changed)
		require.False(t, f.topic().Hold)
	})
}

func TestTheHeadOfADivergedEntryStaysInTheHistory(t *testing.T) {
	for name, lose := range map[string]func(f *fixture, head manifest.Entry){
		"its page": func(f *fixture, _ manifest.Entry) { f.store.Remove(f.partition.Key(f.manifest().Pages[0].Name)) },
		"its copy": func(f *fixture, head manifest.Entry) { f.store.Remove(f.logKey(head)) },
	} {
		t.Run(name, func(t *testing.T) {
			withEncodings(t, []string{"plain", manifest.ZstdAge}, func(_ *testing.T, f *fixture) {
				f.addRuns(1, 0, 100, 200)
				f.divergesFrom(150)
				head := f.addRuns(1, 100, 150)[0]
				for first := int64(150); first < 850; first += 10 {
					f.addRuns(2, first, first+10)
				}
				lose(f, head)
				f.repair()
				f.requireBytes(st.Run(0, 150, 10).InEpoch(1), st.Run(150, 850, 10).InEpoch(2))
			})
		})
	}
}

func TestAHoleThatMayHaveHadAMarkerIsAGap(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.add(0, st.Batch{First: 0, End: 10, Keep: []int64{7}}, st.Txn(1, 10, 12))
		f.add(20, st.Txn(1, 20, 22), st.Marker(1, 22, st.Commit))
		f.addRuns(0, 30, 40)
		f.keepOnlyLogs()
		f.repair()
		require.Equal(t, "0-12 gap:12-20 20-23 empty:23-30 30-40", f.shape())
	})
}

func TestAHoleThatWasTakenForCompactedCanStillBeFilled(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.add(0, st.Batch{First: 0, End: 100, Keep: []int64{7}})
		key := f.logKey(f.addRuns(0, 100, 200, 300)[0])
		f.addRuns(0, 400, 500)
		data := f.store.Read(key)
		f.keepOnlyLogs()
		f.store.Remove(key)
		f.repair()
		require.Equal(t, "0-100 empty:100-200 200-300 empty:300-400 400-500", f.shape())
		require.Equal(t, manifest.DeletionsMissing, f.manifest().Entries[1].Deletions, "which ls shows")

		f.store.Write(key, data)
		f.repair()
		require.Equal(t, "0-100 100-200 200-300 empty:300-400 400-500", f.shape())
		f.repair(func(o *Options) { o.HolesAsGaps = true })
		require.Equal(t, "0-100 100-200 200-300 gap:300-400 400-500", f.shape())
	})
}

func TestIndexesShowThatAFirstOrLastLogIsLost(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		entries := f.addRuns(0, 0, 100, 200, 300)
		f.store.Remove(f.manifestKey(), f.logKey(entries[0]), f.logKey(entries[2]))
		require.Contains(t, f.repair(), "damaged: "+f.partition.Key(entries[2].Stem+layout.LogSuffix))
		require.Equal(t, "gap:0-100 100-200 gap:200-300", f.shape())
	})
}

func TestAManifestPutBackDuringARepairLosesNothing(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		first := f.addRuns(0, 0, 100)[0]
		putBack := f.backUp()
		f.addRuns(0, 100, 200)
		f.store.After(memstoretest.Once(memstoretest.GetRange, first.LogName(), func() error { putBack(); return nil }))
		f.run(t.Context(), Options{})
		require.Equal(t, "0-100 100-200", f.shape())
	})
}

func TestALostEntrysEpochsKeepDivergedObjectsOutOfItsOffsets(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.addRuns(1, 0, 100, 200)
		f.divergesFrom(100)
		lost := f.addRuns(2, 100, 200)[0]
		f.store.Remove(append(f.store.Keys(f.partition.Key("page-")), f.logKey(lost))...)
		f.repair()
		require.Equal(t, "0-100 gap:100-200 | 100: 100-200", f.shape())
	})
}
