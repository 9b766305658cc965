package manifest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/store"
)

// State is where a topic stands in its life.
type State string

// A topic goes through these states in order.
const (
	Live State = "live"
	// Deleted means that Kafka no longer has the topic, and the archive does.
	Deleted State = "deleted"
	// Purged means that only tombstones and the topic's record are left.
	Purged State = "purged"
)

// Topic is the catalog's record of one incarnation of a topic.
type Topic struct {
	header
	Name string `json:"name"`
	ID   string `json:"id"`
	// Partitions is the highest count that a writer has seen.
	Partitions int32 `json:"partitions"`
	// Seen is a time at which this incarnation existed. It orders those of one name.
	Seen time.Time `json:"seen"`
	// Configs has the topic's own overrides, and CleanupPolicy the one in effect.
	Configs       map[string]string `json:"configs,omitempty"`
	CleanupPolicy string            `json:"cleanup_policy,omitzero"`

	State State `json:"state"`
	// DeletedAt is when the topic's deletion was first proved.
	DeletedAt time.Time `json:"deleted_at,omitzero"`
	// PurgeConfirmed lifts the brake on mass deletion from this topic.
	PurgeConfirmed bool `json:"purge_confirmed,omitzero"`
	// Hold stops all deletion.
	Hold bool `json:"hold,omitzero"`
	// Offloaded means that agents have moved the topic's log start, so that the archive
	// may be the only copy below it. [FollowTopic] removes nothing while this is set.
	Offloaded bool `json:"offloaded,omitzero"`

	// Recipients are all that a writer has encrypted the topic to. Once there
	// is one, no writer may store its records in the clear. See [Topic.AddRecipients].
	Recipients []string `json:"recipients,omitempty"`

	// Predecessor has the records below Joints, which are by partition. See [Topic.SetPredecessor].
	Predecessor Link    `json:"predecessor,omitzero"`
	Joints      []Joint `json:"joints,omitempty"`
	// Sealed means that a restore has adopted the topic, so that its own policy no longer applies.
	Sealed bool `json:"sealed,omitzero"`
	// Successor is the one topic whose policy does. It is zero until the restore has created that.
	Successor TopicRef `json:"successor,omitzero"`

	// Policy is zero for a topic that no agent has seen, which keeps everything.
	Policy Policy `json:"policy,omitzero"`
	// Earlier has the policies that Policy replaced and that may still bind.
	Earlier []EarlierPolicy `json:"earlier_policies,omitempty"`
}

// Partition identifies one of the topic's partitions.
func (t *Topic) Partition(index int32) layout.Partition {
	return layout.Partition{Topic: t.Name, TopicID: t.ID, Index: index}
}

// AddRecipients marks the topic as encrypted to these too. The archive must have [Format2].
func (t *Topic) AddRecipients(recipients ...string) {
	for _, r := range recipients {
		if !slices.Contains(t.Recipients, r) {
			// An earlier release would drop the field, so it must refuse the record.
			t.Format, t.Recipients = max(t.Format, Format2), append(t.Recipients, r)
		}
	}
}

func (t *Topic) check() error {
	if t.State != Live && t.State != Deleted && t.State != Purged {
		return fmt.Errorf("unknown state %q", t.State)
	}
	if t.Partitions < 0 {
		return fmt.Errorf("%d partitions", t.Partitions)
	}
	for _, policy := range t.Policies(time.Time{}) {
		if err := policy.check(); err != nil {
			return err
		}
	}
	return cmp.Or(layout.CheckTopic(t.Name, t.ID), t.checkLinks())
}

// Topic reads a topic's record. The error is [store.ErrNotFound] if there is none.
func (a *Archive) Topic(ctx context.Context, name, id string) (Topic, error) {
	t, _, err := a.loadTopic(ctx, name, id)
	return t, err
}

func (a *Archive) loadTopic(ctx context.Context, name, id string) (Topic, store.Version, error) {
	if err := layout.CheckTopic(name, id); err != nil {
		return Topic{}, store.Absent, err
	}
	key := layout.TopicKey(a.cluster, name, id)
	t, version, err := inArchive(topicCodec, a.cluster).Load(ctx, a.store, key)
	if err == nil {
		err = t.checkKey(a.cluster, name, id)
	}
	return t, version, err
}

// checkKey refuses a record that stands under another topic's key.
func (t *Topic) checkKey(cluster, name, id string) error {
	if t.Name != name || t.ID != id {
		cause := fmt.Errorf("it describes topic %s with id %s", t.Name, t.ID)
		return inArchive(topicCodec, cluster).Damaged(layout.TopicKey(cluster, name, id), cause)
	}
	return nil
}

// UpdateTopic changes a topic's record, or creates it. A record that did not
// exist has no Partitions. change may run several times.
func (a *Archive) UpdateTopic(ctx context.Context, name, id string, change func(*Topic) error) (Topic, error) {
	if err := layout.CheckTopic(name, id); err != nil {
		return Topic{}, err
	}
	key := layout.TopicKey(a.cluster, name, id)
	return inArchive(topicCodec, a.cluster).Update(ctx, a.store, key, func(t *Topic) error {
		if t.Name == "" {
			*t = Topic{header: header{a.Format()}, Name: name, ID: id, State: Live}
		}
		if err := t.checkKey(a.cluster, name, id); err != nil {
			return err
		}
		return change(t)
	})
}

// catalogReaders is how many records are read at once.
const catalogReaders = 16

// Topics reads the records that match selects, by name and then oldest first.
// A record that cannot be read is left out and has an error in unread, so that
// one damaged record does not hide the others.
func (a *Archive) Topics(ctx context.Context, match func(name, id string) bool) (topics []Topic, unread []error, err error) {
	for object, err := range a.store.List(ctx, layout.TopicsPrefix(a.cluster)) {
		if err != nil {
			return nil, nil, fmt.Errorf("list the catalog: %w", err)
		}
		if name, id, ok := layout.ParseTopicKey(a.cluster, object.Key); ok && match(name, id) {
			topics = append(topics, Topic{Name: name, ID: id})
		}
	}
	unread = make([]error, len(topics))
	var readers errgroup.Group
	readers.SetLimit(catalogReaders)
	for i, t := range topics {
		readers.Go(func() error {
			topics[i], unread[i] = a.Topic(ctx, t.Name, t.ID)
			if unread[i] != nil {
				topics[i] = Topic{}
			}
			return ctx.Err()
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, nil, fmt.Errorf("read the catalog: %w", err)
	}
	topics = slices.DeleteFunc(topics, func(t Topic) bool { return t.Name == "" })
	slices.SortFunc(topics, compareTopics)
	return topics, slices.DeleteFunc(unread, func(err error) bool { return err == nil }), nil
}

// compareTopics orders by name, and a name's incarnations oldest first.
func compareTopics(a, b Topic) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), a.Seen.Compare(b.Seen), cmp.Compare(a.ID, b.ID))
}

// ChooseIncarnation returns the one of a name's incarnations that the name alone
// means: the newest that is not purged. It is false if there is none.
func ChooseIncarnation(incarnations []Topic) (newest Topic, found bool) {
	for _, t := range incarnations {
		if t.State != Purged && (!found || compareTopics(t, newest) > 0) {
			newest, found = t, true
		}
	}
	return newest, found
}
