package deleted

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/erasure"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

// leader is a broker in memory, with one partition.
type leader struct {
	log        []byte
	start, end int64
	// epochEnd is where any leader epoch that is asked for ends.
	epochEnd int64
}

func (l leader) answer(key kmsg.Key) kmsg.Response {
	switch key {
	case kmsg.Metadata:
		return &kmsg.MetadataResponse{
			Brokers: []kmsg.MetadataResponseBroker{{Host: "127.0.0.1", Port: 1}},
			Topics:  []kmsg.MetadataResponseTopic{{Topic: &orders.Topic, Partitions: make([]kmsg.MetadataResponseTopicPartition, 1)}},
		}
	case kmsg.ListOffsets:
		return &kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{{
			Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: l.start}},
		}}}
	case kmsg.OffsetForLeaderEpoch:
		return &kmsg.OffsetForLeaderEpochResponse{Topics: []kmsg.OffsetForLeaderEpochResponseTopic{{
			Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: l.epochEnd}},
		}}}
	case kmsg.Fetch:
		return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{
			Partitions: []fetchedPartition{{LogStartOffset: l.start, LastStableOffset: l.end, RecordBatches: l.log}},
		}}}
	default:
		return nil
	}
}

func (l leader) serve(conn net.Conn) {
	defer conn.Close()
	for size := make([]byte, 4); ; {
		if _, err := io.ReadFull(conn, size); err != nil {
			return
		}
		request := make([]byte, binary.BigEndian.Uint32(size))
		if _, err := io.ReadFull(conn, request); err != nil {
			return
		}
		response := l.answer(kmsg.Key(binary.BigEndian.Uint16(request)))
		response.SetVersion(int16(binary.BigEndian.Uint16(request[2:])))
		frame := response.AppendTo(request[4:8]) // which is the correlation id
		_, _ = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	}
}

// find returns those of the keys that are found to be deleted.
func (l leader) find(t *testing.T, a *manifest.Archive, keys ...string) (found []string, _ error) {
	versions := new(kversion.Versions) // with no handshake, and no tagged fields
	for key, version := range map[kmsg.Key]int16{kmsg.Metadata: 7, kmsg.ListOffsets: 4, kmsg.Fetch: 11, kmsg.OffsetForLeaderEpoch: 3} {
		versions.SetMaxKeyVersion(int16(key), version)
	}
	client, err := kgo.NewClient(kgo.MaxVersions(versions), kgo.Dialer(func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go l.serve(theirs)
		return ours, nil
	}))
	require.NoError(t, err)
	defer client.Close()
	f := Finder{Reader: archive.NewReader(a, archive.ReaderOptions{}), Live: client}
	defer f.Reader.Close()
	deleted := map[erasure.Digest]bool{}
	err = f.Find(t.Context(), orders, func(digests []erasure.Digest, _ int64) error {
		for _, d := range digests {
			deleted[d] = true
		}
		return nil
	})
	for _, key := range keys {
		if deleted[f.Salt.Key([]byte(key))] {
			found = append(found, key)
		}
	}
	return found, err
}

func TestAKeyThatTheLiveTopicLacksIsDeletedOnlyIfThatIsTheSameLog(t *testing.T) {
	a := archivetest.Open(t, memstoretest.New(), "c")
	archivetest.Add(t, a, orders, 0, batch(0, 0, "a"), batch(0, 1, "b c"))
	kept, later := batch(0, 0, "a"), batch(0, 3, "y z")

	found, err := leader{log: st.Join(kept, batch(0, 2, "c"), later), end: 5, epochEnd: 3}.find(t, a, "a", "b", "c")
	require.NoError(t, err)
	require.Equal(t, []string{"b"}, found)

	for name, live := range map[string]leader{
		"an unclean election, and then compaction": {log: st.Join(kept, later), end: 5, epochEnd: 1},
		"an epoch that the cluster never reached":  {log: st.Join(kept, later), end: 5, epochEnd: -1},
		"a cluster that was put back":              {log: st.Join(kept, batch(0, 1, "y z")), end: 3, epochEnd: 3},
		"the same keys at other offsets":           {log: st.Join(kept, batch(0, 1, "a a")), end: 3, epochEnd: 3},
		"a shorter log":                            {log: st.Join(kept), end: 1, epochEnd: 3},
	} {
		if found, err := live.find(t, a, "a", "b", "c"); err == nil || len(found) > 0 {
			t.Errorf("%s: the keys %v count as deleted, with the error %v", name, found, err)
		}
	}
}

func TestAValueWhoseTransactionHasLostItsOutcomeSparesItsKey(t *testing.T) {
	a := archivetest.Open(t, memstoretest.New(), "c")
	archivetest.Add(t, a, orders, 0,
		batch(0, 0, "kept -unsure -aborted -again -twice"), batch(7, 5, "aborted"), st.Marker(7, 6, st.Abort),
		batch(7, 7, "unsure again -kept -twice"), batch(0, 11, "-again"))
	archivetest.Add(t, a, orders, 20, batch(0, 20, "other")) // the marker is in the gap, which a backfill may fill
	keys := []string{"kept", "unsure", "aborted", "again", "twice"}
	ends, _ := find(t, a, 0, keys...)
	require.Equal(t, map[string]int64{"aborted": 12, "again": 12, "twice": 12}, ends)

	for start, want := range map[int64][]string{7: keys[1:], 8: keys[2:]} {
		found, err := leader{log: st.Join(batch(0, 20, "other")), start: start, end: 21, epochEnd: 21}.find(t, a, keys...)
		require.NoError(t, err)
		require.Equal(t, want, found, "the live topic decides from offset %d on", start)
	}
}
