package uploader

import (
	"context"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/status"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// tierOf is what [fixture.write] makes of these offsets.
func tierOf(first, end int64) *status.Tier {
	return &status.Tier{
		Bytes:           int64(len(st.Run(first, end, 10).Bytes())),
		OldestTimestamp: new(st.BaseTime + 1000*first), NewestTimestamp: new(st.BaseTime + 1000*(end-1)),
	}
}

func (r *running) awaitTiers(archive, broker *status.Tier) {
	r.Helper()
	r.awaitRow("the tiers", func(p status.Partition) bool {
		return reflect.DeepEqual(archive, p.ArchiveTier) && reflect.DeepEqual(broker, p.BrokerTier)
	})
}

// writePaged archives [0, 800) in so many entries that the oldest are in a page. [800, 810) stays active.
func (f *fixture) writePaged() {
	for base := int64(0); base <= 800; base += 10 {
		f.write(0, base, base+10)
	}
	f.log.SetHighWatermark(800)
	require.NoError(f, f.backfill().Err)
	require.NotEmpty(f, f.manifest().Pages)
}

// onPageRead has do answer for each read of the manifest's first page.
func (f *fixture) onPageRead(do func(context.Context) error) {
	name := f.manifest().Pages[0].Name
	f.store.Before(func(ctx context.Context, _ memstoretest.Op, key string) error {
		if strings.HasSuffix(key, name) {
			return do(ctx)
		}
		return nil
	})
}

func rescanEachSecond(o *AgentOptions) { o.RescanInterval = time.Second }

func followingTheTopic(o *AgentOptions) {
	o.RetentionInterval = time.Millisecond
	o.Rules = func(string) Rule {
		return Rule{Upload: true, MaxUploadInterval: time.Hour, Policy: manifest.Policy{Retention: manifest.FollowTopic}}
	}
}

func TestTheTiersFollowAppendsDeletionsAndARestart(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.write(0, 0, 100, 200, 250)
		agent := f.leading(250)
		agent.awaitTiers(tierOf(0, 200), tierOf(0, 250))

		f.log.Append(200, st.Run(250, 300, 10))
		f.write(0, 300, 310)
		agent.broker.lead(f, 0, 310)
		agent.awaitTiers(tierOf(0, 300), tierOf(0, 310))

		agent.broker.startAt(f, 200) // Kafka removes the files later
		agent.awaitTiers(tierOf(0, 300), tierOf(200, 310))
		agent.stop()
		f.leadingFrom(200, 310).awaitTiers(tierOf(0, 300), tierOf(200, 310))
	})
}

func TestTheArchivesOldestTimeFollowsExpiryThroughItsPages(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.writePaged()
		agent := f.leading(810, followingTheTopic)
		for _, start := range []int64{0, 100, 790} {
			agent.broker.startAt(f, start)
			agent.awaitTiers(tierOf(start, 800), tierOf(start, 810))
		}
		agent.broker.startAt(f, 800)
		agent.awaitTiers(&status.Tier{}, tierOf(800, 810))
	})
}

func TestTheArchivesOldestTimePassesOverWhatHasNoRecords(t *testing.T) {
	data := manifest.Entry{Range: manifest.Range{First: 20, End: 30}, Kind: manifest.Data, FirstTimestamp: 7}
	m := &manifest.Manifest{
		Floor: 5, End: 30, Pages: []manifest.Page{{Range: manifest.Range{End: 10}}},
		Entries: []manifest.Entry{{Range: manifest.Range{First: 10, End: 20}, Kind: manifest.Gap}, data},
	}
	require.Nil(t, usageOf(m).oldestPage)
	require.EqualValues(t, 7, usageOf(m).oldest)
}

func TestTiersAreReadOnlyWhenAskedForAndOnlyOnce(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.writePaged()
		agent := f.leading(810, rescanEachSecond)
		agent.awaitGauge("lag_offsets", 10)
		var pageReads atomic.Int64
		f.onPageRead(func(context.Context) error { pageReads.Add(1); return nil })
		for range 3 {
			time.Sleep(time.Minute) // for what the agent does by itself now and then
			agent.awaitPolls()
			agent.awaitHealthy()
			agent.gauge("lag_bytes")
		}
		disk := agent.workers.all()[0].tiers.broker
		disk.mu.Lock()
		read := len(disk.answers)
		disk.mu.Unlock()
		require.Zero(t, read)
		require.Zero(t, pageReads.Load())

		first := agent.Status().Partitions[0]
		require.Equal(t, []*status.Tier{tierOf(0, 800), tierOf(0, 810)}, []*status.Tier{first.ArchiveTier, first.BrokerTier})
		f.log.Replace(0) // compaction moves no offset
		require.Equal(t, tierOf(0, 810), agent.Status().Partitions[0].BrokerTier, "it has not looked again")
		time.Sleep(time.Minute)
		require.Equal(t, tierOf(10, 810), agent.Status().Partitions[0].BrokerTier)
		require.EqualValues(t, 1, pageReads.Load())
	})
}

func TestTheStatusDoesNotWaitForAStoreThatHangs(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.writePaged()
		agent := f.leading(810, rescanEachSecond)
		agent.awaitGauge("lag_offsets", 10)
		agent.awaitPolls()
		f.onPageRead(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })

		began := time.Now()
		row, partly := agent.Status().Partitions[0], tierOf(0, 800)
		partly.OldestTimestamp = nil
		require.Equal(t, tierWait, time.Since(began))
		require.Equal(t, []*status.Tier{partly, tierOf(0, 810)}, []*status.Tier{row.ArchiveTier, row.BrokerTier})

		f.store.Before(nil)
		time.Sleep((1 + tierRestFactor) * (longestTierPass + tierReadGrace))
		agent.awaitTiers(tierOf(0, 800), tierOf(0, 810))
	})
}

// fakeQuery takes a time, counts its reads, and answers with its version as the size.
type fakeQuery struct {
	version int64
	takes   time.Duration
	err     error
	reads   *atomic.Int64
}

func (q fakeQuery) read(context.Context) (tierUsage, error) {
	q.reads.Add(1)
	time.Sleep(q.takes)
	return tierUsage{bytes: q.version}, q.err
}

func (fakeQuery) lifetime() time.Duration { return time.Hour }

func (f *fixture) startTierReader() *tierReader {
	reader, stopped := newTierReader(1), make(chan struct{})
	go func() { defer close(stopped); reader.run(f.Context()) }()
	f.Cleanup(func() { <-stopped })
	return reader
}

func TestOnlyARecentAnswerStandsInForALaterOne(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		reader, reads := f.startTierReader(), new(atomic.Int64)
		<-reader.request(tierQueries{f.id: fakeQuery{version: 1, reads: reads}})
		later := tierQueries{f.id: fakeQuery{version: 2, reads: reads}}
		require.EqualValues(t, 1, reader.answersTo(later)[f.id].bytes)
		time.Sleep(tierStandIn)
		require.Empty(t, reader.answersTo(later))

		<-reader.request(tierQueries{})
		require.Empty(t, reader.answers, "a partition that has left is forgotten")
	})
}

func TestAskingWithoutPauseDoesNotKeepADiskBusy(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		reader, reads, began := f.startTierReader(), new(atomic.Int64), time.Now()
		for version := range int64(11) {
			<-reader.request(tierQueries{f.id: fakeQuery{version: version, takes: time.Second, reads: reads}})
		}
		require.Equal(t, 41*time.Second, time.Since(began))
	})
}

func TestShortPassesReadBusyPartitionsInTurn(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		reader, began := f.startTierReader(), time.Now()
		var reads [30]atomic.Int64
		for version := range int64(20) {
			queries := tierQueries{}
			for i := range reads {
				queries[layout.Partition{Index: int32(i)}] = fakeQuery{version: version, takes: time.Second, reads: &reads[i]}
			}
			<-reader.request(queries)
		}
		for i := range reads {
			require.EqualValues(t, 2, reads[i].Load(), "partition %d", i)
		}
		require.Equal(t, (20*3+19*9)*time.Second, time.Since(began))
	})
}

func TestASlowReadIsAnsweredAndEarnsItsWholeRest(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		reader, reads, began := f.startTierReader(), new(atomic.Int64), time.Now()
		for version := range int64(2) {
			queries := tierQueries{f.id: fakeQuery{version: version, takes: 5 * time.Second, reads: reads}}
			<-reader.request(queries)
			require.Len(t, reader.answersTo(queries), 1)
		}
		require.Equal(t, (5+15+5)*time.Second, time.Since(began))
	})
}

func TestAFailedQueryHasNoAnswerAndIsTriedAgainAfterAPause(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		reader, reads := f.startTierReader(), new(atomic.Int64)
		queries := tierQueries{f.id: fakeQuery{err: errStore, reads: reads}}
		for range 3 {
			<-reader.request(queries)
		}
		require.Empty(t, reader.answersTo(queries))
		require.EqualValues(t, 1, reads.Load())
		time.Sleep(tierRetry)
		<-reader.request(queries)
		require.EqualValues(t, 2, reads.Load())
	})
}
