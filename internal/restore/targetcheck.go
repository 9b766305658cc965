package restore

import (
	"context"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

// selectWork returns the topics to work on. A run that checks a restore by files must
// not fill the topics that were left out of that, at other offsets than their source's.
func (b *produceJob) selectWork() (working []*Topic) {
	checking := b.Check || slices.ContainsFunc(b.topics, func(t *Topic) bool { return t.plan.Method == byFiles })
	for _, t := range b.topics {
		switch {
		case b.Check && t.plan.Method == byProducing && !t.plan.Done:
			t.Err = fmt.Errorf("the restore of topic %s by producing has not finished; run it again without --check", t.Name)
		case !checking || t.plan.saved:
			working = append(working, t)
		case t.Absent && t.Source.State == manifest.Deleted:
			t.note("was not restored by files, and is left alone")
		default:
			t.Err = fmt.Errorf("topic %s was not restored by files, and is left alone; leave it out with --exclude %s, "+
				"or restore it in a run of its own", t.Name, t.Source.Name)
		}
	}
	return working
}

// checkTarget refuses a target that cannot be created, or that exists and is not fit to be filled.
func (b *produceJob) checkTarget(ctx context.Context, t *Topic) (err error) {
	target, need := b.targets[t.Name], int(t.Source.Partitions)
	if t.plan.saved {
		need = len(t.plan.Partitions)
	}
	switch {
	case t.Absent:
		b.creations[t.Name], err = b.client.planCreation(ctx, t, b.ReplicationFactor)
		return err
	case t.plan.Done:
		return nil
	case len(target.leaders) < need:
		return fmt.Errorf("topic %s has %d partitions on the target, and needs %d", t.Name, len(target.leaders), need)
	case t.plan.Method == byFiles:
		return b.checkFiles(ctx, t, target)
	}
	for index := 0; index < need && !t.plan.saved; index++ {
		if end, err := b.client.partition(target, int32(index)).offset(ctx, latest); err != nil {
			return err
		} else if end > 0 {
			return fmt.Errorf("%s-%d on the target holds records, or has held some; "+
				"restore only into a new topic, which --rename can name", t.Name, index)
		}
	}
	switch {
	case expires(target.configs):
		return fmt.Errorf("topic %s on the target would expire old records; set its %s and %s to -1",
			t.Name, retentionTime, retentionBytes)
	case target.configs[timestampType] == "LogAppendTime":
		return fmt.Errorf("topic %s on the target would replace the timestamps; set its %s to CreateTime",
			t.Name, timestampType)
	}
	return nil
}

// checkFiles compares the leaders' logs with what was written to their directories.
func (b *produceJob) checkFiles(ctx context.Context, t *Topic, target *target) error {
	target.starts = map[int32]int64{}
	for index, x := range t.plan.Partitions {
		p := b.client.partition(target, int32(index))
		end, err := p.offset(ctx, latest)
		if err != nil {
			return err
		}
		if end < x.End {
			return fmt.Errorf("%s-%d ends at offset %d, and its restore by files at %d: "+
				"a replica was started before it was restored; stop the brokers and restore each",
				t.Name, index, end, x.End)
		}
		start, err := p.offset(ctx, earliest)
		if err != nil {
			return err
		}
		target.starts[int32(index)] = start
		if start > x.First {
			t.note("the target has already deleted offsets [%d, %d) of partition %d", x.First, start, index)
		}
	}
	if expires(target.configs) {
		t.note("the target expires old records: its %s or %s is not -1", retentionTime, retentionBytes)
	}
	return nil
}
