package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/manifest"
)

const (
	offsetsTopic = "__consumer_offsets"
	// groupWorkers is how many groups are committed at once.
	groupWorkers = 16
)

// restoreGroups commits the saved offsets of consumer groups in topics that keep their offsets, and notes
// what each group skips or repeats. It goes on past a group that fails. unread has, by the
// target's name, the topics whose records on the brokers a group has yet to read; it is valid with an error too.
func (c *client) restoreGroups(
	ctx context.Context, a *manifest.Archive, topics []*Topic, dryRun bool,
) (unread map[string]bool, _ error) {
	unread = map[string]bool{}
	positions, err := loadPositions(ctx, a, topics)
	if err != nil {
		for _, t := range topics {
			unread[t.Name] = true // for all that is known
		}
		return unread, err
	}
	var moves []*groupMove
	for _, p := range positions {
		moves = append(moves, newGroupMove(p))
	}
	err = c.moveGroups(ctx, moves, dryRun)
	for _, m := range moves {
		if m.leavesUnread() {
			unread[m.topic.Name] = true
		}
	}
	return unread, err
}

// moveGroups makes one commit for each group, whatever the number of its topics.
func (c *client) moveGroups(ctx context.Context, moves []*groupMove, dryRun bool) error {
	byGroup := map[string][]*groupMove{}
	for _, m := range moves {
		if !dryRun || !m.topic.Absent {
			byGroup[m.group] = append(byGroup[m.group], m)
		}
	}
	names := slices.Sorted(maps.Keys(byGroup))
	if len(names) > 0 && !dryRun {
		if err := c.awaitCoordinator(ctx, names[0]); err != nil {
			return err
		}
	}
	if len(names) > 0 && dryRun {
		// Asking about a group would have a new cluster create that topic.
		if _, err := c.lookUpTopic(ctx, offsetsTopic); errors.Is(err, kerr.UnknownTopicOrPartition) {
			names = nil
		}
	}
	failures := make([]error, len(names))
	var committers errgroup.Group
	committers.SetLimit(groupWorkers)
	for i, name := range names {
		committers.Go(func() error {
			if err := c.moveGroup(ctx, name, byGroup[name], dryRun); err != nil {
				failures[i] = fmt.Errorf("commit the offsets of group %q: %w", name, err)
			}
			return ctx.Err()
		})
	}
	if err := committers.Wait(); err != nil {
		return err
	}
	for _, m := range moves {
		for _, note := range m.notes(dryRun) {
			m.topic.note("%s", note)
		}
	}
	return errors.Join(failures...)
}

// awaitCoordinator waits once, for all groups, while a new cluster creates its offsets topic.
func (c *client) awaitCoordinator(ctx context.Context, group string) error {
	err := retry(ctx, func() error { return c.admin.FindGroupCoordinators(ctx, group)[group].Err })
	if errors.Is(err, kerr.CoordinatorNotAvailable) {
		return fmt.Errorf("commit the groups' offsets: %w; the target cannot create or load %s, "+
			"as when fewer brokers run than its offsets.topic.replication.factor", err, offsetsTopic)
	}
	if _, refused := errors.AsType[*kerr.Error](err); err != nil && !refused {
		return fmt.Errorf("commit the groups' offsets: %w", err)
	}
	return nil // a refusal is that group's own
}

// moveGroup never moves a group back, so that a second run undoes no progress.
func (c *client) moveGroup(ctx context.Context, group string, moves []*groupMove, dryRun bool) error {
	for _, m := range moves {
		m.failed = true
	}
	err := retry(ctx, func() error {
		current, err := c.admin.FetchOffsets(ctx, group)
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return err
		}
		if err := current.Error(); err != nil {
			return err
		}
		var offsets kadm.Offsets
		for _, m := range moves {
			m.addCommits(&offsets, current)
		}
		var committed kadm.OffsetResponses
		if len(offsets) > 0 && !dryRun {
			if committed, err = c.admin.CommitOffsets(ctx, group, offsets); err != nil {
				return err
			}
		}
		var refusal error
		for _, m := range moves {
			err := kadm.OffsetResponses{m.topic.Name: committed[m.topic.Name]}.Error()
			m.failed = err != nil
			if m.failed {
				refusal = cmp.Or(refusal, fmt.Errorf("topic %s: %w", m.topic.Name, err))
			}
		}
		return refusal
	})
	if errors.Is(err, kerr.UnknownMemberID) {
		return errors.New("it has running members; stop them, and run the restore again")
	}
	return err
}
