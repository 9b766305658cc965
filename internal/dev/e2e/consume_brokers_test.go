package e2e

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// startConsume reads both tiers. The flags say where the brokers are, or else the rig does.
func (p *partition) startConsume(flags ...string) *process {
	if !slices.Contains(flags, "--brokers") {
		flags = append(flags, "--brokers", strings.Join(p.rig.kafka.Bootstrap(), ","))
	}
	args := []string{"consume", "--store", p.rig.bucket.URL, "--topic", p.topic, "--format", "json", "--encoding", "base64"}
	return start(p.t, command(p.t, append(args, flags...)...))
}

func (p *partition) consumeOffsets(flags ...string) []int64 {
	p.t.Helper()
	return printedOffsets(p.t, p.startConsume(flags...).wait().ok(p.t))[p.index]
}

func printedOffsets(t *testing.T, printed string) map[int32][]int64 {
	offsets := map[int32][]int64{}
	for text := range strings.Lines(printed) {
		record := decode[struct {
			Partition int32
			Offset    int64
		}](t, []byte(text))
		offsets[record.Partition] = append(offsets[record.Partition], record.Offset)
	}
	return offsets
}

func (p *process) linesPrinted() int { return strings.Count(p.stdout.String(), "\n") }

func TestConsumeWithBrokers(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.spreadOverTiers()

	for mode, want := range offsetsByMode() {
		require.Equal(t, want, p.consumeOffsets("--mode", string(mode)), mode)
	}
	require.Equal(t, countUp(95, 105), p.consumeOffsets("--offset", "95", "--count", "10"))
	require.Equal(t, countUp(0, 300), p.consumeOffsets("--from-time", "1h"))
	p.startConsume("--offset", "301").wait().failed(t, 1, "offset 301 is out of range", "[0, 300)")
	require.Equal(t, countUp(0, 300), p.consumeOffsets("--offset", "301", "--reset", "earliest"))
	r.partition("missing", 0).startConsume("--group", "g").wait().failed(t, 1, `the brokers have no topic "missing"`)

	group := []string{"--group", r.prefix + "audit"}
	p.startConsume(append(group, "--reset", "none")...).wait().failed(t, 1, "has no offset for "+p.String())
	require.Equal(t, countUp(0, 7), p.consumeOffsets(append(group, "--count", "7")...))
	require.Equal(t, countUp(7, 300), p.consumeOffsets(append(group, "--reset", "none")...))
	require.Empty(t, p.consumeOffsets(group...))

	late := []string{"--group", r.prefix + "late", "--reset", "latest"}
	require.Empty(t, p.consumeOffsets(late...))
	p.produce(5)
	require.Equal(t, countUp(300, 305), p.consumeOffsets(late...))
}

func TestConsumeWithBrokersWhileTheStoreIsDown(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	p := r.newPartition("orders", nil)
	p.spreadOverTiers()
	proxy := r.proxy()
	proxy.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusForbidden, "")})
	store := []string{"--store", proxy.Bucket.URL}

	require.Equal(t, countUp(150, 300), p.consumeOffsets(append(store, "--offset", "150")...))
	refused := p.startConsume(store...).wait()
	refused.failed(t, 1, "open the archive")
	require.Empty(t, refused.stdout, "starting at the broker's earliest would skip history")

	follower := p.startConsume(append(store, "--follow", "--count", "300")...)
	waitFor(t, "the follower has met the outage", func() bool { return strings.Contains(follower.stderr.String(), "trying again") })
	proxy.Heal()
	require.Equal(t, countUp(0, 300), printedOffsets(t, follower.wait().ok(t))[0])
}

func TestConsumeSharesAGroupAndFollowsLeaders(t *testing.T) {
	t.Parallel()
	kafka := testenv.NewKafka(t, testenv.KafkaOptions{Brokers: 2})
	r := newRigOn(t, kafka, testenv.Directory(t))
	partitions := r.newTopic("orders", 2, nil)
	produce := func() {
		for _, p := range partitions {
			p.produce(50)
		}
	}
	produce()
	r.startBackfill().wait().ok(t)
	flags := []string{"--group", "audit", "--follow"}
	first := partitions[0].startConsume(flags...)
	waitFor(t, "one member has read both partitions", func() bool { return first.linesPrinted() >= 100 })

	second := partitions[0].startConsume(flags...)
	waitFor(t, "each member has a partition", func() bool { return slices.Equal(shares(t, kafka.Admin, "audit"), []int{1, 1}) })
	produce()
	waitFor(t, "the second member reads", func() bool { return second.linesPrinted() >= 50 })

	kafka.Brokers[0].Stop()
	waitFor(t, "the other broker leads", func() bool {
		topics, err := kadm.NewClient(kafka.NewClient(t)).ListTopics(t.Context(), partitions[0].topic)
		led := topics[partitions[0].topic].Partitions
		return err == nil && led[0].Leader == 2 && led[1].Leader == 2
	})
	produce()
	waitFor(t, "all is read", func() bool {
		read := printedOffsets(t, wholeLines(first)+wholeLines(second))
		return slices.Contains(read[0], 149) && slices.Contains(read[1], 149)
	})
	read := printedOffsets(t, first.signal(syscall.SIGTERM).ok(t)+second.signal(syscall.SIGTERM).ok(t))
	for _, offsets := range read {
		slices.Sort(offsets)
		require.Equal(t, countUp(0, 100), offsets[:100], "an orderly rebalance repeats nothing")
		require.Equal(t, countUp(0, 150), slices.Compact(offsets))
	}
}

func wholeLines(p *process) string {
	printed := p.stdout.String()
	return printed[:strings.LastIndex(printed, "\n")+1]
}
