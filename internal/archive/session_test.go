package archive

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sediment-kafka/sediment/internal/archive/cache"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
)

// batchSize is just over the index's spacing, so that each batch has an element.
const batchSize = 4200

// pairs returns batches of two records, which an index alone cannot tell from the batch before.
func pairs(first, end int64) st.Batches {
	run := st.Run(first, end, 2)
	for i := range run {
		run[i].Value = make([]byte, batchSize/2)
	}
	return run
}

// readRange reads in answers of at most so many bytes, and returns the bytes that it got.
func (f *fixture) readRange(s *Session, offset, end int64, maxBytes int) (delivered int64) {
	for offset < end {
		got, err := s.Fetch(f.t.Context(), f.id, offset, maxBytes, true)
		if !assert.NoError(f.t, err) || !assert.Greater(f.t, got.Next, offset) {
			break
		}
		offset, delivered = got.Next, delivered+int64(len(got.Batches))
	}
	return delivered
}

// name tells a session of a request that names partition 0 at an offset, or none.
func name(s *Session, offsets ...int64) {
	s.Resume(func(_ string, index int32) (int64, bool) {
		if int(index) >= len(offsets) {
			return 0, false
		}
		return offsets[index], true
	})
}

func TestAnyOrderOfFetchesGetsTheRightBatchesWithinTheCache(t *testing.T) {
	const end = 600
	f := newFixture(t)
	var log st.Batches
	for _, e := range [][2]int64{{0, 2}, {2, 300}, {300, 310}, {310, end}} {
		log = append(log, pairs(e[0], e[1])...)
		f.add(e[0], pairs(e[0], e[1]))
	}
	rapid.Check(t, func(t *rapid.T) {
		cacheBytes := rapid.SampledFrom([]int64{smallBlocks, 4 * smallBlocks, 64 << 20}).Draw(t, "cache")
		r := NewReader(f.archive, ReaderOptions{CacheBytes: cacheBytes, ReadOnce: rapid.Bool().Draw(t, "once")})
		defer r.Close()
		sessions := []*Session{r.NewSession(), r.NewSession()}
		var asked, next [2]int64
		for range 60 {
			i := rapid.IntRange(0, 1).Draw(t, "client")
			offset := next[i] % end
			switch rapid.IntRange(0, 9).Draw(t, "step") {
			case 0:
				offset = rapid.Int64Range(0, end-1).Draw(t, "seek")
			case 1:
				offset = rapid.Int64Range(asked[i], min(next[i], end-1)).Draw(t, "again")
			case 2:
				name(sessions[i])
				offset = rapid.SampledFrom([]int64{asked[i], offset}).Draw(t, "after a pause")
			}
			name(sessions[i], offset)
			got, err := sessions[i].Fetch(t.Context(), f.id, offset, rapid.IntRange(0, 60_000).Draw(t, "bytes"), false)
			require.NoError(t, err)
			require.Greater(t, got.Next, offset)
			require.True(t, bytes.Equal(log[offset/2:got.Next/2].Bytes(), got.Batches), "from offset %d", offset)
			require.LessOrEqual(t, r.cache.Usage().Pinned, r.cache.PinLimit())
			asked[i], next[i] = offset, got.Next
		}
		sessions[0].Close()
		sessions[1].Close()
		require.Zero(t, r.cache.Usage().Pinned)
		require.Zero(t, r.activeSessions.Load())
	})
}

func TestManyClientsAtDifferentOffsetsDownloadEachByteAboutOnce(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		const clients, each, cacheBytes = 40, 300, 2 << 20
		f.add(0, pairs(0, clients*each))
		counted := f.countRanges()
		r := f.reader(ReaderOptions{CacheBytes: cacheBytes})
		f.slow("", 30*time.Millisecond)
		var reading sync.WaitGroup
		var delivered [clients]int64
		var took [clients]time.Duration
		for i := range int64(clients) {
			reading.Go(func() {
				s, began := r.NewSession(), time.Now()
				defer s.Close()
				delivered[i], took[i] = f.readRange(s, i*each, (i+1)*each, 16<<10), time.Since(began)
				assert.LessOrEqual(t, r.cache.Usage().Bytes, int64(cacheBytes))
			})
		}
		reading.Wait()
		var sum int64
		for i := range clients {
			sum += delivered[i]
			require.Less(t, took[i], 2*took[0]+time.Second/10)
			require.Less(t, took[0], 2*took[i]+time.Second/10)
		}
		require.Less(t, float64(counted.bytes.Load()), 1.15*float64(sum))
	})
}

func TestClientsThatEachReadALittleSoonStopBeingReadAheadFor(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		const clients, each, stride = 12, 2000, 8000
		f.generated(clients * stride)
		counted := f.countGenerated()
		r := f.reader(ReaderOptions{CacheBytes: 32 << 20})
		var delivered int64
		for i := range int64(clients) {
			s := r.NewSession()
			for offset := i * stride; offset < i*stride+each; offset += 100 {
				delivered += f.readRange(s, offset, offset+100, 100*len(generatedBatch))
				synctest.Wait()
			}
			s.Close()
		}
		require.Less(t, float64(counted.bytes.Load()), 1.6*float64(delivered), "each would waste twice what it reads")
	})
}

func TestWhatWasFetchedForASlowClientOutlastsAFastOne(t *testing.T) {
	bubble(t, func(t *testing.T, slow *fixture) {
		fast := slow.addPartition(1)
		e := slow.add(0, pairs(0, 100))
		fast.add(0, pairs(0, 4000))
		counted := slow.countRanges()
		r := slow.reader(ReaderOptions{CacheBytes: 1 << 20, Refresh: time.Hour})
		s := slow.session(r)
		var others int64
		for offset := int64(0); offset < 100; offset += 10 {
			slow.readRange(s, offset, offset+10, 0)
			name(s) // it pauses, as the Java consumer does while it has records
			time.Sleep(abandonAfter / 2)
			before, other := counted.bytes.Load(), r.NewSession()
			fast.readRange(other, 0, 4000, 1<<20)
			other.Close()
			synctest.Wait()
			others += counted.bytes.Load() - before
		}
		require.InDelta(t, e.Log.Size+e.Index.Size, counted.bytes.Load()-others, batchSize/2)
	})
}

func TestAClientThatStopsOrLeavesMakesRoom(t *testing.T) {
	for leaves, after := range map[bool]time.Duration{true: time.Second, false: abandonAfter} {
		bubble(t, func(t *testing.T, f *fixture) {
			f.add(0, bulky(0, 2, smallBlocks/2))
			r := f.reader(ReaderOptions{CacheBytes: smallBlocks})
			first, began := f.session(r), time.Now()
			f.readRange(first, 0, 1, 0)
			if leaves {
				time.AfterFunc(after, first.Close)
			}
			f.readRange(f.session(r), 1, 2, 0)
			require.Equal(t, after, time.Since(began))
		})
	}
}

func TestPartitionsThatAClientCannotReadOnInLeaveItsOthersRoom(t *testing.T) {
	for what, test := range map[string]struct {
		stop func(*fixture, *Session)
		wait time.Duration
	}{
		"paused":   {stop: func(_ *fixture, s *Session) { name(s) }},
		"released": {stop: func(f *fixture, s *Session) { s.Release(f.id) }},
		"failed":   {stop: func(f *fixture, s *Session) { _, _ = s.Fetch(f.t.Context(), f.id, 99, 0, true) }},
		"stuck":    {stop: func(_ *fixture, s *Session) { name(s, 0) }, wait: abandonAfter},
	} {
		t.Run(what, func(t *testing.T) {
			bubble(t, func(t *testing.T, f *fixture) {
				other := f.addPartition(1)
				f.add(0, st.Records(0, 1), bulky(1, 2, smallBlocks/3))
				other.add(0, bulky(0, 1, smallBlocks/3))
				s, began := f.session(f.reader(ReaderOptions{CacheBytes: smallBlocks})), time.Now()
				f.readRange(s, 0, 1, 0)
				test.stop(f, s)
				other.readRange(s, 0, 1, 0)
				require.Equal(t, test.wait, time.Since(began))
			})
		})
	}
}

func TestBackloggedTellsASlowClientFromASlowStore(t *testing.T) {
	for _, storeHangs := range []bool{false, true} {
		bubble(t, func(t *testing.T, f *fixture) {
			other := f.addPartition(1)
			f.add(0, bulky(0, 1, smallBlocks/3))
			other.add(0, bulky(0, 1, smallBlocks/3))
			s := f.session(f.reader(ReaderOptions{CacheBytes: smallBlocks}))
			if storeHangs {
				f.slow(layout.LogSuffix, time.Hour)
			}
			_, _ = f.fetchWithin(s, time.Second, 0)
			require.False(t, s.Backlogged(3*time.Second), "nothing has waited for room")
			_, err := other.fetchWithin(s, 5*time.Second, 0)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.Equal(t, !storeHangs, s.Backlogged(3*time.Second))
		})
	}
}

func TestAFetchThatCannotWaitTakesNoTurn(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.add(0, st.Records(0, 3))
		r := f.reader(ReaderOptions{})
		_, err := r.Bounds(t.Context(), f.id)
		require.NoError(t, err)
		_, err = f.fetchWithin(f.session(r), 0, 0)
		require.ErrorIs(t, err, ErrNotBuffered)
		synctest.Wait()
		require.Zero(t, f.store.Count(memstoretest.GetRange))
	})
}

func TestIdlePartitionsOfAWideTopicAreCheckedLessOften(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		const partitions, seconds = 3 * endChecksPerRefresh, 20
		ids := make([]layout.Partition, partitions)
		for i := range ids {
			ids[i] = f.addPartition(int32(i)).id
		}
		s := f.session(f.reader(ReaderOptions{}))
		for range seconds {
			for _, id := range ids {
				_, err := s.Fetch(t.Context(), id, 0, 0, true)
				require.NoError(t, err)
			}
			time.Sleep(time.Second)
		}
		require.Equal(t, partitions*seconds/4, f.store.Count(memstoretest.Get))
	})
}

// generatedBatch is what [fixture.generated] repeats.
var generatedBatch = st.Batch{Value: make([]byte, 4096)}.Bytes()

// generated adds an entry of so many batches, whose log only [fixture.countGenerated] can serve.
func (f *fixture) generated(batches int64) {
	f.commit(f.describe(0, generatedLog{batch: generatedBatch}, batches*int64(len(generatedBatch))))
}

func (f *fixture) countGenerated() *meteredStore {
	metered := &meteredStore{Store: f.store, log: generatedLog{batch: generatedBatch}}
	f.reopen(metered)
	return metered
}

func TestALargeIndexThatLeftTheCacheIsReadInParts(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		const perPart = indexPartSize / indexElementSize
		f.generated(4*perPart + 2) // the last part has one element
		metered := f.countGenerated()
		r, key := f.reader(ReaderOptions{CacheBytes: smallBlocks, Refresh: time.Hour}), f.key(f.entries[0], layout.IndexSuffix)
		fetch := func(offset int64) (Fetched, error) {
			r.cache.Evict(cache.Key{Name: key})
			metered.bytes.Store(0)
			return r.Fetch(t.Context(), f.id, offset, 0, false)
		}
		_, err := fetch(0)
		require.NoError(t, err)
		for part := int64(1); part <= 4; part++ {
			for offset := part*perPart - 1; offset < part*perPart+2; offset++ {
				got, err := fetch(offset)
				require.NoError(t, err)
				require.Equal(t, offset+1, got.Next)
				require.Less(t, metered.bytes.Load(), int64(indexPartSize+4*minBlockSize))
			}
		}
		s := f.session(r)
		require.EqualValues(t, 200*len(generatedBatch), f.readRange(s, perPart-100, perPart+100, 0), "across two parts")
		s.Close()

		r.cache.Evict(cache.Key{Name: key, From: 2 * indexPartSize, To: 3*indexPartSize + indexElementSize})
		f.store.Write(key, flipped(f.store.Read(key), 2*indexPartSize+100, 1))
		_, err = fetch(2*perPart + 1000)
		require.ErrorIs(t, err, ErrDamaged)
		require.ErrorContains(t, err, key)
	})
}

func TestAnEntryThatIsBeingReadNeedsNoPage(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		large, _ := f.upload(0, pairs(0, 400))
		f.surround(large, 0)
		r := f.reader(ReaderOptions{CacheBytes: smallBlocks, Refresh: time.Hour})
		s, page := f.session(r), cache.Key{Name: f.partition.Key(layout.PageName(1, 0))}
		f.readRange(s, 0, 2, 0)
		_, cached := cache.Peek[any](r.cache, page)
		require.True(t, cached)
		r.cache.Evict(page)
		f.store.ResetCounts()
		f.readRange(s, 2, 300, 0)
		require.Zero(t, f.store.Count(memstoretest.Get))
	})
}

func TestWhatWasPinnedIsNotServedOnceTheLogHasChanged(t *testing.T) {
	other := st.Batch{First: 2, End: 4, Epoch: 9}
	for what, change := range map[string]func(*fixture){
		"a truncation": func(f *fixture) { f.cut(0) },
		"a new topic of the same name": func(f *fixture) {
			f.id.TopicID = layout.ZeroTopicID
			f.partition = f.archive.Partition(f.id)
			_, err := f.partition.Create(f.t.Context(), 0)
			require.NoError(f.t, err)
			f.entries = nil // so its entry gets the same name
		},
	} {
		t.Run(what, func(t *testing.T) {
			bubble(t, func(t *testing.T, f *fixture) {
				f.add(0, pairs(0, 10))
				s := f.session(f.reader(ReaderOptions{}))
				f.readRange(s, 0, 2, 0)
				change(f)
				f.add(0, st.Records(0, 2), other)
				time.Sleep(historyRefreshes * time.Second)
				got, err := s.Fetch(t.Context(), f.id, 2, 0, false)
				require.NoError(t, err)
				require.Equal(t, other.Bytes(), got.Batches)
			})
		})
	}
}

func TestAPartitionThatIsLeftOutOnceItIsReadHoldsNothing(t *testing.T) {
	f := newFixture(t)
	f.add(0, pairs(0, 10))
	r := f.reader(ReaderOptions{})
	s := f.session(r)
	f.readRange(s, 0, 10, 1<<20)
	require.Positive(t, r.cache.Usage().Pinned, "the answer may not have reached the client")
	name(s)
	require.Zero(t, r.cache.Usage().Pinned)
}

func TestADownloadIsNotAbandonedHoweverLongItTakes(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.add(0, st.Records(0, 3))
		f.slow(layout.LogSuffix, 3*abandonAfter)
		require.Equal(t, between(0, 3), f.readAll(f.reader(ReaderOptions{}), 0, true))
	})
}

func TestAFailureThatNobodyWaitedForIsNotReported(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.add(0, st.Records(0, 3))
		s := f.session(f.reader(ReaderOptions{}))
		f.store.Before(memstoretest.Once(memstoretest.GetRange, layout.LogSuffix, func() error {
			time.Sleep(time.Second)
			return errors.New("503")
		}))
		_, err := f.fetchWithin(s, time.Millisecond, 0)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		time.Sleep(2 * time.Second)
		f.readRange(s, 0, 3, 0)
	})
}

func TestAFetchThatWasOvertakenLeavesNoBlockOfItsOwnOffset(t *testing.T) {
	bubble(t, func(t *testing.T, f *fixture) {
		f.add(0, pairs(0, 200))
		s := f.session(f.reader(ReaderOptions{CacheBytes: smallBlocks}))
		f.slow(layout.IndexSuffix, time.Second)
		var overtaken sync.WaitGroup
		defer overtaken.Wait()
		overtaken.Go(func() { _, _ = s.Fetch(t.Context(), f.id, 100, 0, false) })
		synctest.Wait()
		for range 20 { // each may overtake the other in turn
			if got, err := s.Fetch(t.Context(), f.id, 0, 0, false); err == nil {
				require.EqualValues(t, 2, got.Next)
				return
			}
		}
		t.Fatal("it got no answer")
	})
}

func TestOnlyAClientThatReadsAllIsReadAheadForAtItsFirstFetch(t *testing.T) {
	for readsAll, want := range map[bool]int64{false: firstBlockSize, true: 4 * headStart} {
		bubble(t, func(t *testing.T, f *fixture) {
			f.generated(10_000)
			f.countGenerated()
			r := f.reader(ReaderOptions{ReadsAll: readsAll})
			f.readRange(f.session(r), 0, 1, 0)
			synctest.Wait()
			require.InEpsilon(t, want, r.cache.Usage().Pinned, 0.1)
		})
	}
}
