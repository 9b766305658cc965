package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Broker is one Kafka process. It keeps its address and files over restarts.
type Broker struct {
	ID      int32
	Address string
	LogDirs []string
	// ConfigPath is its server.properties, and OutputPath what it has printed.
	ConfigPath string
	OutputPath string

	jars           string
	controllerOnly bool
	counted        bool
	javaOptions    []string
	process        *process
}

func (b *Broker) format(ctx context.Context, clusterID string) error {
	if UnderZooKeeper() {
		return nil // A broker prepares its own directories.
	}
	_, err := runKafkaClass(ctx, b.jars, "kafka.tools.StorageTool",
		"format", "--cluster-id", clusterID, "--config", b.ConfigPath)
	return err
}

// Start starts a stopped broker, and waits until it serves clients.
func (b *Broker) Start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	for {
		before := len(b.output())
		if err := b.start(ctx); err == nil || ctx.Err() != nil || !b.stillRegistered(before) {
			return err
		}
	}
}

func (b *Broker) start(ctx context.Context) error {
	if b.process != nil {
		return fmt.Errorf("broker %d is already running", b.ID)
	}
	main, err := b.mainArgs()
	if err != nil {
		return err
	}
	cmd := exec.Command("java", slices.Concat(javaArgs(b.jars, "-Dlog4j2.level=INFO"), b.javaOptions, main)...)
	b.process, err = startProcess(cmd, b.OutputPath)
	if err != nil {
		return err
	}
	if b.controllerOnly {
		return nil // The brokers wait for it.
	}
	if err := b.process.waitReady(ctx, b.serves); err != nil {
		b.Kill()
		return fmt.Errorf("start broker %d: %w", b.ID, err)
	}
	return nil
}

// serves succeeds once the broker lists itself, which it does when it is no longer fenced.
func (b *Broker) serves(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Address), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(metadata.Brokers, func(m kmsg.MetadataResponseBroker) bool { return m.NodeID == b.ID }) {
		return errors.New("it has not joined the cluster")
	}
	return nil
}

// Stop shuts the broker down cleanly, and waits for that.
func (b *Broker) Stop() {
	if b.process != nil {
		b.process.stop(kafkaTimeout)
		b.process = nil
	}
}

// Kill ends the broker as a crash would. The controller notices within six seconds.
func (b *Broker) Kill() {
	if b.process != nil {
		b.process.kill()
		b.process = nil
	}
}

// PartitionDir returns the directory of the broker's replica, or "" if it has none.
func (b *Broker) PartitionDir(topic string, partition int32) string {
	for _, logDir := range b.LogDirs {
		dir := filepath.Join(logDir, fmt.Sprintf("%s-%d", topic, partition))
		if _, err := os.Stat(dir); err == nil {
			return dir
		}
	}
	return ""
}
