package e2e

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// steadyLoad produces numbered records whatever the archive does. Its result ends
// that, and returns how many records each partition has.
func steadyLoad(r *rig, partitions []*partition) (stop func() int64) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var producing sync.WaitGroup
	var end int64
	producing.Go(func() {
		const batch = 20
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			var records []*kgo.Record
			for _, p := range partitions {
				for offset := end; offset < end+batch; offset++ {
					records = append(records, &kgo.Record{Topic: p.topic, Partition: p.index, Value: fmt.Appendf(nil, "order-%d-%020d", p.index, offset)})
				}
			}
			if !assert.NoError(r.t, r.kafka.Client.ProduceSync(context.WithoutCancel(ctx), records...).FirstErr()) {
				return
			}
			end += batch
		}
	})
	stop = func() int64 { cancel(); producing.Wait(); return end }
	r.t.Cleanup(func() { stop() })
	return stop
}

func testOutagesCostDiskAndNoRecord(t *testing.T, r *rig) {
	const localRetention, outage = 2 * time.Second, 20 * time.Second
	proxy := r.proxy()
	partitions := r.newTopic("offloaded", 3, configs{"segment.bytes": "4000"})
	var agents []*agent
	startAgents := func() {
		agents = nil
		for _, b := range r.kafka.Brokers {
			agents = append(agents, r.startAgentOn(b.ID,
				"--local-retention", localRetention.String(), "--retention-interval", "500ms", "--max-held-bytes", "0"))
		}
	}
	waitMoved := func(what string, offset func(*partition) int64) {
		for _, p := range partitions {
			past := offset(p)
			waitFor(t, fmt.Sprint(what, ": every replica has deleted ", p, " up to ", past), func() bool {
				return !slices.ContainsFunc(r.kafka.Brokers, func(b *testenv.Broker) bool { return slices.Min(append(p.basesOn(b.ID), past+1)) <= past })
			})
		}
	}
	activeBase := func(p *partition) int64 { return slices.Max(p.basesOn(1)) }
	sitOut := func() {
		for range outage / time.Second {
			time.Sleep(time.Second)
			for _, p := range partitions {
				require.LessOrEqual(t, p.logStart(), p.extent()[1], "the log start of %s is past the archive's end", p)
			}
		}
		for _, p := range partitions {
			require.Greater(t, activeBase(p), p.extent()[1]+500, "the outage should have left %s behind", p)
		}
	}

	startAgents()
	stop := steadyLoad(r, partitions)
	waitMoved("at first", func(*partition) int64 { return 0 })

	for _, a := range agents {
		a.kill()
	}
	sitOut()
	startAgents()
	waitMoved("once the agents are back", activeBase)

	proxy.Inject(testenv.Rule{Fault: testenv.Outage})
	sitOut()
	proxy.Heal()
	waitMoved("once the store is back", activeBase)

	end := stop()
	var want, got []string
	for _, p := range partitions {
		require.Empty(t, p.archived().Gaps)
		for offset := range end {
			want = append(want, orderLine(p.index, offset))
		}
	}
	printed := testenv.KafkaTool(t, "org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", r.startRelay().bootstrap,
		"--topic", partitions[0].topic, "--from-beginning", "--max-messages", fmt.Sprint(len(want)),
		"--property", "print.partition=true", "--property", "print.offset=true")
	for _, fields := range regexp.MustCompile(`(?m)^Partition:(\d+)\tOffset:(\d+)\t(.*)$`).FindAllStringSubmatch(printed, -1) {
		got = append(got, strings.Join(fields[1:], " "))
	}
	slices.SortStableFunc(got, func(a, b string) int { return int(a[0]) - int(b[0]) }) // by partition alone
	require.True(t, slices.Equal(want, got), "the console consumer read %d records of %d, or others", len(got), len(want))
	r.read("verify", "--deep").ok(t)
}
