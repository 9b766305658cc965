package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// load keeps producing to partitions until stop is called.
func (r *rig) load(partitions ...*partition) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var producer sync.WaitGroup
	producer.Go(func() {
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			var records []*kgo.Record
			for _, p := range partitions {
				for range 5 {
					records = append(records, &kgo.Record{Topic: p.topic, Partition: p.index, Value: make([]byte, valueSize)})
				}
			}
			// A test that needs these records waits for them, and so notices a failure.
			r.kafka.Client.ProduceSync(context.WithoutCancel(ctx), records...)
		}
	})
	stop = func() { cancel(); producer.Wait() }
	r.t.Cleanup(stop)
	return stop
}

const reloadedLine = "reloaded the rules"

// reloadsAfter waits for the reload that an action causes.
func (a *agent) reloadsAfter(action func()) {
	a.t.Helper()
	before := strings.Count(a.stderr.String(), reloadedLine)
	action()
	a.waitFor("it reloads", func() bool { return strings.Count(a.stderr.String(), reloadedLine) > before })
}

func (a *agent) sendSIGHUP() { require.NoError(a.t, a.cmd.Process.Signal(syscall.SIGHUP)) }

func TestTopicSwitchedOnOffAndOn(t *testing.T) {
	onS3AndAzure(t, func(t *testing.T, r *rig) {
		small := configs{"segment.bytes": "30000"}
		steady, paused, overtaken := r.newPartition("steady", small), r.newPartition("switched.paused", small), r.newPartition("switched.overtaken", small)
		path := filepath.Join(t.TempDir(), "sediment.yaml")
		set := func(upload bool) {
			overwrite(t, path, fmt.Sprintf("store: %q\ntopics:\n  - {match: %q, upload: %t}\n  - {match: %q}\n  - {match: \"*\", upload: false}\n",
				r.storeURL, r.prefix+"switched.*", upload, steady.topic))
		}

		set(false)
		stop := r.load(steady, paused, overtaken)
		agent := r.startRetentionAgent("--config", path)
		steady.waitEnd(60)
		require.Len(t, r.ls(), 1, "a topic that is off is not in the archive")

		set(true)
		paused.waitEnd(100)
		overtaken.waitEnd(100)

		agent.reloadsAfter(func() { set(false); agent.sendSIGHUP() })
		agent.waitMetric("partitions_led", 1)
		// An upload in flight may finish, and reaches no further than this.
		paused.link()
		overtaken.link()
		pausedBy, overtakenBy := paused.rolled(), overtaken.rolled()
		steady.waitEnd(pausedBy + 100)
		require.LessOrEqual(t, paused.extent()[1], pausedBy)
		resumeAt := overtaken.loseSegmentsPast(overtakenBy)

		agent.reloadsAfter(agent.sendSIGHUP) // the file is as it was, so only the signal explains this one
		set(true)
		agent.sendSIGHUP()
		overtaken.waitEnd(resumeAt + 1)
		stop()

		for _, p := range []*partition{steady, paused} {
			p.link()
			p.waitRange(0, p.rolled())
		}
		overtaken.link()
		overtaken.waitEnd(overtaken.rolled())
		archived := overtaken.archived()
		require.Len(t, archived.Gaps, 1)
		lostFrom := archived.Gaps[0][0]
		require.True(t, 100 <= lostFrom && lostFrom <= overtakenBy, "the gap starts at %d", lostFrom)
		require.Equal(t, resumeAt, archived.Gaps[0][1])
		require.Equal(t, overtaken.rolled()-(resumeAt-lostFrom), archived.Records)
		require.EqualValues(t, 1, agent.metric("gaps_total"))
		r.waitOnlyNamed()
	})
}

// loseSegmentsPast has Kafka unlink all up to some segment that starts after offset, and returns its start.
func (p *partition) loseSegmentsPast(offset int64) int64 {
	waitFor(p.t, fmt.Sprint(p, " has moved on"), func() bool { p.link(); return p.rolled() > offset })
	start := p.rolled()
	p.deleteRecords(start)
	waitFor(p.t, fmt.Sprint("the broker has unlinked the start of ", p), func() bool {
		return filepath.Base(glob(p.t, p.dir(), "*.log*")[0]) == fmt.Sprintf("%020d.log", start)
	})
	return start
}
