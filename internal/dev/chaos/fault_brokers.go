package chaos

import (
	"context"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
)

// killBroker crashes a leader, and starts it again once others have taken over.
func (s *scenario) killBroker(ctx context.Context, rng random) error {
	if err := s.waitInSync(ctx); err != nil {
		return err
	}
	a, err := s.leadersAgent(ctx, rng)
	if err != nil {
		return err
	}
	s.logf("kill broker %d", a.broker.ID)
	a.broker.Kill()
	// It cannot join before the controller has fenced it, which moves its leaderships.
	if err := a.broker.Start(ctx); err != nil {
		return err
	}
	return s.waitInSync(ctx)
}

// electUncleanLeader makes the cluster lose records that are archived, and give
// their offsets to others. It is the partition's only producer meanwhile, so it knows exactly which.
func (s *scenario) electUncleanLeader(ctx context.Context, rng random) error {
	p := pick(rng, partitionsOf(s.topics.plain))
	resume := s.load.pause(p)
	defer resume()
	// With two brokers down, other partitions have no leader. Kafka's coordinator writes no marker to
	// those, and the brokers' own logs then give a transaction the outcome of its producer's next.
	defer s.load.pauseTransactions()()
	if err := s.waitInSync(ctx); err != nil {
		return err
	}
	now, err := s.placement(ctx)
	if err != nil {
		return err
	}
	leader, follower, shared := s.kafka.Broker(now[p][0]), s.kafka.Broker(now[p][1]), s.load.end(p)
	s.logf("stop broker %d, which follows %s up to offset %d", follower.ID, p, shared)
	follower.Stop()
	lostEnd, err := s.produceToLose(ctx, rng, p)
	if err != nil {
		return err
	}

	lost := [2]int64{shared, lostEnd}
	s.monitor.expectTruncation(p, lost)
	rejoined := s.logStarts.expectTruncation(p, truncation{first: shared, loser: leader.ID})
	s.logf("kill broker %d, and elect broker %d without offsets %v of %s", leader.ID, follower.ID, lost, p)
	leader.Kill()
	if err := follower.Start(ctx); err != nil {
		return err
	}
	if err := s.kafka.ElectUnclean(ctx, p.Topic, p.Index, follower.ID); err != nil {
		return err
	}
	var both errgroup.Group
	both.Go(func() error { return leader.Start(ctx) })
	both.Go(func() error { return s.reuseOffsets(ctx, rng, p, lost) })
	if err := both.Wait(); err != nil {
		return err
	}
	s.logf("exercised: the archive has followed the truncation of %s, and keeps %v as diverged", p, lost)
	defer rejoined()
	return s.waitInSync(ctx)
}

// produceToLose writes records that only the leader gets, and returns their end once they are archived.
// An agent that offloads then moves the log start into them, past the end of the next leader's log.
func (s *scenario) produceToLose(ctx context.Context, rng random, p partition) (int64, error) {
	shared, count := s.load.end(p), 1+rng.IntN(window/2)
	offloaded := s.mode == offloading && rng.IntN(3) > 0
	if offloaded {
		count += 2 * segmentBytes / valueBytes
	}
	end, err := s.load.produceExtra(ctx, rng, p, count, truncated)
	if err != nil {
		return 0, err
	}
	if err := s.monitor.waitCovered(ctx, map[partition]int64{p: end}); err != nil || !offloaded {
		return end, err
	}
	if err := s.waitDeleted(ctx, []partition{p}, extents{p: {End: shared}}); err != nil {
		return 0, err
	}
	s.logf("exercised: the log start of %s has passed offset %d, where its next leader's log ends", p, shared)
	return end, nil
}

// reuseOffsets writes past the lost offsets, before or after the archive has set them aside.
// Until it has, the ends that the ledger and the paused producer know are too high.
func (s *scenario) reuseOffsets(ctx context.Context, rng random, p partition, lost [2]int64) error {
	if rng.coinFlip() {
		if err := s.monitor.waitDiverged(ctx, p, lost); err != nil {
			return err
		}
	}
	end, err := s.load.produceExtra(ctx, rng, p, int(lost[1]-lost[0])+1, committed)
	if err != nil {
		return err
	}
	if err := s.monitor.waitDiverged(ctx, p, lost); err != nil {
		return err
	}
	return s.monitor.waitCovered(ctx, map[partition]int64{p: end})
}

// moveLeaders hands over all that one broker leads, and sometimes hands it straight back.
func (s *scenario) moveLeaders(ctx context.Context, rng random) error {
	before, err := s.placement(ctx)
	if err != nil {
		return err
	}
	broker, back := before[pick(rng, s.topics.busyPartitions())][0], rng.coinFlip()
	s.logf("move leaders to %v (and back: %t)", before.handedOver(broker), back)
	if err := s.place(ctx, before.handedOver(broker)); err != nil || !back {
		return err
	}
	return s.place(ctx, before)
}

// moveReplica takes a partition from its leader, and has it led by the broker
// that had no replica. That one copies only the local retention, and rolls elsewhere.
func (s *scenario) moveReplica(ctx context.Context, rng random) error {
	now, err := s.placement(ctx)
	if err != nil {
		return err
	}
	p := pick(rng, s.topics.partitions())
	replicas := append(without([]int32{1, 2, 3}, now[p]...), now[p][1:]...)
	s.logf("move %s from brokers %v to %v", p, now[p], replicas)
	return s.place(ctx, placement{p: replicas})
}

// moveDirectory moves a leader's replica to its other log directory.
func (s *scenario) moveDirectory(ctx context.Context, rng random) error {
	now, err := s.placement(ctx)
	if err != nil {
		return err
	}
	p := pick(rng, s.topics.partitions())
	broker := s.kafka.Broker(now[p][0])
	from := slices.Index(broker.LogDirs, filepath.Dir(broker.PartitionDir(p.Topic, p.Index)))
	target := broker.LogDirs[(from+1)%len(broker.LogDirs)]
	s.logf("move %s to %s on broker %d", p, filepath.Base(target), broker.ID)
	return s.kafka.MoveToDir(ctx, broker, p.Topic, p.Index, target)
}
