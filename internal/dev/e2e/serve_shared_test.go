package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestServeSharesTheAgentsFile(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	r.archiveAndStop(p)
	archived := p.archived().End

	held, spare := twoPorts(t)
	agentHTTP, file := held.Addr().String(), r.settings()
	require.NoError(t, held.Close())
	add := func(lines string) {
		require.NoError(t, os.WriteFile(file, append(readFile(t, file), lines...), 0o600))
	}
	add(fmt.Sprintf("broker_config: %s\nstate_dir: %s\nhttp: %s\nlisten: 127.0.0.1:0\nretention: forever\ngroups_interval: off\n",
		r.kafka.Brokers[0].ConfigPath, r.stateDir, agentHTTP))
	serve := func() *server {
		a := startAgent(t, command(t, "serve", "--config", file))
		a.waitLog("serving the archive")
		return &server{a, kafkaAddress.FindStringSubmatch(a.stderr.String())[1]}
	}

	// This is the one test of the default port. If a developer's own serve has that, the file names another.
	serveHTTP, ignored := config.ServeHTTP, `"broker_config","groups_interval","retention","topics.upload"`
	if probe, err := net.Listen("tcp", serveHTTP); err == nil {
		require.NoError(t, probe.Close())
	} else {
		t.Log("not testing the default port:", err)
		serveHTTP, ignored = spare.Addr().String(), `"broker_config","groups_interval","http","retention","topics.upload"`
		add("serve_http: " + serveHTTP + "\n")
	}
	require.NoError(t, spare.Close())

	agent := startAgent(t, command(t, "run", "--config", file))
	s := serve()
	require.Equal(t, []string{agentHTTP, serveHTTP}, []string{agent.address, s.address})
	require.True(t, s.logged("starting as the brokerless server") && s.logged("broker_config alone makes no relay"))
	require.Contains(t, s.stderr.String(), `"settings":[`+ignored+`]`)
	p.produce(250)
	p.waitArchived(p.rolled())
	require.Greater(t, p.rolled(), archived)
	member := newClient(t, s.bootstrap, kgo.ConsumeTopics(p.topic), kgo.ConsumerGroup("audit"))
	requireReads(t, member, 0, p.rolled())
	require.NoError(t, member.CommitUncommittedOffsets(t.Context()))
	member.Close()
	require.FileExists(t, filepath.Join(r.stateDir, "groups.db"))
	require.FileExists(t, filepath.Join(r.stateDir, "checkpoint.db"))
	s.stop()

	add("mode: kafka-preferred\n")
	s = serve()
	require.True(t, s.logged("starting as a relay in mode kafka-preferred, because broker_config names the brokers"))
	require.Greater(t, p.end, p.archived().End, "some records are only on the broker")
	requireReads(t, p.follow(s, 0), 0, p.end)
	s.waitStatus("/healthz", http.StatusOK)
	agent.waitStatus("/healthz", http.StatusOK)

	// Nothing tells serve that a variable is the agent's too.
	second := command(t, "serve", "--config", file)
	second.Env = append(second.Env, "SEDIMENT_HTTP="+agentHTTP)
	if serveHTTP == config.ServeHTTP {
		start(t, second).wait().failed(t, 1, agentHTTP, "serve_http")
	}
	agent.stop()
}
