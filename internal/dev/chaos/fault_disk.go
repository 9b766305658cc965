package chaos

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// hangDirectory blocks an agent's reads in one log directory. The agent must say
// so, and go on archiving the other. The hung partitions' records stay on the broker in either mode.
func (s *scenario) hangDirectory(ctx context.Context, rng random) error {
	now, err := s.placement(ctx)
	if err != nil {
		return err
	}
	hung, other := pick(rng, partitionsOf(s.topics.plain)), pick(rng, partitionsOf(s.topics.expiring))
	a := s.agents[now[hung][0]-1]
	hungDir := a.broker.PartitionDir(hung.Topic, hung.Index)
	logDir := filepath.Dir(hungDir)
	if now[other][0] != a.broker.ID {
		if err := s.place(ctx, placement{other: now[hung]}); err != nil {
			return err
		}
	}
	otherDir := a.broker.LogDirs[1-slices.Index(a.broker.LogDirs, logDir)]
	if err := s.kafka.MoveToDir(ctx, a.broker, other.Topic, other.Index, otherDir); err != nil {
		return err
	}

	s.logf("hang the reads of %s in %s", a, filepath.Base(logDir))
	release, err := testenv.HangReads(filepath.Join(hungDir, "partition.metadata"))
	if err != nil {
		return err
	}
	problem := regexp.QuoteMeta(logDir) + ".*does not answer"
	err = a.waitAnswer(ctx, "/healthz", http.StatusServiceUnavailable, problem)
	if err == nil {
		err = s.monitor.waitCovered(ctx, map[partition]int64{other: s.load.end(other) + 1})
	}
	if err := errors.Join(err, release()); err != nil {
		return err
	}
	s.logf("exercised: %s reported its hung directory, and went on with %s", a, other)
	return s.monitor.waitCovered(ctx, s.load.acknowledged([]partition{hung}))
}
