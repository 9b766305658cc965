package relay

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/coldread"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
)

// await fetches until there are records, or for ten seconds.
func (r *fixture) await(offset int64) (batches []byte) {
	for began := time.Now(); len(batches) == 0 && time.Since(began) < 10*time.Second; {
		p := r.fetch(offset)
		require.Zero(r.t, p.ErrorCode)
		batches = p.RecordBatches
	}
	return batches
}

func (r *fixture) hang() {
	r.store.Before(func(ctx context.Context, _ memstoretest.Op, _ string) error {
		<-ctx.Done()
		return ctx.Err()
	})
}

func TestAStoreThatHangsLeavesToTheBrokerWhatItHas(t *testing.T) {
	bubble(t, ArchivePreferred, func(t *testing.T, r *fixture) {
		r.addRange(0, 90)
		r.hang()
		require.Equal(t, live(60), r.await(60))
		require.ErrorContains(t, r.reported(), "from the broker instead")
		require.Equal(t, live(61), r.fetch(61).RecordBatches)
		require.Empty(t, r.await(0))
	})
	bubble(t, ArchiveOnly, func(t *testing.T, r *fixture) {
		r.hang()
		require.Empty(t, r.await(60))
	})
}

func TestReadsThatHangKeepNoOtherPartitionFromTheBroker(t *testing.T) {
	bubble(t, ArchivePreferred, func(t *testing.T, r *fixture) {
		r.hang()
		r.broker.partitions = coldread.MaxReads + 1
		req := r.fetchOf(append(make([]int64, coldread.MaxReads), 60)...)
		r.fetchAll(req)
		time.Sleep(10 * time.Second)
		require.Equal(t, live(60), r.fetchAll(req)[coldread.MaxReads].RecordBatches)
	})
}

func TestTheReadRateSendsNobodyToTheBroker(t *testing.T) {
	bubble(t, ArchivePreferred, func(t *testing.T, r *fixture) {
		batch := st.Records(60, 70).Bytes()
		r.add(0, 60, st.Raw(batch))
		r.source.ReaderOptions.ReadRate = int64(len(batch) / 7)
		require.Equal(t, batch, r.await(60))
	})
}

func TestASlowClientOfAWideTopicSendsNobodyToTheBroker(t *testing.T) {
	bubble(t, ArchivePreferred, func(t *testing.T, r *fixture) {
		const partitions, first, end = 10, 60, 64
		r.broker.partitions, r.source.ReaderOptions.CacheBytes = partitions, 256<<10
		var log st.Batches
		for offset := int64(first); offset < end; offset++ {
			log = append(log, st.Batch{First: offset, Value: make([]byte, 40_000)})
		}
		for index := range int32(partitions) {
			r.add(index, first, log)
		}
		req := r.fetchOf(slices.Repeat([]int64{first}, partitions)...)
		req.MaxBytes = 1
		for delivered := 0; delivered < 2*partitions; time.Sleep(2 * time.Second) {
			for index, p := range r.fetchAll(req) {
				if asked := &req.Topics[0].Partitions[index]; len(p.RecordBatches) > 0 {
					require.True(t, bytes.Equal(log[asked.FetchOffset-first].Bytes(), p.RecordBatches), "it is not from the archive")
					asked.FetchOffset++
					delivered++
				}
			}
		}
		require.NoError(t, r.reported())
	})
}

func TestAClientThatLeavesTheArchiveMakesRoomAtOnce(t *testing.T) {
	for what, leave := range map[string]func(*fixture){
		"it hangs up":               func(r *fixture) { _ = r.client.Close(); <-r.ended },
		"it reads on at the broker": func(r *fixture) { require.Equal(r.t, live(62), r.await(62)) },
	} {
		t.Run(what, func(t *testing.T) {
			bubble(t, ArchivePreferred, func(t *testing.T, r *fixture) {
				r.source.ReaderOptions.CacheBytes = 100_000
				r.add(0, 60, st.Batch{First: 60, Value: make([]byte, 50_000)}, st.Batch{First: 61, Value: make([]byte, 50_000)})
				require.NotEmpty(t, r.await(60))
				leave(r)
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				id := layout.Partition{Topic: r.broker.topic, TopicID: r.broker.topicID}
				other := (*r.relay.source.opened.Load())[r.broker.clusterID].NewSession()
				defer other.Close()
				_, err := other.Fetch(ctx, id, 61, 0, false)
				require.NoError(t, err)
			})
		})
	}
}
