package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// writeProfiles turns compaction on only after the last record, so that the
// cleaner runs once and always leaves the same offsets.
func writeProfiles(ctx context.Context, c *testenv.Cluster) error {
	if err := createTopic(ctx, c, "profiles", 1); err != nil {
		return err
	}
	client, err := newProducer(c)
	if err != nil {
		return err
	}
	defer client.Close()
	for batch := range 45 {
		records := make([]*kgo.Record, 10)
		for i := range records {
			records[i] = newProfile(10*batch + i)
		}
		if err := sendBatch(ctx, client, records); err != nil {
			return err
		}
	}
	return compact(ctx, c)
}

// newProfile overwrites a few keys again and again, which makes holes inside
// batches and, from 100 to 159, across the end of a segment.
func newProfile(n int) *kgo.Record {
	r := newRecord("profiles", 0, n)
	if n%2 == 0 || n >= 100 && n < 160 {
		r.Key = fmt.Appendf(nil, "user-%d", n%20)
	}
	if n == 301 {
		r.Key, r.Value = []byte("profiles-1"), nil
	}
	return r
}

func compact(ctx context.Context, c *testenv.Cluster) error {
	policy := []kadm.AlterConfig{{Name: "cleanup.policy", Value: kadm.StringPtr("compact")}}
	altered, err := c.Admin.AlterTopicConfigs(ctx, policy, "profiles")
	if err == nil {
		err = altered[0].Err
	}
	if err != nil {
		return fmt.Errorf("turn compaction on: %w", err)
	}
	logDir := c.Brokers[0].LogDirs[0]
	return waitFor(ctx, "the cleaner", func() bool {
		checkpoint, _ := os.ReadFile(filepath.Join(logDir, "cleaner-offset-checkpoint"))
		replaced, _ := filepath.Glob(filepath.Join(logDir, "profiles-0", "*.deleted"))
		return strings.Contains(string(checkpoint), "profiles") && len(replaced) == 0
	})
}
