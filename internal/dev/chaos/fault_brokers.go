package chaos

import (
	"context"
	"path/filepath"
	"slices"
)

// killBroker crashes a leader, and starts it again once others have taken over.
func (t *trial) killBroker(ctx context.Context, d dice) error {
	if err := t.waitInSync(ctx); err != nil {
		return err
	}
	a, err := t.busyAgent(ctx, d)
	if err != nil {
		return err
	}
	t.note("kill broker %d", a.broker.ID)
	a.broker.Kill()
	// It cannot join before the controller has fenced it, which moves its leaderships.
	if err := a.broker.Start(ctx); err != nil {
		return err
	}
	return t.waitInSync(ctx)
}

// moveLeaders hands over all that one broker leads, and sometimes hands it straight back.
func (t *trial) moveLeaders(ctx context.Context, d dice) error {
	before, err := t.placement(ctx)
	if err != nil {
		return err
	}
	broker, back := before[pick(d, t.topics.partitions())][0], d.heads()
	t.note("move leaders to %v (and back: %t)", before.handedOver(broker), back)
	if err := t.place(ctx, before.handedOver(broker)); err != nil || !back {
		return err
	}
	return t.place(ctx, before)
}

// moveReplica takes a partition from its leader, and has it led by the broker
// that had no replica. That one copies only the local retention, and rolls elsewhere.
func (t *trial) moveReplica(ctx context.Context, d dice) error {
	now, err := t.placement(ctx)
	if err != nil {
		return err
	}
	p := pick(d, t.topics.partitions())
	replicas := append(without([]int32{1, 2, 3}, now[p]...), now[p][1:]...)
	t.note("move %s from brokers %v to %v", p, now[p], replicas)
	return t.place(ctx, placement{p: replicas})
}

// moveDirectory moves a leader's replica to its other log directory.
func (t *trial) moveDirectory(ctx context.Context, d dice) error {
	now, err := t.placement(ctx)
	if err != nil {
		return err
	}
	p := pick(d, t.topics.partitions())
	broker := t.kafka.Broker(now[p][0])
	from := slices.Index(broker.LogDirs, filepath.Dir(broker.PartitionDir(p.Topic, p.Index)))
	target := broker.LogDirs[(from+1)%len(broker.LogDirs)]
	t.note("move %s to %s on broker %d", p, filepath.Base(target), broker.ID)
	return t.kafka.MoveToDir(ctx, broker, p.Topic, p.Index, target)
}
