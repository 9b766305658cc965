package testenv

import (
	_ "embed" // for the launcher
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

//go:embed tools/CountedBroker.java
var countedBroker []byte

func (b *Broker) countersPath() string { return filepath.Join(filepath.Dir(b.ConfigPath), "counters") }

// mainArgs returns what java is to run.
func (b *Broker) mainArgs() ([]string, error) {
	if b.controllerOnly && UnderZooKeeper() {
		return []string{"org.apache.zookeeper.server.ZooKeeperServerMain", b.ConfigPath}, nil
	}
	if !b.counted {
		return []string{"kafka.Kafka", b.ConfigPath}, nil
	}
	source := filepath.Join(filepath.Dir(b.ConfigPath), "CountedBroker.java")
	return []string{source, b.ConfigPath, b.countersPath()}, os.WriteFile(source, countedBroker, 0o600)
}

// BytesOut returns the broker's own count of the record bytes that it has sent
// to consumers of a topic, as read after the call began. It needs
// [KafkaOptions.Counters].
func (b *Broker) BytesOut(tb testing.TB, topic string) int64 {
	tb.Helper()
	began := time.Now().UnixMilli()
	var lines []string
	require.Eventually(tb, func() bool {
		data, _ := os.ReadFile(b.countersPath())
		lines = strings.Split(string(data), "\n")
		read, _ := strconv.ParseInt(lines[0], 10, 64)
		return read > began
	}, kafkaTimeout, 50*time.Millisecond, "the broker reports no counters")
	for _, line := range lines[1:] {
		if text, ok := strings.CutPrefix(line, topic+" "); ok {
			count, err := strconv.ParseInt(text, 10, 64)
			require.NoError(tb, err)
			return count
		}
	}
	return 0 // Kafka makes the counter when it first counts something.
}
