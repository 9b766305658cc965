package testenv

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const separateControllerID = 100

// configureKafka chooses ports and directories, and writes each node's server.properties.
func configureKafka(dir string, options KafkaOptions) (*Cluster, error) {
	jars, err := findTool(kafkaTool())
	if err != nil {
		return nil, err
	}
	if UnderZooKeeper() && KafkaAtLeast(4, 0) {
		return nil, fmt.Errorf("version %s of Kafka cannot run under ZooKeeper; set KAFKA_VERSION, or unset KAFKA_ZOOKEEPER",
			kafkaVersion())
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("find Kafka's directory: %w", err)
	}
	ports, err := freePorts(max(options.Brokers, 1) + 1)
	if err != nil {
		return nil, err
	}
	c := &Cluster{ID: newClusterID(), Dir: dir}
	for i, port := range ports[1:] {
		c.Brokers = append(c.Brokers, newKafkaNode(jars, dir, int32(i+1), port, max(options.LogDirs, 1)))
		c.Brokers[i].counted, c.Brokers[i].javaOptions = options.Counters, options.javaOptions
	}
	c.nodes = slices.Clone(c.Brokers)
	controller := c.Brokers[0]
	if len(c.Brokers) > 1 || UnderZooKeeper() {
		controller = newKafkaNode(jars, dir, separateControllerID, ports[0], 1)
		controller.controllerOnly = true
		c.nodes = append(c.nodes, controller)
	}
	for _, node := range c.nodes {
		properties := quickKafkaProperties(c.replicas())
		maps.Copy(properties, node.properties(controller, loopback(ports[0])))
		properties["listeners"] += options.listeners
		maps.Copy(properties, options.Properties)
		if UnderZooKeeper() && node == controller {
			properties = node.zooKeeperProperties()
		} else if UnderZooKeeper() {
			underZooKeeper(properties, controller.Address)
		}
		if err := writeProperties(node.ConfigPath, properties); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Cluster) replicas() int { return min(len(c.Brokers), 3) }

func newClusterID() string {
	id := make([]byte, 16)
	_, _ = rand.Read(id) // Never fails.
	id[0] &= 0x7f        // An id that starts with a dash would be taken for a flag.
	return base64.RawURLEncoding.EncodeToString(id)
}

func newKafkaNode(jars, dir string, id int32, port, logDirs int) *Broker {
	dir = filepath.Join(dir, fmt.Sprintf("node-%d", id))
	b := &Broker{
		ID:         id,
		Address:    loopback(port),
		ConfigPath: filepath.Join(dir, "server.properties"),
		OutputPath: filepath.Join(dir, "server.out"),
		jars:       jars,
	}
	for i := range logDirs {
		b.LogDirs = append(b.LogDirs, filepath.Join(dir, fmt.Sprintf("data-%d", i)))
	}
	return b
}

func (b *Broker) properties(controller *Broker, quorum string) map[string]string {
	var roles, listeners []string
	if !b.controllerOnly {
		roles, listeners = append(roles, "broker"), append(listeners, "PLAINTEXT://"+b.Address)
	}
	if b == controller {
		roles, listeners = append(roles, "controller"), append(listeners, "CONTROLLER://"+quorum)
	}
	return map[string]string{
		"node.id":                        strconv.Itoa(int(b.ID)),
		"process.roles":                  strings.Join(roles, ","),
		"listeners":                      strings.Join(listeners, ","),
		"log.dirs":                       strings.Join(b.LogDirs, ","),
		"controller.quorum.voters":       fmt.Sprintf("%d@%s", controller.ID, quorum),
		"controller.listener.names":      "CONTROLLER",
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
	}
}

// quickKafkaProperties make a small broker that does in a second what takes minutes by default.
func quickKafkaProperties(replicas int) map[string]string {
	factor := strconv.Itoa(replicas)
	return map[string]string{
		"auto.create.topics.enable":                "false",
		"auto.leader.rebalance.enable":             "false",
		"default.replication.factor":               factor,
		"offsets.topic.replication.factor":         factor,
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.replication.factor": factor,
		"transaction.state.log.min.isr":            "1",
		"transaction.state.log.num.partitions":     "1",
		"group.initial.rebalance.delay.ms":         "0",

		"log.initial.task.delay.ms":                     "100",
		"log.retention.check.interval.ms":               "500",
		"log.segment.delete.delay.ms":                   "1000",
		"log.cleaner.backoff.ms":                        "500",
		"log.flush.start.offset.checkpoint.interval.ms": "1000",
		"replica.high.watermark.checkpoint.interval.ms": "250",
		"broker.heartbeat.interval.ms":                  "500",
		"broker.session.timeout.ms":                     "6000",

		"log.cleaner.dedupe.buffer.size": "4194304",
		"background.threads":             "2",
		"num.io.threads":                 "2",
		"num.network.threads":            "2",
	}
}

func writeProperties(path string, properties map[string]string) error {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		fmt.Fprintf(&text, "%s=%s\n", key, properties[key])
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return fmt.Errorf("configure Kafka: %w", err)
	}
	if err := os.WriteFile(path, []byte(text.String()), 0o644); err != nil {
		return fmt.Errorf("configure Kafka: %w", err)
	}
	return nil
}
