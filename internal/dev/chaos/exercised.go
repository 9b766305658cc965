package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// waitExpiredAndCompacted keeps a run from passing without expiry and compaction at work.
func (s *scenario) waitExpiredAndCompacted(ctx context.Context) error {
	return waitUntil(ctx, "agents have expired entries and Kafka has compacted", func(ctx context.Context) error {
		archive, err := s.monitor.recent(ctx)
		var expired int64
		for _, p := range partitionsOf(s.topics.expiring) {
			expired += archive[p].Start
			if archive[p].Start == 0 {
				err = errors.Join(err, fmt.Errorf("nothing of %s has expired", p))
			}
		}
		for _, topic := range []string{s.topics.compacted, s.topics.compactedTransactional} {
			if !slices.ContainsFunc(s.kafka.Brokers, func(b *testenv.Broker) bool { return hasCompacted(b, topic) }) {
				err = errors.Join(err, fmt.Errorf("no broker has compacted %s", topic))
			}
		}
		if err == nil {
			s.logf("exercised: agents have expired %d records, and Kafka has compacted both topics", expired)
		}
		return err
	})
}

func hasCompacted(broker *testenv.Broker, topic string) bool {
	return slices.ContainsFunc(broker.LogDirs, func(dir string) bool {
		checkpoint, _ := os.ReadFile(filepath.Join(dir, "cleaner-offset-checkpoint")) // There may be none yet.
		return strings.Contains(string(checkpoint), "\n"+topic+" ")
	})
}

// checkMultipartUsed fails a run whose large records went up in single requests.
func (s *scenario) checkMultipartUsed() error {
	byMethod := map[string]int{}
	for _, a := range s.agents {
		for _, r := range a.proxy.Requests() {
			if r.URL.Query().Has("uploadId") {
				byMethod[r.Method]++
			}
		}
	}
	s.logf("exercised: multipart uploads, with requests for %d parts, %d completions and %d aborts",
		byMethod[http.MethodPut], byMethod[http.MethodPost], byMethod[http.MethodDelete])
	if byMethod[http.MethodPost] == 0 {
		return errors.New("no agent has completed a multipart upload")
	}
	return nil
}
