package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/manifest"
)

// produceDays writes a few small segments on each of three past days, and on this one.
// It returns where each day starts. No run of entries that can be merged spans two of them.
func (p *partition) produceDays() (starts []int64) {
	const day = 24 * time.Hour
	for _, p.age = range []time.Duration{6 * day, 4 * day, 2 * day, 0} {
		starts = append(starts, p.end)
		for range 4 {
			p.produce(1)
		}
	}
	return starts
}

// oneRecordASegment makes each record that a test produces by itself an entry.
var oneRecordASegment = configs{"segment.bytes": "1500"}

func (p *partition) entryStarts() (starts []int64) {
	for _, entry := range p.entries() {
		starts = append(starts, entry.Start)
	}
	return starts
}

func TestTheLeadersAgentMergesSmallEntries(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	apart, merged := r.newPartition("apart", oneRecordASegment), r.newPartition("merged", oneRecordASegment)
	r.firstRule = fmt.Sprintf("match: %q, upload: true, merge: off", apart.topic)
	apart.produceDays()
	days := merged.produceDays()
	end := merged.rolled()
	// The agent of this archive starts first and stops last, and its archive stays in format 1.
	old := r.withStore(t, testenv.Directory(t))
	oldAgent := old.startRetentionAgent()
	merged.in(old).waitEnd(end)

	agent := r.startRetentionAgent()
	apart.waitEnd(end)
	merged.waitEnd(end)
	r.upgrade()
	agent.stop()
	agent = r.startRetentionAgent()
	want := slices.Concat(days[:3], countUp(days[3], end))
	waitEqual(t, "the entries' starts", func() ([]int64, []int64) { return want, merged.entryStarts() })
	merged.requireCopy(end)
	r.waitOnlyNamed()

	// The log start moves to the middle of a merged entry, and then past all of them.
	inside := days[1] + 2
	r.reloadWith(agent, fmt.Sprint("local_retention_bytes: ", len(merged.written(merged.end))-len(merged.written(inside))))
	merged.waitOffloaded(inside)
	r.reloadWith(agent, "local_retention: 1ms")
	merged.produce(1)
	merged.waitOffloaded(merged.rolled())
	merged.requireAcknowledged(0, merged.end, "--brokers", r.kafka.Bootstrap()[0])
	agent.stop()

	require.Equal(t, countUp(0, end), apart.entryStarts())
	merged.in(old).waitEnd(merged.rolled())
	oldAgent.stop()
	require.Equal(t, countUp(0, merged.rolled()), merged.in(old).entryStarts())
	require.Equal(t, manifest.Format1, old.archive().Format())
}

func TestARepackLeavesNothingThatNeedsTheOldKey(t *testing.T) {
	t.Parallel()
	testenv.Installed(t, "age")
	testenv.Installed(t, "zstd")
	retired, current := keystest.New(t), keystest.New(t)
	r := newRig(t, testenv.MinIO(t))
	p := r.newPartition("orders", oneRecordASegment)
	p.fill = writePrivate
	for _, suffix := range []string{".log.zst", ".log.age"} {
		r.rules = []string{encodingRule(suffix, retired)}
		p.produceDays()
		p.waitCheckpointed()
		r.startBackfill().wait().ok(t)
	}
	require.Equal(t, []string{".log.age", ".log.zst"}, p.suffixes())
	before := contents(t, r.bucket)
	repack := []string{"repack", "--compression", "zstd", "--encrypt-to", current.Public, "--identity-file", retired.File}
	r.read(repack...).ok(t)
	require.Equal(t, before, contents(t, r.bucket), "without --yes")

	r.read(append(repack, "--yes")...).ok(t)
	require.Equal(t, []string{".log.zst.age"}, p.suffixes())
	require.Less(t, int64(len(p.entries())), p.end/2)
	r.waitOnlyNamed()
	r.requireNothingRevealed(retired, current)
	p.requireAcknowledged(0, p.end, identityFlags(current)...)
	r.read("consume", "--topic", p.topic, "--identity-file", retired.File).failed(t, 1, current.Public)
	var log []byte
	for _, entry := range p.entries() {
		log = append(log, pipe(t, r.object(entry.Key), `age -d -i "$0" | zstd -d`, current)...)
	}
	require.True(t, bytes.Equal(p.written(p.end), log), "the stock tools do not give the broker's log")
}
