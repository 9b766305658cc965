package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/inspect/coverage"
	"github.com/sediment-kafka/sediment/internal/offload"
)

// pasteFetchAdvice gives a shell the backfill command that some output ends a line with.
func pasteFetchAdvice(t *testing.T, printed string) {
	t.Helper()
	advice := regexp.MustCompile(`(?m) (sediment backfill --from-brokers --.*)$`).FindStringSubmatch(printed)
	require.NotNil(t, advice, printed)
	model, shell := command(t), exec.Command("sh", "-c", advice[1])
	shell.Dir, shell.Env = model.Dir, model.Env
	shell.Env = append(shell.Env, "PATH="+filepath.Dir(model.Path)+":"+os.Getenv("PATH"))
	start(t, shell).wait().ok(t)
}

func TestTheAdviceOnKafkasTieredHistoryWorksWhenPasted(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testenv.TieredKafka(t), testenv.Directory(t))
	r.rules = []string{"local_retention_bytes: 1", "max_upload_interval: 100ms"}
	p := r.newPartition("orders", configs{"remote.storage.enable": "true"})
	p.produce(350)
	local := r.kafka.DropLocalSegments(t, p.topic)[0]
	require.Positive(t, local)

	agent := r.startAgent("--retention-interval", "100ms")
	status := func() string { return sediment(t, "status", "--http", agent.address).ok(t) }
	p.waitArchived(p.end)
	agent.waitMetric("fetchable_offsets", local)
	agent.waitLog(`"command":"sediment backfill --from-brokers --`)
	agent.waitLog(offload.ErrTiered.Error())
	require.Regexp(t, p.topic+` +0 +incomplete `, status())
	require.Contains(t, agent.waitStatus("/status", http.StatusOK), "<code>sediment backfill --from-brokers --")

	incomplete := r.coverage()
	incomplete.is(false, p.inState(coverage.Incomplete))
	require.Contains(t, incomplete.stdout, fmt.Sprintf(`"remote_only":[[0,%d]]`, local))
	require.Equal(t, offload.ErrTiered.Error(), incomplete.lines[p.String()].NotOffloaded)
	pasteFetchAdvice(t, incomplete.stderr)
	r.coverage().is(true, p.inState(coverage.Covered))
	agent.waitMetric("fetchable_offsets", 0)
	require.Regexp(t, p.topic+` +0 +ok `, status())

	// Records leave the disk while the agent is down, so it can only record a gap.
	agent.stop()
	archived := p.end
	p.produce(350)
	local = r.kafka.DropLocalSegments(t, p.topic)[0]
	agent = r.startAgent("--retention-interval", "100ms")
	p.waitArchived(p.end)
	agent.waitMetric("fetchable_offsets", local-archived)
	require.Contains(t, r.coverage().stdout, fmt.Sprintf(`"remote_only":[[%d,%d]]`, archived, local))
	pasteFetchAdvice(t, status())
	agent.waitMetric("fetchable_offsets", 0)
	r.coverage().is(true, p.inState(coverage.Covered))
	p.requireCopy(p.end)
	require.Zero(t, p.logStart(), "nothing was offloaded, which would delete from Kafka's remote tier")
}
