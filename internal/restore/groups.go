package restore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/groups"
)

// restoreGroups goes on past a group that fails.
func (b *produceJob) restoreGroups(ctx context.Context, saved []groups.Position) error {
	if !b.Groups {
		return nil
	}
	byTopic := map[string][]groups.Position{}
	for _, p := range saved {
		byTopic[p.Topic+"/"+p.TopicID] = append(byTopic[p.Topic+"/"+p.TopicID], p)
	}
	var failures []error
	for _, t := range b.topics {
		positions := byTopic[t.Source.Name+"/"+t.Source.ID]
		if len(positions) == 0 {
			t.note("no consumer group's offsets were saved")
			continue
		}
		if b.DryRun {
			for _, p := range positions {
				t.note("would commit the offsets of group %q, as of %s", p.Group, p.Seen.Format(time.RFC3339))
			}
			continue
		}
		translated, err := b.translateAll(t, positions)
		if err != nil {
			return err
		}
		for _, p := range positions {
			if err := b.commit(ctx, t, p, translated); err != nil {
				failures = append(failures, fmt.Errorf("commit the offsets of group %q in topic %s: %w", p.Group, t.Name, err))
			}
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	return errors.Join(failures...)
}

// translateAll returns the target's offsets by partition and saved offset.
func (b *produceJob) translateAll(t *Topic, positions []groups.Position) (map[int32]map[int64]int64, error) {
	old := map[int32][]int64{}
	for _, p := range positions {
		for _, o := range p.Offsets {
			old[o.Partition] = append(old[o.Partition], o.Offset)
		}
	}
	translated := map[int32]map[int64]int64{}
	for _, p := range t.Partitions {
		if t.plan.Method == byFiles {
			translated[p.Index] = map[int64]int64{}
			for _, offset := range old[p.Index] {
				translated[p.Index][offset] = min(max(offset, p.Offsets.First), p.Offsets.End)
			}
			continue
		}
		file, err := os.Open(b.mapPath(t, p.Index))
		if err != nil {
			return nil, err
		}
		translated[p.Index], err = translate(file, slices.Sorted(slices.Values(old[p.Index])))
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
	}
	return translated, nil
}

// commit never moves a group back, so that a second run undoes no progress.
func (b *produceJob) commit(ctx context.Context, t *Topic, p groups.Position, translated map[int32]map[int64]int64) error {
	var offsets kadm.Offsets
	err := retry(ctx, func() error {
		current, err := b.client.admin.FetchOffsets(ctx, p.Group)
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return err
		}
		offsets = nil
		for _, o := range p.Offsets {
			at, restored := translated[o.Partition][o.Offset]
			if now, has := current.Lookup(t.Name, o.Partition); restored && (!has || now.At < at) {
				offsets.Add(kadm.Offset{Topic: t.Name, Partition: o.Partition, At: at, LeaderEpoch: -1, Metadata: o.Metadata})
			}
		}
		if len(offsets) == 0 {
			return nil
		}
		committed, err := b.client.admin.CommitOffsets(ctx, p.Group, offsets)
		return errors.Join(err, committed.Error())
	})
	switch {
	case errors.Is(err, kerr.UnknownMemberID):
		return errors.New("it has running members; stop them, and run the restore again")
	case err != nil:
		return err
	case len(offsets) == 0:
		t.note("group %q is already at its saved offsets, or past them", p.Group)
	default:
		t.note("committed the offsets of group %q, as of %s", p.Group, p.Seen.Format(time.RFC3339))
	}
	for _, o := range p.Offsets {
		if int(o.Partition) < len(t.Partitions) && o.Offset > t.Partitions[o.Partition].Offsets.End {
			t.note("group %q had read partition %d up to offset %d, past what is restored", p.Group, o.Partition, o.Offset)
		}
	}
	return nil
}
