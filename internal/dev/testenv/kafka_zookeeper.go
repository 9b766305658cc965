package testenv

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// UnderZooKeeper reports whether clusters keep their metadata in ZooKeeper.
// KAFKA_ZOOKEEPER=true asks for that, and needs a KAFKA_VERSION below 4.
func UnderZooKeeper() bool { return os.Getenv("KAFKA_ZOOKEEPER") == "true" }

// zooKeeperProperties configure the node that takes the controller's place.
func (b *Broker) zooKeeperProperties() map[string]string {
	host, port, _ := strings.Cut(b.Address, ":")
	return map[string]string{
		"clientPortAddress":  host,
		"clientPort":         port,
		"dataDir":            filepath.Dir(b.ConfigPath),
		"tickTime":           "1000",
		"forceSync":          "no",
		"admin.enableServer": "false",
	}
}

// underZooKeeper rewrites a broker's properties from those for KRaft.
func underZooKeeper(properties map[string]string, address string) {
	properties["broker.id"] = properties["node.id"]
	properties["zookeeper.connect"] = address
	properties["zookeeper.session.timeout.ms"] = properties["broker.session.timeout.ms"]
	properties["zookeeper.connection.timeout.ms"] = strconv.FormatInt(kafkaTimeout.Milliseconds(), 10)
	properties["controlled.shutdown.retry.backoff.ms"] = "100" // The last broker has none to hand over to.
	if properties["authorizer.class.name"] != "" {
		properties["authorizer.class.name"] = "kafka.security.authorizer.AclAuthorizer"
	}
	for _, key := range []string{"node.id", "process.roles", "controller.quorum.voters", "controller.listener.names"} {
		delete(properties, key)
	}
}

// createOffsetsTopic gives a new cluster what any in use has. Under ZooKeeper,
// one with no topic at all cannot be told from one that is starting.
func (c *Cluster) createOffsetsTopic(ctx context.Context) error {
	return retry(ctx, "wait for the offsets topic", func(ctx context.Context) error {
		return c.Admin.FindGroupCoordinators(ctx, "any").Error()
	})
}

// stillRegistered reports whether a broker gave up its start because ZooKeeper
// had not yet ended the session of its killed predecessor.
func (b *Broker) stillRegistered(outputBefore int) bool {
	output := b.output()
	return strings.Contains(output[min(outputBefore, len(output)):], "NodeExistsException")
}

func (b *Broker) output() string {
	output, _ := os.ReadFile(b.OutputPath) // There is none before the first start.
	return string(output)
}
