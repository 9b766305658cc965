package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestUpgradedSiteCarriesOnWithTheSameRoutesMetricsAndJSON(t *testing.T) {
	if !testenv.KafkaAtLeast(4, 4) {
		t.Skip("KAFKA_VERSION is older than the broker whose files were recorded")
	}
	eachRelease(t, func(t *testing.T, r release) {
		overHTTP, inJSON := resumeRelease(t, r, testenv.Program(t))
		r.requireKept(t, httpFile, overHTTP)
		r.requireKept(t, jsonFile, inJSON)
	})
}

// resumeRelease starts a release's broker again, and has a binary take over its installation.
// It returns what the binary shows to programs meanwhile.
func resumeRelease(t *testing.T, r release, binary string) (overHTTP, inJSON facts) {
	t.Helper()
	s := unpackInstallation(t, r, binary)
	s.kafka = testenv.ResumeKafka(t, s.path(kafkaDir))
	restored := s.endOffsets("clicks-copy")[0].Offset
	s.restoreClicks()
	require.Equal(t, restored, s.endOffsets("clicks-copy")[0].Offset, "the finished restore has produced again")

	agent := s.startAgent()
	grown := []string{"clicks", "ledger", "payments", "profiles", "sensors"}
	for _, topic := range grown {
		s.produce(topic, 1000, 1)
	}
	s.waitArchived(append(grown, "orders")...)
	s.requireRecordsKept(r)

	s.createTopic("lagging", 1, 1<<20)
	s.produce("lagging", 0, 1)
	overHTTP, inJSON = facts{}, facts{}
	s.waitFor("a partition has a margin", func() bool {
		inJSON.addFields(t, "/status.json", agent.waitFor200("/status.json"))
		return inJSON["/status.json: .partitions[].margin_seconds number"]
	})
	s.observeHealthy(agent, overHTTP, inJSON)
	s.observeDamaged(agent, inJSON)
	return overHTTP, inJSON
}

func (s *installation) observeHealthy(agent daemon, overHTTP, inJSON facts) {
	s.t.Helper()
	overHTTP.addServed("run", agent)
	server, admin := s.startServer()
	s.commit(admin, "audit", 8) // requests have no series before the first
	overHTTP.addServed("serve", server)
	server.stop()
	relay := s.start("serve", "--listen", s.freeAddress(), "--brokers", s.brokers())
	overHTTP.addServed("serve --brokers", relay)
	relay.stop()

	inJSON.addFields(s.t, "ls", s.run("ls", "--json"))
	inJSON.addFields(s.t, "ls --entries", s.run("ls", "--entries", "--json"))
	inJSON.addFields(s.t, "verify", s.run("verify", "--json"))
	inJSON.addFields(s.t, "consume", s.run("consume", "--topic", "clicks", "--format", "json"))
	inJSON.addFields(s.t, "status", s.run("status", "--http", agent.http, "--json"))
	s.waitFor("the agent's heartbeat is healthy", func() bool {
		lines, _, status := s.try("agents", "--brokers", s.brokers(), "--json")
		if status == 0 {
			inJSON.addFields(s.t, "agents", lines)
		}
		return status == 0
	})
	// The gap makes the answer no.
	inJSON.addFields(s.t, "coverage", s.runExpecting(1, "coverage", "--brokers", s.brokers(), "--json"))
}

// observeDamaged adds the fields that appear only when something is wrong.
func (s *installation) observeDamaged(agent daemon, inJSON facts) {
	s.t.Helper()
	manifests, err := filepath.Glob(s.path(storeDir + "/*/prod/sensors/*/0/manifest.json"))
	require.NoError(s.t, err)
	require.Len(s.t, manifests, 1)
	require.NoError(s.t, os.WriteFile(manifests[0], []byte("damaged"), 0o600))
	s.produce("sensors", 1001, 1)
	s.waitFor("a partition has a problem", func() bool {
		return strings.Contains(agent.waitFor200("/status.json"), `"problem":`)
	})
	s.waitFor("the agent has a problem", func() bool {
		_, _, healthy := agent.get("/healthz")
		return !healthy
	})
	inJSON.addFields(s.t, "/status.json", agent.waitFor200("/status.json"))
	inJSON.addFields(s.t, "status", s.runExpecting(1, "status", "--http", agent.http, "--json"))
	inJSON.addFields(s.t, "verify", s.runExpecting(1, "verify", "--json"))
	inJSON.addFields(s.t, "doctor", s.runExpecting(1, "doctor", "--brokers", s.brokers(), "--log-dir", "missing", "--json"))
}
