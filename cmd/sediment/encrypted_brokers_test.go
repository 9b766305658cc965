package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestEncryptedTopicBesideABroker(t *testing.T) {
	kafka, source := testenv.Kafka(t), newEncrypted(t)
	broker := kafka.Bootstrap()[0]
	restore := "restore --topic orders --map-dir " + t.TempDir() + " --to-brokers " + broker
	source.needsKey(source.run(restore+" --dry-run", source.old), "20", source.current)
	source.needsKey(source.run(restore, source.current), "10", source.old)
	_, err := kafka.Replicas(t.Context(), "orders", 0)
	require.Error(t, err, "the topic was created")
	source.run(restore, source.old, source.current).ok(t)

	e := source
	e.store = t.TempDir()
	e.run("backfill --cluster prod --topic orders --include-uncommitted --compression zstd --encrypt-to " + e.current.Public +
		" --brokers " + broker + " --log-dir " + filepath.Dir(kafka.Broker(1).PartitionDir("orders", 0))).ok(t)
	e.run("coverage --topic orders --brokers "+broker).failed(t, exitFailed, "no-agent  [0, 30)        [0, 30)")

	relayed := "--brokers " + broker + " --mode "
	require.Equal(t, offsetRange(0, 30), e.consumed(relayed+"archive-only", e.current))
	require.Equal(t, offsetRange(0, 30), e.consumed(relayed+"kafka-preferred"))
	e.needsKey(e.run("consume --topic orders "+relayed+"archive-only", e.wrong), "00", e.current)
	require.Equal(t, offsetRange(0, 30), e.consumed(relayed+"archive-preferred"), "the broker still has them")
}
