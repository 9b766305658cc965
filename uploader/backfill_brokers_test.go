package uploader

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/erasure/erasuretest"
	"github.com/sediment-kafka/sediment/internal/ingest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

type fetchAnswer = kmsg.FetchResponseTopicPartition

const (
	// manyEntries have about 200 of the default records, and oneEntry all that a test has.
	manyEntries, oneEntry = 4000, 1 << 20
	otherTopicID          = "AQEBAQEBAQEBAQEBAQEBAQ"
)

func simulateLeader(t *testing.T, test func(t *testing.T, f *fixture, leader *fakeLeader)) {
	simulate(t, func(t *testing.T, f *fixture) { test(t, f, newFakeLeader(t)) })
}

func dryRun(o *BackfillOptions) { o.DryRun = true }

func format2(o *BackfillOptions) { o.Format = manifest.Format2 }

// after has do called once, at the first fetch from an offset on.
func (l *fakeLeader) after(offset int64, do func()) {
	l.onFetch = func(asked int64, _ *kmsg.FetchResponse, _ *fetchAnswer) {
		if asked >= offset {
			l.onFetch = nil
			do()
		}
	}
}

func (f *fixture) entries() (entries []manifest.Entry) {
	archived, m, err := f.load()
	require.NoError(f, err)
	for e, err := range archived.Entries(f.Context(), m, 0) {
		require.NoError(f, err)
		entries = append(entries, e)
	}
	return entries
}

func TestFetchGivesTheLogsBytesInEachFormatAndEncoding(t *testing.T) {
	for _, name := range append([]string{""}, entrytest.Encodings...) {
		t.Run(name, func(t *testing.T) {
			simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
				key := keystest.New(t)
				log := []st.Piece{
					st.Legacy{End: 50},
					st.Legacy{First: 50, End: 90, Gzip: true},
					st.Legacy{Magic: 1, First: 90, End: 200, Gzip: true},
					st.Run(200, 1000, 10), st.Txn(7, 1000, 1010), st.Marker(7, 1010, st.Abort),
					st.Batch{First: 1011, Value: make([]byte, 3<<20)}, // larger than any fetch
					st.Run(1012, 2002, 10).InEpoch(3), st.Txn(8, 2002, 2005).InEpoch(3),
				}
				leader.append(log[:4]...)
				leader.append(log[4:]...)
				leader.epoch, f.keyring = 3, key.Keyring

				result := f.backfill(leader.source(manyEntries), backfillEncoding(entrytest.Encoding(name, key.Recipients)))
				require.NoError(t, result.Err)
				f.requireBytes(log...)
				require.EqualValues(t, 2004, result.Records)
				require.EqualValues(t, 2002, f.manifest().StableOffset())
				require.Zero(t, f.backfill(leader.source(manyEntries)).Entries)
			})
		})
	}
}

// Each seed has records of other sizes, holes of compaction, and an archive that has two parts of the log.
func TestFetchCompletesAnyArchiveWithEntriesOfAUsefulSize(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
				random, compacted := rand.New(rand.NewPCG(seed, 1)), seed%2 == 1
				var log []st.Piece
				for i, offset := 0, int64(0); i < 12; i++ {
					var batches st.Batches
					base, value := offset, make([]byte, 1<<random.IntN(9))
					for range 20 + random.IntN(100) {
						if compacted && random.IntN(4) == 0 {
							offset += random.Int64N(200)
						}
						batches = append(batches, st.Batch{First: offset, End: offset + 1 + random.Int64N(8), Value: value})
						offset = batches[len(batches)-1].End
					}
					leader.append(batches)
					log = append(log, batches)
					if i == 4 || i == 8 {
						f.log.Append(base, batches)
						f.log.SetHighWatermark(offset)
						require.NoError(t, f.backfill().Err)
						f.log.Delete(base)
					}
				}
				if compacted {
					leader.cleanupPolicy = "compact"
				}
				const entryBytes = 20_000
				leader.responseBytes = 5000

				result := f.backfill(leader.source(entryBytes))
				require.NoError(t, result.Err)
				f.requireBytes(log...)
				require.Zero(t, f.manifest().Totals().Gaps)
				require.Greater(t, result.Bytes/result.Entries, int64(entryBytes/3), f.shape())
				for _, e := range f.entries() {
					require.True(t, e.Uploaded.IsZero() || e.Log.Size <= 4*entryBytes || e.Records <= 120*8, "%+v", e)
				}
			})
		})
	}
}

func TestFetchAddsEarlierHistoryWithoutEverOpeningAGap(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		f.write(0, 9000, 9100)
		require.NoError(t, f.backfill().Err)
		leader.append(st.Run(0, 9100, 10))
		leader.onFetch = func(offset int64, _ *kmsg.FetchResponse, answer *fetchAnswer) {
			if offset < 3000 {
				*answer = fetchAnswer{ErrorCode: kerr.UnknownServerError.Code}
			}
		}
		require.ErrorIs(t, f.backfill(leader.source(manyEntries)).Err, kerr.UnknownServerError)
		start := f.manifest().Start()
		require.InDelta(t, 3200, start, 200)
		f.requireBytes(st.Run(start, 9100, 10))
		require.Zero(t, f.manifest().Totals().Gaps)

		leader.onFetch = nil
		require.NoError(t, f.backfill(leader.source(manyEntries)).Err)
		f.requireBytes(st.Run(0, 9100, 10))
	})
}

func TestAFetchedLogStartInsideABatchSetsTheFloor(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		leader.append(st.Run(0, 100, 10))
		leader.logStart = 25
		result := f.backfill(leader.source(oneEntry))
		require.NoError(t, result.Err)
		require.Zero(t, result.BelowLogStart, "--include-deleted could not copy them")
		f.requireBytes(st.Run(20, 100, 10))
		require.EqualValues(t, 25, f.manifest().Start())
	})
}

func TestALogStartThatPassesAFetchIsAGapOrANote(t *testing.T) {
	t.Run("after the archive's end", func(t *testing.T) {
		simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
			leader.append(st.Run(0, 1000, 10))
			leader.after(0, func() { leader.logStart = 505 })
			result := f.backfill(leader.source(oneEntry))
			require.NoError(t, result.Err)
			require.Equal(t, "gap:0-500 500-1000", f.shape())
			require.Equal(t, []manifest.Range{{End: 500}}, result.Gaps)
		})
	})
	t.Run("before its start", func(t *testing.T) {
		simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
			f.write(0, 900, 1000)
			require.NoError(t, f.backfill().Err)
			leader.append(st.Run(0, 1000, 10))
			leader.after(0, func() { leader.logStart = 505 })
			result := f.backfill(leader.source(oneEntry))
			require.NoError(t, result.Err)
			require.Equal(t, "500-900 900-1000", f.shape())
			require.EqualValues(t, 505, f.manifest().Start())
			require.Equal(t, []string{"Kafka deleted offsets [0, 505) before they could be copied"}, result.Notes)
		})
	})
}

func TestMissingOffsetsOfAFetchedLogAreAGapUnlessCompacted(t *testing.T) {
	emptied := st.Batch{First: 0, End: 10, Keep: []int64{}}
	for name, c := range map[string]struct {
		policy string
		first  []st.Piece
		shape  string
	}{
		"lost segments":         {"delete", []st.Piece{st.Run(0, 100, 10)}, "0-100 gap:100-200 200-300 gap:300-400 400-500"},
		"compacted":             {"compact", []st.Piece{st.Run(0, 100, 10)}, "0-500"},
		"once had holes made":   {"delete", []st.Piece{st.Records(0, 5), st.Run(50, 100, 10)}, "0-500"},
		"once had some emptied": {"delete", []st.Piece{emptied, st.Run(10, 100, 10)}, "0-500"},
	} {
		t.Run(name, func(t *testing.T) {
			simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
				leader.cleanupPolicy = c.policy
				leader.append(c.first...)
				leader.append(st.Run(200, 300, 10))
				leader.append(st.Run(400, 500, 10))
				for range 2 {
					require.NoError(t, f.backfill(leader.source(oneEntry)).Err)
					require.Equal(t, c.shape, f.shape())
				}
				f.requireBytes(append(c.first, st.Run(200, 300, 10), st.Run(400, 500, 10))...)
			})
		})
	}
}

func TestOnlyACompactedLogMayHaveNothingBelowItsHighWatermark(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		leader.append(st.Run(0, 100, 10))
		leader.highWatermark = 150
		require.ErrorContains(t, f.backfill(leader.source(oneEntry)).Err, "from broker 1: it sends no whole batch")
		require.Zero(t, f.manifest().End)

		leader.cleanupPolicy = "compact"
		require.NoError(t, f.backfill(leader.source(oneEntry)).Err)
		require.Equal(t, "0-100 empty:100-150", f.shape())
	})
}

func TestOffsetsThatABrokerHoldsBackAreNeverTakenForCompacted(t *testing.T) {
	for name, c := range map[string]struct {
		tiered      bool
		servesAgain int64
	}{"it serves later ones": {false, 900}, "they may be remote": {true, 1000}} {
		t.Run(name, func(t *testing.T) {
			simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
				leader.cleanupPolicy, leader.tiered = "compact", c.tiered
				leader.append(st.Run(0, 1000, 10))
				leader.onFetch = func(offset int64, _ *kmsg.FetchResponse, answer *fetchAnswer) {
					if 500 <= offset && offset < c.servesAgain {
						answer.RecordBatches = nil
					}
				}
				leader.onLook = leader.onFetch
				require.ErrorContains(t, f.backfill(leader.source(oneEntry)).Err, "it sends no whole batch")

				leader.onFetch, leader.onLook = nil, nil
				require.NoError(t, f.backfill(leader.source(oneEntry)).Err)
				f.requireBytes(st.Run(0, 1000, 10))
			})
		})
	}
}

func TestFetchFindsWhereAnOldCompressedMessageStarts(t *testing.T) {
	for magic := range byte(2) {
		t.Run(fmt.Sprint("format ", magic), func(t *testing.T) {
			simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
				leader.append(st.Legacy{Magic: magic, End: 50, Gzip: true})
				leader.append(st.Legacy{Magic: magic, First: 100, End: 150, Gzip: true})
				leader.logStart = 25
				require.NoError(t, f.backfill(leader.source(oneEntry)).Err)
				require.Equal(t, "25-50 gap:50-100 100-150", f.shape())
				require.EqualValues(t, 25, f.manifest().Floor)
			})
		})
	}
}

func TestANewLeaderIsAskedForWhatTheOldOneLacked(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		leader.append(st.Run(0, 100, 10))
		leader.append(st.Run(200, 1000, 10))
		leader.after(200, func() {
			leader.epoch, leader.segments = 1, nil
			leader.append(st.Run(0, 1000, 10))
		})
		require.NoError(t, f.backfill(leader.source(oneEntry)).Err)
		f.requireBytes(st.Run(0, 1000, 10))
	})
}

func TestFetchOutlastsABrokerThatIsSlowOrFailsOrThrottles(t *testing.T) {
	for name, c := range map[string]struct {
		policy string
		lasts  time.Duration
		fault  func(*kmsg.FetchResponse, *fetchAnswer)
	}{
		"remote reads time out": {"delete", 40 * time.Second, func(_ *kmsg.FetchResponse, a *fetchAnswer) { a.RecordBatches = nil }},
		"remote storage fails": {"delete", 40 * time.Second, func(_ *kmsg.FetchResponse, a *fetchAnswer) {
			*a = fetchAnswer{ErrorCode: kerr.UnknownServerError.Code}
		}},
		"remote storage lacks a segment": {"delete", 40 * time.Second, func(_ *kmsg.FetchResponse, a *fetchAnswer) {
			*a = fetchAnswer{ErrorCode: kerr.OffsetOutOfRange.Code}
		}},
		"a quota": {"compact", 10 * time.Minute, func(r *kmsg.FetchResponse, a *fetchAnswer) {
			r.ThrottleMillis, a.RecordBatches = 30_000, nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
				leader.cleanupPolicy = c.policy
				leader.append(st.Run(0, 1000, 10))
				began, faults := time.Now(), 0
				leader.onFetch = func(offset int64, response *kmsg.FetchResponse, answer *fetchAnswer) {
					if offset > 500 && time.Since(began) < c.lasts {
						c.fault(response, answer)
						faults++
					}
				}
				require.NoError(t, f.backfill(leader.source(oneEntry)).Err)
				require.Equal(t, "0-1000", f.shape())
				require.InDelta(t, 22, faults, 5, "it pauses between attempts")
			})
		})
	}
}

func TestFetchAsksForMoreWhereABrokerCutsTheFirstBatch(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		log := []st.Piece{st.Run(0, 10, 10), st.Batch{First: 10, Value: make([]byte, 3<<20)}, st.Run(11, 21, 10)}
		leader.append(log...)
		leader.cutsFirstBatch, leader.responseBytes = true, 1<<30
		require.NoError(t, f.backfill(leader.source(oneEntry)).Err)
		f.requireBytes(log...)
	})
}

func TestFetchKeepsToTheRateOverManyPartitions(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		const rate = 2 << 20
		leader.append(entrytest.Noisy(0, 50, 0, 10_000))
		leader.partitions, leader.responseBytes = 40, 1<<30
		began, ahead := time.Now(), 0.0
		leader.onFetch = func(int64, *kmsg.FetchResponse, *fetchAnswer) {
			ahead = max(ahead, float64(leader.sentBytes)/rate-time.Since(began).Seconds())
		}
		o := BackfillOptions{Options: f.options()}
		leader.source(oneEntry)(&o)
		var done, total int64
		o.UploadRate, o.Progress = rate, func(d, t int64) { done, total = d, t }
		results, err := Backfill(t.Context(), o)
		require.NoError(t, err)
		require.Len(t, results, 40)
		for _, result := range results {
			require.NoError(t, result.Err)
			require.EqualValues(t, 50, result.Records)
		}
		require.Less(t, ahead, 0.6, "seconds that the broker's sending was ahead of the rate")
		require.InEpsilon(t, 40*results[0].Bytes, total, 0.05)
		require.InEpsilon(t, total, done, 0.05)
	})
}

func TestMostSmallPartitionsAreFetchedOnlyOnce(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		leader.append(st.Records(0, 100))
		leader.partitions = 3 * ingest.MaxUploads
		looks := 0
		leader.onLook = func(int64, *kmsg.FetchResponse, *fetchAnswer) { looks++ }
		o := BackfillOptions{Options: f.options()}
		leader.source(oneEntry)(&o)
		results, err := Backfill(t.Context(), o)
		require.NoError(t, err)
		for _, result := range results {
			require.EqualValues(t, 100, result.Records)
		}
		require.LessOrEqual(t, looks, ingest.MaxUploads, "only those that began before the first sample")
	})
}

func TestNothingThatAnUncleanElectionTookBackIsFetchedIntoTheArchive(t *testing.T) {
	for _, when := range []string{"between two fetches", "before the commit"} {
		t.Run(when, func(t *testing.T) {
			simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
				leader.append(st.Run(0, 1000, 10))
				elected := []st.Piece{st.Run(0, 100, 10), st.Run(100, 1200, 10).InEpoch(1)}
				elect := func() {
					leader.epoch, leader.segments = 1, nil
					leader.append(elected...)
				}
				if when == "between two fetches" {
					leader.after(500, elect)
				} else {
					f.store.After(memstoretest.Once(memstoretest.Put, ".log", func() error {
						leader.mu.Lock()
						defer leader.mu.Unlock()
						elect()
						return nil
					}))
				}
				require.NoError(t, f.backfill(leader.source(oneEntry)).Err)
				f.requireBytes(elected...)
				if when == "between two fetches" {
					require.Equal(t, 1, f.logObjects(), "a repair could take in an object that has parts of both logs")
				}
			})
		})
	}
}

func TestATopicThatIsCreatedAgainDuringAFetchIsNotMixedIn(t *testing.T) {
	for _, version := range []int16{12, 16} {
		t.Run(fmt.Sprint("Fetch version ", version), func(t *testing.T) {
			simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
				leader.fetchVersion = version
				leader.append(st.Run(0, 1000, 10))
				leader.after(500, func() { leader.topicID = otherTopicID })
				require.ErrorIs(t, f.backfill(leader.source(oneEntry)).Err, cluster.ErrReplaced)
				require.Empty(t, f.shape())
			})
		})
	}
}

func TestATopicWithoutAnIDIsFetchedByName(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		leader.topicID, f.id.TopicID = layout.ZeroTopicID, layout.ZeroTopicID
		leader.append(st.Run(0, 100, 10))
		require.NoError(t, f.backfill(leader.source(oneEntry)).Err)
		require.Equal(t, "0-100", f.shape())
	})
}

func TestFetchGoesOnWhenAnotherWriterHasTakenItsOffsets(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		leader.append(st.Run(0, 1000, 10))
		f.write(0, 600, 700)
		overtaken := false
		f.onUpload(0, func(context.Context) error {
			if overtaken {
				return nil
			}
			overtaken = true
			return f.backfill().Err
		})
		require.NoError(t, f.backfill(leader.source(oneEntry)).Err)
		require.Equal(t, "0-600 600-700 700-1000", f.shape())
		f.requireBytes(st.Run(0, 1000, 10))
	})
}

func TestDamageThatABrokerSendsIsNamedAndNeverArchived(t *testing.T) {
	sound := st.Records(50, 60).Bytes()
	for name, damaged := range map[string][]byte{
		"checksum": st.Flip(st.Raw(sound)), "offset": st.Records(75, 85).Bytes(), "far offset": st.Records(5000, 5010).Bytes(),
		"format": bytes.Join([][]byte{sound[:16], {9}, sound[17:]}, nil),
	} {
		// The damaged batch is at each place of a response in turn.
		for batches := 1; batches <= 7; batches++ {
			t.Run(fmt.Sprint(name, batches), func(t *testing.T) {
				simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
					leader.append(st.Run(0, 100, 10))
					leader.segments[0][5].Bytes, leader.responseBytes = damaged, batches*len(sound)+30
					result := f.backfill(leader.source(oneEntry))
					require.True(t, result.Err != nil || len(result.Gaps) > 0, f.shape())
					for _, e := range f.entries() {
						require.True(t, e.Kind == manifest.Gap || e.End <= 50 || e.First >= 60, f.shape())
					}
					if name == "checksum" {
						require.ErrorContains(t, result.Err, "the log of broker 1: damaged batch")
						f.requireBytes(st.Run(0, 50, 10))
					}
				})
			})
		}
	}
}

func TestFetchLeavesOutErasedRecords(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		key := keystest.New(t)
		encoding := Encoding{EncryptTo: key.Recipients}
		f.log.Append(4, erasuretest.Keyed(4, "x c"))
		f.log.SetHighWatermark(6)
		require.NoError(t, f.backfill(backfillEncoding(encoding)).Err)
		archive, err := manifest.Open(t.Context(), f.store, st.ClusterID)
		require.NoError(t, err)
		archived := erasuretest.Partition{T: t, Archive: archive, Archived: archive.Partition(f.id), Keyring: key.Keyring, Encoding: encoding}
		archived.Erase("x")
		leader.append(erasuretest.Keyed(0, "a x"), erasuretest.Keyed(2, "b x"), erasuretest.Keyed(4, "x c"), erasuretest.Keyed(6, "x"))

		require.ErrorIs(t, f.backfill(leader.source(oneEntry)).Err, ErrEncrypted)
		require.ErrorIs(t, f.backfill(leader.source(oneEntry), backfillEncoding(encoding), dryRun).Err, erasure.ErrUnreadable)
		require.ErrorIs(t, f.backfill(leader.source(oneEntry), backfillEncoding(encoding)).Err, erasure.ErrUnreadable)
		require.Equal(t, "c x", archived.Keys())

		result := f.backfill(leader.source(oneEntry), backfillEncoding(encoding), func(o *BackfillOptions) { o.Keyring = key.Keyring })
		require.NoError(t, result.Err)
		require.EqualValues(t, 2, result.Erased)
		require.Equal(t, "a b c x", archived.Keys())
	})
}

func TestCompactionBetweenTheSearchAndTheUploadBringsNoErasedRecordBack(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		f.log.Append(3, erasuretest.Keyed(3, "x c"))
		f.log.SetHighWatermark(5)
		require.NoError(t, f.backfill(format2).Err)
		archive, err := manifest.Open(t.Context(), f.store, st.ClusterID)
		require.NoError(t, err)
		archived := erasuretest.Partition{T: t, Archive: archive, Archived: archive.Partition(f.id)}
		archived.Erase("x")
		leader.append(erasuretest.Keyed(0, "a"), erasuretest.Keyed(1, "x b"), erasuretest.Keyed(3, "x c"))
		// The search finds a first batch that fills an entry, and so gets no further.
		leader.onFetch = func(_ int64, _ *kmsg.FetchResponse, answer *fetchAnswer) {
			answer.RecordBatches, leader.onFetch = st.Batch{Value: make([]byte, 4*manyEntries)}.Bytes(), nil
		}
		require.NoError(t, f.backfill(leader.source(manyEntries)).Err)
		require.Equal(t, "a b c", archived.Keys())
	})
}

func TestFetchMakesTheChecksOfADiskAlsoInADryRun(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*fixture)
		refusal error
	}{
		"lineage": {func(f *fixture) { f.write(1, 50, 100); f.backfill() }, ingest.ErrOtherLineage},
		"seal":    {func(f *fixture) { f.write(0, 0, 100); f.backfill(format2); f.seal() }, manifest.ErrSealed},
		"joint":   {func(f *fixture) { f.adopt(150) }, ingest.ErrWrongOffsets},
	} {
		t.Run(name, func(t *testing.T) {
			simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
				c.prepare(f)
				objects := f.logObjects()
				leader.append(st.Run(0, 200, 10))
				require.ErrorIs(t, f.backfill(leader.source(oneEntry), dryRun).Err, c.refusal)
				require.ErrorIs(t, f.backfill(leader.source(oneEntry)).Err, c.refusal)
				require.Equal(t, objects, f.logObjects())
			})
		})
	}
}

func TestFetchLeavesOutWhatIsBelowTheFloor(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		f.write(0, 0, 100)
		require.NoError(t, f.backfill().Err)
		f.expire(155)
		leader.append(st.Run(0, 300, 10))
		result := f.backfill(leader.source(oneEntry))
		require.NoError(t, result.Err)
		require.Equal(t, manifest.Range{End: 155}, result.BelowFloor)
		f.requireBytes(st.Run(150, 300, 10))
	})
}

func TestFetchSaysWhetherCompactionMayHaveRemovedDeletions(t *testing.T) {
	for want, earlier := range map[manifest.Deletions]st.Piece{
		manifest.DeletionsUnneeded: st.Run(0, 100, 10), manifest.DeletionsMissing: st.Run(20, 100, 10),
	} {
		t.Run(string(want), func(t *testing.T) {
			simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
				f.write(0, 0, 100)
				require.NoError(t, f.backfill().Err)
				time.Sleep(time.Until(time.UnixMilli(st.BaseTime)) + 100*time.Hour)
				leader.cleanupPolicy = "compact"
				leader.append(earlier, st.Run(150, 200, 10))
				require.NoError(t, f.backfill(leader.source(oneEntry)).Err)
				require.Equal(t, want, f.entries()[1].Deletions)
			})
		})
	}
}

func TestADryRunFromBrokersReadsLittleAndWritesNothing(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		log := entrytest.Noisy(0, 1000, 0, 10_000)
		leader.append(log)
		result := f.backfill(leader.source(oneEntry), dryRun)
		require.NoError(t, result.Err)
		require.True(t, result.Estimated)
		require.InEpsilon(t, len(log.Bytes()), result.Bytes, 0.01)
		require.EqualValues(t, 10, result.Entries)
		require.Less(t, leader.sentBytes, result.Bytes/20)
		require.Empty(t, f.store.Keys(""))
	})
}

func TestFetchNamesWhatIsWrongWithItsSource(t *testing.T) {
	simulateLeader(t, func(t *testing.T, f *fixture, leader *fakeLeader) {
		refusal := func(change func(*BackfillOptions)) error {
			o := BackfillOptions{Options: f.options()}
			leader.source(oneEntry)(&o)
			change(&o)
			results, err := Backfill(t.Context(), o)
			require.Empty(t, results)
			return err
		}
		require.ErrorContains(t, refusal(func(*BackfillOptions) {}), "have no records in the chosen topics")
		leader.append(st.Run(0, 100, 10))
		require.ErrorIs(t, refusal(func(o *BackfillOptions) { o.Brokers = nil }), ErrOptions)
		require.ErrorContains(t, refusal(func(o *BackfillOptions) { o.Match = func(string, string) bool { return false } }),
			"fake.invalid:9092, of cluster id "+st.ClusterID+", list no topic")
		require.Empty(t, f.store.Keys(""))

		leader.onLook = func(_ int64, _ *kmsg.FetchResponse, answer *fetchAnswer) {
			*answer = fetchAnswer{ErrorCode: kerr.TopicAuthorizationFailed.Code}
		}
		require.ErrorContains(t, f.backfill(leader.source(oneEntry), dryRun).Err, "needs Read on topic t")
		require.ErrorContains(t, f.backfill(leader.source(oneEntry)).Err, "needs Read on topic t")

		leader.clusterID = strings.ToLower(otherTopicID)
		err := refusal(func(o *BackfillOptions) { o.Cluster = st.ClusterID })
		require.ErrorContains(t, err, leader.clusterID)
	})
}
