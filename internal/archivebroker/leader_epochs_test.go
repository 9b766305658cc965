package archivebroker

import (
	"context"
	"errors"
	"math"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func (r *fixture) first() layout.Partition {
	return layout.Partition{Topic: "orders", TopicID: r.topicID}
}

// addBeforeElection archives [0, 200) in epoch 1.
func (r *fixture) addBeforeElection() {
	r.add(0, 0, st.Records(0, 100).InEpoch(1))
	r.add(0, 100, st.Records(100, 200).InEpoch(1))
}

// truncate also waits until a reader at the end would see it.
func (r *fixture) truncate(leaderEpoch int32, offset int64) {
	archivetest.Truncate(r.t, r.archive, r.first(), leaderEpoch, offset)
	time.Sleep(2 * time.Second)
}

func (c *client) leaderEpoch() int32 { return c.metadata("orders").Topics[0].Partitions[0].LeaderEpoch }

func (c *client) fetchIn(leaderEpoch, lastEpoch int32, offset int64) kmsg.FetchResponseTopicPartition {
	req := fetchOf(offset)
	p := &req.Topics[0].Partitions[0]
	p.CurrentLeaderEpoch, p.LastFetchedEpoch = leaderEpoch, lastEpoch
	return c.fetch(req)[0]
}

// endOfEpoch names its partition twice, and is answered once.
func (c *client) endOfEpoch(leaderEpoch, epoch int32) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	p := kmsg.OffsetForLeaderEpochRequestTopicPartition{CurrentLeaderEpoch: leaderEpoch, LeaderEpoch: epoch}
	req := &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: "orders", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{p, p}},
	}}
	answers := c.ask(req).(*kmsg.OffsetForLeaderEpochResponse).Topics[0].Partitions
	require.Len(c.t, answers, 1)
	return answers[0]
}

func epochEndOf(epoch int32, offset int64) kmsg.OffsetForLeaderEpochResponseTopicPartition {
	return kmsg.OffsetForLeaderEpochResponseTopicPartition{LeaderEpoch: epoch, EndOffset: offset}
}

func TestATruncationFencesReadersAndTellsThemWhereToGo(t *testing.T) {
	for name, after := range map[string]func(*fixture){
		"not yet regrown": func(*fixture) {},
		"regrown":         func(r *fixture) { r.add(0, 100, st.Records(100, 300).InEpoch(3)) },
		"after a gap":     func(r *fixture) { r.add(0, 250, st.Records(250, 300).InEpoch(3)) },
		"across a restart": func(r *fixture) {
			r.add(0, 100, st.Records(100, 300).InEpoch(3))
			r.start(Options{}, archive.ReaderOptions{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, Options{}, func(t *testing.T, r *fixture) {
				r.addBeforeElection()
				c := r.connect()
				require.EqualValues(t, 1, c.leaderEpoch())
				require.Zero(t, c.fetchIn(1, 1, 200).ErrorCode)
				r.truncate(3, 100)
				after(r)

				c = r.connect()
				require.Equal(t, kerr.FencedLeaderEpoch.Code, c.fetchIn(1, noEpoch, 200).ErrorCode)
				require.Equal(t, kerr.FencedLeaderEpoch.Code, c.endOfEpoch(1, 1).ErrorCode)
				require.EqualValues(t, 3, c.leaderEpoch())
				require.Equal(t, epochEndOf(1, 100), c.endOfEpoch(3, 1))
				require.Equal(t, epochEndOf(1, 100), c.endOfEpoch(3, 2), "an epoch of which nothing is left")
				require.Equal(t, epochEndOf(noEpoch, -1), c.endOfEpoch(3, noEpoch), "no epoch proves no truncation")

				diverged := c.fetchIn(noEpoch, 1, 200)
				require.Zero(t, diverged.ErrorCode)
				require.Empty(t, diverged.RecordBatches)
				require.Equal(t, kmsg.FetchResponseTopicPartitionDivergingEpoch{Epoch: 1, EndOffset: 100}, diverged.DivergingEpoch)
				require.EqualValues(t, -1, c.fetchIn(3, 1, 100).DivergingEpoch.EndOffset)
				require.NotEmpty(t, c.fetchIn(3, 1, 50).RecordBatches)
			})
		})
	}
}

func TestEveryTruncationRaisesTheEpoch(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.addBeforeElection()
		c := r.connect()
		for _, offset := range []int64{100, 0} { // one leader cuts twice, and leaves no batch
			before := c.leaderEpoch()
			r.truncate(2, offset)
			require.Equal(t, kerr.FencedLeaderEpoch.Code, c.fetchIn(before, noEpoch, 200).ErrorCode)
			require.Greater(t, c.leaderEpoch(), before)
			require.Equal(t, epochEndOf(1, offset), c.endOfEpoch(c.leaderEpoch(), 1))
		}
	})
}

func TestATruncationShowsThoughItsDivergedEntriesAreGone(t *testing.T) {
	seen := leaderEpoch{}.observe(archive.Lineage{LeaderEpoch: 1, Generation: 1})
	require.EqualValues(t, 4, seen.observe(archive.Lineage{LeaderEpoch: 4, Generation: 2}).oldestValid)
	require.Zero(t, seen.observe(archive.Lineage{LeaderEpoch: 4, Generation: 1}).oldestValid, "a clean election")
	require.Zero(t, seen.observe(archive.Lineage{LeaderEpoch: 1, Generation: 2}).oldestValid, "a sweep")
	require.EqualValues(t, 1, seen.observe(archive.Lineage{LeaderEpoch: -1}).current, "a manifest that was put back")
}

func TestMetadataIsNeverBelowAnEpochThatAClientKnows(t *testing.T) {
	options := Options{StateDir: t.TempDir()}
	bubble(t, options, func(t *testing.T, r *fixture) {
		r.add(0, 0, st.Records(0, 10).InEpoch(5))
		r.add(0, 10, st.Records(10, 20).InEpoch(1)) // the epochs have started again
		c := r.connect()
		require.EqualValues(t, 1, c.listOffset(latest, 0).LeaderEpoch)
		require.EqualValues(t, 5, c.listOffset(earliest, 0).LeaderEpoch)
		require.EqualValues(t, 5, c.leaderEpoch())
		require.Equal(t, epochEndOf(1, 20), c.endOfEpoch(5, 1))

		require.NotEmpty(t, c.fetchIn(6, noEpoch, 0).RecordBatches)
		require.NotEmpty(t, c.fetchIn(math.MaxInt32, noEpoch, 0).RecordBatches)
		require.EqualValues(t, 6, c.leaderEpoch())

		commit := commitOf(5, "")
		commit.Topics[0].Partitions[0].LeaderEpoch = 7
		c.ask(commit)
		require.EqualValues(t, 7, c.leaderEpoch())
		r.start(options, archive.ReaderOptions{})
		c = r.connect()
		require.EqualValues(t, 7, c.position().LeaderEpoch)
		require.EqualValues(t, 7, c.leaderEpoch())
	})
}

func TestMetadataReadsFewManifestsAndWaitsForNone(t *testing.T) {
	const partitions = 3 * metadataLoads
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		for index := range int32(partitions) {
			r.add(index, 0, st.Records(0, 1).InEpoch(4))
		}
		manifestOf := func(index int32) string {
			return r.archive.Partition(layout.Partition{Topic: "orders", TopicID: r.topicID, Index: index}).Key(layout.ManifestName)
		}
		r.store.Write(manifestOf(1), []byte("damaged"))
		var loads atomic.Int64
		r.store.Before(func(ctx context.Context, _ memstoretest.Op, key string) error {
			if strings.HasSuffix(key, layout.ManifestName) && key != manifestOf(1) {
				loads.Add(1)
			}
			if key == manifestOf(0) {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		c, began := r.connect(), time.Now()
		var topic kmsg.MetadataResponseTopic
		for _, want := range []int64{metadataLoads, 2 * metadataLoads, partitions, partitions} {
			topic = c.metadata().Topics[0]
			require.Equal(t, want-1, loads.Load())
		}
		require.Equal(t, metadataWait, time.Since(began))
		require.Zero(t, topic.ErrorCode)
		require.Len(t, slices.DeleteFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.LeaderEpoch == 4 }), 2)
	})
}

func TestMetadataLearnsOfATruncationThatNoFetchHasMet(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.addBeforeElection()
		c := r.connect()
		require.EqualValues(t, 1, c.leaderEpoch())
		r.truncate(3, 100)
		time.Sleep(epochMaxAge)
		require.EqualValues(t, 3, c.leaderEpoch())
	})
}

func TestAnEmptyBatchKeepsTheClientsEpoch(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.addBeforeElection()
		archivetest.Edit(t, r.archive, r.first(), func(e *manifest.Edit) error {
			_, err := e.Add(t.Context(), manifest.Entry{Range: manifest.Range{First: 200, End: 250}, Kind: manifest.Empty}, manifest.Transactions{})
			return err
		})
		c := r.connect()
		require.EqualValues(t, 1, segment.Batch{Bytes: c.fetchIn(1, 1, 200).RecordBatches}.LeaderEpoch())
		r.add(0, 250, st.Records(250, 260).InEpoch(2))
		time.Sleep(2 * time.Second)
		require.Equal(t, epochEndOf(1, 250), c.endOfEpoch(1, 1), "a client that has passed those offsets has not diverged")
	})
}

func TestDivergedRecordsHaveNoEpochsToCheck(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.addBeforeElection()
		r.truncate(3, 100)
		r.start(Options{}, archive.ReaderOptions{Diverged: 1})
		c := r.connect()
		require.EqualValues(t, noEpoch, c.leaderEpoch())
		require.EqualValues(t, noEpoch, c.listOffset(earliest, 0).LeaderEpoch)
		require.NotEmpty(t, c.fetchIn(0, 0, 100).RecordBatches)
		require.Equal(t, epochEndOf(0, 200), c.endOfEpoch(0, 0))
	})
}

func TestFranzGoDetectsATruncation(t *testing.T) {
	bubble(t, Options{}, func(t *testing.T, r *fixture) {
		r.addBeforeElection()
		client, err := kgo.NewClient(kgo.ConsumeTopics("orders"),
			kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return r.connect().Conn, nil }))
		require.NoError(t, err)
		defer client.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.Equal(t, 200, client.PollFetches(ctx).NumRecords()+client.PollFetches(ctx).NumRecords())

		archivetest.Truncate(t, r.archive, r.first(), 3, 100)
		r.add(0, 100, st.Records(100, 300).InEpoch(3))
		var loss *kgo.ErrDataLoss
		var records []*kgo.Record
		for len(records) == 0 && ctx.Err() == nil {
			fetches := client.PollFetches(ctx)
			errors.As(fetches.Err(), &loss)
			records = fetches.Records()
		}
		require.NotNil(t, loss)
		require.EqualValues(t, 100, records[0].Offset)
	})
}
