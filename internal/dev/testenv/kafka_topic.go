package testenv

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// CreateTopic creates a topic with a replica on each broker, up to three, and
// waits until every partition's leader answers. Its segment.bytes may be as
// small as a test likes, on any version of Kafka.
func (c *Cluster) CreateTopic(ctx context.Context, name string, partitions int32, configs map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	pointers := map[string]*string{}
	for key, value := range configs {
		pointers[ConfigName(key)] = &value
	}
	created, err := c.Admin.CreateTopic(ctx, partitions, -1, pointers, name)
	// Under ZooKeeper a deleted topic keeps its name for a moment after its files have gone.
	for UnderZooKeeper() && strings.Contains(created.ErrMessage, "marked for deletion") && ctx.Err() == nil {
		time.Sleep(pollInterval)
		created, err = c.Admin.CreateTopic(ctx, partitions, -1, pointers, name)
	}
	if err != nil {
		return fmt.Errorf("create topic %s: %w %s", name, err, created.ErrMessage)
	}
	// If the name was used before, the client still holds the old topic's id.
	c.Client.PurgeTopicsFromClient(name)
	return retry(ctx, "wait for the leaders of "+name, func(ctx context.Context) error {
		ends, err := c.Admin.ListEndOffsets(ctx, name)
		if err != nil {
			return err
		}
		return checkLeaders(ends, name, partitions)
	})
}

// ConfigName returns the name by which this version of Kafka takes any value of a topic's config.
func ConfigName(name string) string {
	if name == "segment.bytes" && KafkaAtLeast(4, 1) {
		return "internal.segment.bytes" // The public one has a minimum of 1 MiB.
	}
	return name
}

func checkLeaders(ends kadm.ListedOffsets, topic string, partitions int32) error {
	if n := len(ends[topic]); n != int(partitions) {
		return fmt.Errorf("%d of %d partitions answered", n, partitions)
	}
	return ends.Error()
}
