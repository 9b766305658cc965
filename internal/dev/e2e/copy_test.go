package e2e

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
)

// copying is an archive in MinIO, and its copy in Azurite.
type copying struct {
	t        *testing.T
	from, to *rig
	// proxy is before the copy's store.
	proxy *testenv.Proxy
	// loaded gets records for as long as a copy runs.
	loaded []*partition
}

func newCopying(t *testing.T) *copying {
	from := newRig(t, testenv.MinIO(t))
	to := from.withStore(t, testenv.Azurite(t))
	to.stateDir = from.stateDir
	return &copying{t: t, from: from, to: to, proxy: to.proxy()}
}

// start gives the copy the agent's settings.
func (c *copying) start(flags ...string) *process {
	return start(c.t, command(c.t, append([]string{"copy", "--config", c.from.settings(), "--to", c.to.storeURL}, flags...)...))
}

// loadUntil has a limit, so that on a slow machine each copy does not make more work for the next.
func (c *copying) loadUntil(what string, done func() bool) {
	c.t.Helper()
	steps := 0
	waitFor(c.t, what, func() bool {
		if steps++; steps <= 15 {
			for _, p := range c.loaded {
				p.produce(10)
			}
		}
		return done()
	})
}

// run makes a whole copy under load.
func (c *copying) run(flags ...string) (summary string) {
	c.t.Helper()
	copier := c.start(flags...)
	c.loadUntil("the copy ends", func() bool { return !copier.running() })
	summary = copier.wait().ok(c.t)
	c.to.read("verify", "--deep").ok(c.t)
	return summary
}

// killAt kills a copy under load that waits for the answer to a request about p. landed says whether the store has acted on it.
func (c *copying) killAt(p *partition, method, suffix string, landed bool, flags ...string) {
	c.t.Helper()
	waiting := make(chan struct{})
	c.proxy.Inject(testenv.Rule{
		Times: 1,
		Match: func(r testenv.Request) bool {
			return r.Method == method && strings.Contains(r.URL.Path, "/"+p.topic+"/") && strings.HasSuffix(r.URL.Path, suffix)
		},
		Fault: func(e *testenv.Exchange) {
			if landed {
				e.Forward()
			}
			close(waiting)
			testenv.Silence(e)
		},
	})
	copier := c.start(flags...)
	c.loadUntil(fmt.Sprint("the copy sends ", method, " ", suffix, " of ", p), func() bool {
		require.True(c.t, copier.running(), "the copy ended first: %s%s", &copier.stdout, &copier.stderr)
		select {
		case <-waiting:
			return true
		default:
			return false
		}
	})
	require.Equal(c.t, -1, copier.signal(syscall.SIGKILL).status)
	c.to.read("verify", "--deep").ok(c.t)
	require.NotEmpty(c.t, c.unnamed(p), "the copy was killed with no work on %s half done", p)
}

// unnamed returns the copy's objects of p that its manifest does not name.
func (c *copying) unnamed(p *partition) []string {
	p.pin()
	topic := p.record()
	place := c.to.archive().Partition(topic.Partition(p.index))
	named := c.to.namedIn(place)
	return slices.DeleteFunc(keys(c.t, c.to.bucket), func(key string) bool {
		return path.Dir(key)+"/" != place.Key("") || slices.Contains(named, key)
	})
}

// objectsWith returns the keys of the copy's objects that have a text.
func (c *copying) objectsWith(text string) (found []string) {
	for key, data := range contents(c.t, c.to.bucket) {
		if strings.Contains(data, text) {
			found = append(found, key)
		}
	}
	return found
}

// move stops the agent, makes a last copy, and starts the agent on it. Producers go on meanwhile.
func (c *copying) move(old *agent) *agent {
	c.t.Helper()
	old.stop()
	c.run()
	c.to.waitOnlyNamed() // no kill has left anything
	require.Equal(c.t, c.from.ls("--entries", "--topic", c.loaded[0].topic), c.to.ls("--entries", "--topic", c.loaded[0].topic))
	for _, p := range c.loaded {
		p.produce(250)
	}
	c.to.firstRule, c.to.rules = c.from.firstRule, c.from.rules
	moved := c.to.startRetentionAgent()
	moved.waitLog("taking over a copy")
	for _, p := range c.loaded {
		p.in(c.to).waitEnd(p.rolled())
	}
	require.Zero(c.t, moved.metric("gaps_total"))
	moved.requireStatus("/healthz", http.StatusOK)
	return moved
}

func (c *copying) requireRefused() {
	c.t.Helper()
	before := contents(c.t, c.to.bucket)
	for _, flags := range [][]string{nil, {"--follow"}} {
		c.start(flags...).wait().failed(c.t, 1, "was a copy, and an agent", "refusing to overwrite it")
	}
	require.Equal(c.t, before, contents(c.t, c.to.bucket))
}

func TestACopyIsKilledAndResumedAndThenTheAgentMovesToIt(t *testing.T) {
	t.Parallel()
	const secret, arrived, heldBack = "to-be-forgotten", true, false
	c := newCopying(t)
	r := c.from
	steady, expiring := r.newPartition("steady", nil), r.newPartition("expiring", nil)
	small, users := r.newPartition("small", oneRecordASegment), r.newPartition("users", nil)
	c.loaded = []*partition{steady, expiring}
	useRules := func(merge string) {
		r.firstRule = fmt.Sprintf("match: %q, upload: true, retention: 90d, retention_bytes: 300KB, merge: off}\n"+
			"  - {match: %q, upload: true, compression: zstd, merge: %s", expiring.topic, small.topic, merge)
	}
	r.rules = []string{"merge: off"}
	useRules("off")

	days := small.produceDays()
	users.keys = 10
	users.fill = func(record *kgo.Record) {
		if string(record.Key) == "7" {
			copy(record.Value, secret)
		}
	}
	users.produce(400)
	users.keys, users.fill = 0, nil
	for _, p := range []*partition{users, steady, expiring} {
		p.produce(250)
	}
	agent := r.startRetentionAgent()
	for _, p := range []*partition{small, users, steady, expiring} {
		p.waitEnd(p.rolled())
	}

	t.Log("killed among the first uploads")
	c.killAt(users, http.MethodPut, ".log", arrived)
	require.Empty(t, users.in(c.to).entries())
	c.run()

	t.Log("killed before a commit")
	copiedEnd := steady.in(c.to).archived().End
	steady.produce(250)
	steady.waitEnd(steady.rolled())
	c.killAt(steady, http.MethodPut, "manifest.json", heldBack)
	require.Equal(t, copiedEnd, steady.in(c.to).archived().End)
	c.run()

	t.Log("killed between the commit of a merge and the deletion of its parts")
	useRules("on")
	r.reloadWith(agent, r.rules...)
	merged := slices.Concat(days[:3], countUp(days[3], small.rolled()))
	waitEqual(t, "the entries' starts", func() ([]int64, []int64) { return merged, small.entryStarts() })
	c.killAt(small, http.MethodDelete, "", heldBack)
	require.Equal(t, merged, small.in(c.to).entryStarts())

	t.Log("expiry is delayed")
	expiring.produce(400)
	copied := expiring.in(c.to).entries()[0]
	waitFor(t, "the source has expired what the copy has", func() bool { return expiring.extent()[0] >= copied.End })
	r.read("trim", "--topic", users.topic, "--before-offset", "200", "--yes").ok(t)
	require.Regexp(t, users.String()+` .* \[0, 200\)\n`, c.run())
	require.Zero(t, users.in(c.to).archived().Start)
	require.Equal(t, copied.Start, expiring.in(c.to).archived().Start)
	require.Empty(t, c.unnamed(small))

	t.Log("killed between the commit of an erasure and the deletion of what it replaces")
	users.erase("--key", "7").ok(t)
	c.killAt(users, http.MethodDelete, ".log", heldBack)
	require.NotEmpty(t, c.objectsWith(secret))
	c.run()
	require.Empty(t, c.objectsWith(secret))
	remaining := slices.DeleteFunc(countUp(200, users.rolled()), func(offset int64) bool { return offset < 400 && offset%10 == 7 })
	users.in(c.to).requireOffsets(remaining)

	t.Log("killed while expiry is passed on")
	floor := expiring.extent()[0]
	c.killAt(expiring, http.MethodDelete, "", heldBack, "--expiry-delay", "0")
	require.GreaterOrEqual(t, expiring.in(c.to).archived().Start, floor)

	t.Log("the move")
	agent = c.move(agent)
	// It uploads what the old archive lacks, and nothing twice.
	agent.waitMetric("archived_records_total", steady.rolled()-steady.archived().End+expiring.rolled()-expiring.archived().End)
	agent.stop()
	steady.in(c.to).requireCopy(steady.rolled())
	steady.in(c.to).requireAcknowledged(0, steady.rolled())
	expiring.in(c.to).requireAcknowledged(expiring.in(c.to).archived().Start, expiring.rolled())
	small.in(c.to).requireAcknowledged(0, small.rolled())
	users.in(c.to).requireOffsets(remaining)
	require.Empty(t, c.objectsWith(secret), "the broker still has those records")
	c.requireRefused()
}

func TestAnOffloadedAndEncryptedTopicMovesWithNoKey(t *testing.T) {
	t.Parallel()
	c, key := newCopying(t), keystest.New(t)
	p := c.from.newPartition("orders", nil)
	p.fill, c.loaded = writePrivate, []*partition{p}
	c.from.rules = []string{"local_retention: 1ms, merge: off", encodingRule(".log.zst.age", key)}
	p.produce(250)
	agent := c.from.startRetentionAgent()
	p.waitOffloaded(p.rolled())

	follower := startUnreadyAgent(t, command(t, "copy", "--config", c.from.settings(), "--to", c.to.storeURL,
		"--follow", "--interval", "200ms", "--listen", "127.0.0.1:0"))
	follower.waitLog("the copy is current")
	p.produce(250)
	p.in(c.to).waitEnd(p.rolled())
	follower.requireStatus("/healthz", http.StatusOK)
	follower.waitMetric("copy_lag_bytes", 0)
	follower.stop()
	requireOthersLeaveACopy(c, p, key)

	// These records are then neither on the broker nor in the copy.
	p.produce(250)
	p.waitOffloaded(p.rolled())
	require.Less(t, p.in(c.to).archived().End, p.logStart())

	agent = c.move(agent)
	p.waitOffloaded(p.rolled())
	agent.stop()
	require.Empty(t, p.in(c.to).archived().Gaps)
	p.in(c.to).requireAcknowledged(0, p.rolled(), identityFlags(key)...)
	c.to.read("verify", "--deep", "--identity-file", key.File).ok(t)
	c.to.requireNothingRevealed(key)
	c.requireRefused()
}

// requireOthersLeaveACopy runs the commands that need brokers or clients, and that must change nothing.
func requireOthersLeaveACopy(c *copying, p *partition, key keystest.Key) {
	t, broker := c.t, c.from.kafka.Brokers[0]
	before := contents(t, c.to.bucket)
	c.to.rules = c.from.rules
	require.NotEmpty(t, c.to.diagnose().findings)
	require.Contains(t, c.to.plainCoverage().lines, p.String())
	c.to.gc("--dry-run").ok(t)
	c.to.startBackfill("--dry-run").wait().ok(t)
	plan := c.to.read("restore", "--adopt", "--dry-run", "--topic", p.topic, "--rename", p.topic+"="+p.topic+"-new",
		"--to-log-dir", strings.Join(broker.LogDirs, ","), "--to-brokers", broker.Address, "--identity-file", key.File)
	require.Contains(t, plan.stdout, "is a copy", plan.stderr)

	server := startServe(t, c.to.bucket.URL, t.TempDir(), identityFlags(key)...)
	client := newClient(t, server.bootstrap, kgo.ConsumeTopics(p.topic), kgo.ConsumerGroup("readers"))
	pollUntil(t, client, func(records []*kgo.Record) bool { return int64(len(records)) == p.rolled() })
	require.NoError(t, client.CommitUncommittedOffsets(t.Context()))
	client.Close()
	server.stop()
	require.Equal(t, before, contents(t, c.to.bucket))
}
