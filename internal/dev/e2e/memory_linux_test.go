package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/internal/wire"
)

const (
	smallCache = "--read-cache=16MiB"
	// memoryCap is that cache, and the 128 MiB that the manual allows beside it.
	memoryCap = (16 + 128) << 20
)

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// capMemory kills a process whose resident size passes memoryCap, and fails the test.
// An rlimit would count the address space that Go only reserves, and the peak that
// wait reports can be the parent's.
func capMemory(p *process) {
	if raceDetector() {
		p.t.Log("memory is not capped, since the race detector multiplies it")
		return
	}
	var watching sync.WaitGroup
	var peak int
	ctx := p.t.Context()
	watching.Go(func() {
		for last := false; !last && p.running() && peak <= memoryCap; time.Sleep(5 * time.Millisecond) {
			last = ctx.Err() != nil
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)) // it may have ended
			if match := peakResident.FindSubmatch(status); match != nil {
				kib, _ := strconv.Atoi(string(match[1]))
				peak = kib << 10
			}
		}
		if peak > memoryCap {
			p.kill()
		}
	})
	p.t.Cleanup(func() {
		watching.Wait()
		p.t.Logf("%s peaked at %d MiB", p.cmd.Args[1], peak>>20)
		assert.LessOrEqual(p.t, peak, memoryCap, "the resident size of %s", p.cmd)
	})
}

func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func runCapped(t *testing.T, args ...string) result {
	t.Helper()
	p := start(t, command(t, args...))
	capMemory(p)
	return p.wait()
}

// archiveOfPieces has a partition of topic t for each piece, which ends at the same offset.
func archiveOfPieces(t *testing.T, end int64, pieces ...st.Piece) (store string) {
	dir, store := st.NewDir(t, st.ClusterID, 1), t.TempDir()
	for index, piece := range pieces {
		p := dir.Partition("t", int32(index), st.TopicID)
		p.Append(0, piece)
		p.SetHighWatermark(end)
	}
	sediment(t, "backfill", "--log-dir", dir.Path, "--store", store).ok(t)
	return store
}

// askAtOnce sends a request on many connections, and returns the responses of those that were not closed.
func askAtOnce(t *testing.T, s *server, connections int, req kmsg.Request) (responses []kmsg.Response) {
	frame := kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)
	var asking sync.WaitGroup
	var mu sync.Mutex
	for range connections {
		socket, err := new(net.Dialer).DialContext(context.Background(), "tcp", s.bootstrap)
		require.NoError(t, err)
		asking.Go(func() {
			defer socket.Close()
			defer time.AfterFunc(waitTimeout, func() { _ = socket.Close() }).Stop()
			_, _ = socket.Write(frame) // the read fails too
			size, err := wire.ReadSize(socket)
			body := make([]byte, size)
			if _, readErr := io.ReadFull(socket, body); err != nil || readErr != nil {
				return
			}
			resp, err := wire.ParseResponse(wire.Header{Key: kmsg.Key(req.Key()), Version: req.GetVersion(), Correlation: 1}, body)
			assert.NoError(t, err)
			mu.Lock()
			defer mu.Unlock()
			responses = append(responses, resp)
		})
	}
	asking.Wait()
	return responses
}

func TestBatchesThatExpandAreReadInBoundedMemory(t *testing.T) {
	const records, valueBytes, partitions, lookups = 320, 512 << 10, 4, 24
	pieces := slices.Repeat([]st.Piece{st.Raw(st.Expanding(st.ZstdWindow(8<<20), 0, records, valueBytes).Bytes())}, partitions)
	store, lastTime := archiveOfPieces(t, records, pieces...), st.BaseTime+1000*(records-1)
	from := []string{"--store", store, "--topic", "t"}

	s := startServe(t, store, t.TempDir(), smallCache)
	capMemory(s.process)
	lookup := &kmsg.ListOffsetsRequest{Version: 1, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: "t"}}}
	lookup.Topics[0].Partitions = []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: lastTime}}
	responses := askAtOnce(t, s, lookups, lookup)
	require.Len(t, responses, lookups)
	for _, resp := range responses {
		require.EqualValues(t, records-1, resp.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset)
	}

	last := runCapped(t, slices.Concat([]string{"consume", smallCache, "--from-time", fmt.Sprint(lastTime)}, from)...).ok(t)
	require.True(t, last == strings.Repeat(strings.Repeat("x", valueBytes)+"\n", partitions), "it printed %d bytes", len(last))

	runCapped(t, slices.Concat([]string{"trim", "--before-time", fmt.Sprint(st.BaseTime + 1000), "--search-all", "--yes"}, from)...).ok(t)
	target := st.NewDir(t, "other-cluster-id-0000A", 1)
	for index := range int32(partitions) {
		target.Partition("t", index, st.OtherTopicID).Append(0)
	}
	runCapped(t, slices.Concat([]string{"restore", smallCache, "--to-log-dir", target.Path}, from)...).ok(t)
	require.Len(t, glob(t, target.Path, "t-*/00000000000000000001.log"), partitions)
}

func TestConsumeDecodesOnlyWhatItPrints(t *testing.T) {
	const batches, valueBytes = 3000, 1 << 20
	one := st.Expanding(st.Zstd, 0, 1, valueBytes).Bytes()
	var log []byte
	for offset := range int64(batches) {
		log = append(kbin.AppendInt64(log, offset), one[8:]...) // the checksum does not cover the offset
	}
	huge := st.Expanding(st.Zstd, batches-1, 1, 150<<20)
	from := []string{"consume", smallCache, "--store", archiveOfPieces(t, batches, st.Raw(log), huge), "--topic", "t"}
	require.Len(t, runCapped(t, append(from, "--partition", "0", "--count", "1")...).ok(t), valueBytes+1)

	refused := runCapped(t, append(from, "--partition", "1")...)
	refused.failed(t, 1, "t-1", "the record at offset 2999", "150 MiB", "the limit is 64 MiB", "--max-record-bytes")
	require.NotContains(t, refused.stderr, "damage")
}

func TestRequestsThatExpandAreServedInBoundedMemory(t *testing.T) {
	const connections, honest = 16, 20_000
	names := make([]string, wire.MaxItems)
	for i := range names {
		names[i] = strconv.FormatInt(int64(i), 36)
	}
	fetch := &kmsg.FetchRequest{Version: 12, ReplicaID: -1, MaxBytes: 1 << 20, Topics: []kmsg.FetchRequestTopic{{Topic: "t"}}}
	fetch.MinBytes, fetch.MaxWaitMillis = 1<<20, 500
	fetch.ReplicaState.Default()
	for index := range int32(honest) {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition = index
		fetch.Topics[0].Partitions = append(fetch.Topics[0].Partitions, p)
	}
	refused := []kmsg.Request{
		&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: make([]string, 2<<20-100)},
		&kmsg.ListOffsetsRequest{Version: 7, Topics: make([]kmsg.ListOffsetsRequestTopic, 2<<20/3-100)},
	}
	check := func(t *testing.T, s *server, refused, answered []kmsg.Request) {
		capMemory(s.process)
		for _, req := range refused {
			require.Empty(t, askAtOnce(t, s, connections, req), "%T", req)
		}
		s.waitLog("and the most is 100000")
		for _, req := range answered {
			require.Len(t, askAtOnce(t, s, connections, req), connections, "%T", req)
		}
	}

	t.Run("without brokers", func(t *testing.T) {
		store := archiveOfPieces(t, 1, st.Records(0, 1))
		check(t, startServe(t, store, t.TempDir(), smallCache),
			append(refused, &kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, 2<<20-100)}),
			[]kmsg.Request{
				fetch, &kmsg.DescribeGroupsRequest{Version: 5, Groups: names},
				&kmsg.FindCoordinatorRequest{Version: 4, CoordinatorKeys: names},
			})
	})
	t.Run("through the relay", func(t *testing.T) {
		r := newRig(t, testenv.Directory(t))
		check(t, r.startRelay(smallCache), refused, []kmsg.Request{fetch})
	})
}
