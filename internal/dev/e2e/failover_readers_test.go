package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// tailReader is a client that follows a partition through an unclean election.
type tailReader struct {
	*process
	name string
	// reached is how far it has read at the election.
	reached int64
}

var printedOffset = regexp.MustCompile(`(?m)(?:^Offset:|"offset":)(\d+)\b.*\n`)

func offsetsIn(printed string) (offsets []int64) {
	for _, fields := range printedOffset.FindAllStringSubmatch(printed, -1) {
		offset, _ := strconv.ParseInt(fields[1], 10, 64) // it has only digits
		offsets = append(offsets, offset)
	}
	return offsets
}

// requireRead waits for as many offsets as are wanted, and ignores any more.
func (r tailReader) requireRead(want []int64) {
	r.t.Helper()
	waitFor(r.t, fmt.Sprint(r.name, " has read up to ", want[len(want)-1]), func() bool {
		require.True(r.t, r.running(), "%s: %s", r.name, &r.stderr)
		got := offsetsIn(r.stdout.String())
		n := min(len(got), len(want))
		require.True(r.t, slices.Equal(want[:n], got[:n]), "%s read %v\n%s", r.name, got, &r.stderr)
		return n == len(want)
	})
}

// electionReaders see the log cut, or are frozen until it has grown past them again.
// Then no offset is out of range, and only the leader epochs tell.
type electionReaders struct {
	p               *partition
	running, frozen []tailReader
	// groupReached is where a group on the cluster has committed.
	groupReached int64
	brokerless   string
}

// startElectionReaders returns once all have read what there is.
func startElectionReaders(t *testing.T, p *partition, archivedEnd int64) *electionReaders {
	brokerless, relay := startServe(t, p.rig.storeURL, t.TempDir()).bootstrap, p.rig.startRelay().bootstrap
	java := func(bootstrap string) *exec.Cmd {
		return testenv.KafkaToolCommand(t, consoleConsumer, "--bootstrap-server", bootstrap, "--topic", p.topic, "--partition", "0",
			"--offset", "earliest", "--property", "print.offset=true", "--property", "print.value=false")
	}
	kcat := func(bootstrap string) *exec.Cmd {
		return testenv.RecentKcat(t, "-C", "-u", "-E", "-b", bootstrap, "-t", p.topic, "-o", "beginning", "-f", `Offset:%o\n`)
	}
	e := &electionReaders{p: p, groupReached: p.end, brokerless: brokerless}
	reader := func(name string, reached int64, cmd *exec.Cmd) tailReader {
		return tailReader{start(t, cmd), name, reached}
	}
	for _, readers := range []*[]tailReader{&e.running, &e.frozen} {
		*readers = []tailReader{
			reader("consume", archivedEnd, e.consume("--follow")),
			reader("consume with brokers", p.end, e.consume("--follow", "--brokers", e.brokers())),
			reader("librdkafka", archivedEnd, kcat(brokerless)),
			reader("librdkafka through the relay", p.end, kcat(relay)),
		}
	}
	e.running = append(e.running, reader("Java", archivedEnd, java(brokerless)))
	e.frozen = append(e.frozen, reader("Java", archivedEnd, java(brokerless)), reader("Java through the relay", p.end, java(relay)))
	require.Equal(t, countUp(0, p.end), offsetsIn(e.consumeInGroup().ok(t)))
	require.Equal(t, countUp(0, archivedEnd), e.readInJavaGroup(archivedEnd))
	for _, r := range slices.Concat(e.running, e.frozen) {
		r.requireRead(countUp(0, r.reached))
	}
	e.signalFrozen(syscall.SIGSTOP)
	return e
}

func (e *electionReaders) brokers() string { return strings.Join(e.p.rig.kafka.Bootstrap(), ",") }

func (e *electionReaders) consume(flags ...string) *exec.Cmd {
	args := []string{"consume", "--store", e.p.rig.storeURL, "--topic", e.p.topic, "--format", "json", "--encoding", "base64"}
	return command(e.p.t, append(args, flags...)...)
}

func (e *electionReaders) consumeInGroup(flags ...string) result {
	return start(e.p.t, e.consume(append(flags, "--brokers", e.brokers(), "--group", e.p.topic)...)).wait()
}

// readInJavaGroup goes on from the offset that the brokerless server has saved, and commits.
func (e *electionReaders) readInJavaGroup(records int64) []int64 {
	return offsetsIn(start(e.p.t, testenv.KafkaToolCommand(e.p.t, consoleConsumer, "--bootstrap-server", e.brokerless,
		"--topic", e.p.topic, "--group", "audit", "--from-beginning", "--max-messages", fmt.Sprint(records),
		"--property", "print.offset=true", "--property", "print.value=false")).wait().ok(e.p.t))
}

func (e *electionReaders) signalFrozen(signal syscall.Signal) {
	for _, r := range e.frozen {
		require.NoError(r.t, r.cmd.Process.Signal(signal))
	}
}

// requireWentBack requires that each reader went back to where the log diverged, once, and read on to end.
func (e *electionReaders) requireWentBack(diverged, end int64) {
	t := e.p.t
	require.Greater(t, end, e.groupReached, "the log should have grown past every reader")
	e.signalFrozen(syscall.SIGCONT)
	for _, r := range slices.Concat(e.running, e.frozen) {
		r.requireRead(slices.Concat(countUp(0, r.reached), countUp(diverged, end)))
		if strings.HasPrefix(r.name, "consume") {
			require.Equal(t, 1, strings.Count(r.stderr.String(), "the log was truncated"), r.name)
		}
		r.kill()
	}
	require.Equal(t, countUp(diverged, diverged+10), e.readInJavaGroup(10))
	e.consumeInGroup("--reset", "none").failed(t, 1, fmt.Sprintf("offsets [%d, %d)", diverged, e.groupReached))
	require.Equal(t, countUp(diverged, e.p.end), offsetsIn(e.consumeInGroup().ok(t)))
}
