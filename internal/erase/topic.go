package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Choose returns the incarnation that readers take, or the one with the id.
// A record that cannot be read may be the newest, so it is an error.
func Choose(ctx context.Context, a *manifest.Archive, name, id string) (manifest.Topic, error) {
	topics, unread, err := a.Topics(ctx, func(n, i string) bool { return n == name && (id == "" || i == id) })
	if err := errors.Join(append(unread, err)...); err != nil {
		return manifest.Topic{}, err
	}
	if len(topics) == 0 {
		return manifest.Topic{}, fmt.Errorf("archive %s has no topic that matches %s", a.Cluster(), strings.TrimSpace(name+" "+id))
	}
	if topic, found := manifest.ChooseIncarnation(topics); found {
		return topic, nil
	}
	return topics[len(topics)-1], nil // It is purged, and a sweep may yet find objects.
}

// topic is the job's own, or a predecessor.
type topic struct {
	manifest.Topic
	archive *manifest.Archive
	// recipients are for its plain entries, and recordRecipients for the erasure's record. Both may be empty.
	recipients, recordRecipients keys.Recipients
}

func (t *topic) ref() manifest.TopicRef { return t.archive.Ref(t.Topic) }

func (t *topic) checkErasable(ctx context.Context) error {
	if err := t.archive.RequireFormatFor(ctx, manifest.Format2, "erase"); err != nil {
		return err
	}
	return retention.CheckHolds(ctx, t.archive, t.Topic)
}

// topicCache reads each topic's record once for all partitions. The zero value is ready.
type topicCache struct {
	mu  sync.Mutex
	all map[manifest.TopicRef]*topic
}

// open reads a topic of any archive in the same store as own.
func (c *topicCache) open(ctx context.Context, own *manifest.Archive, ref manifest.TopicRef) (_ *topic, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.all[ref]; t != nil {
		return t, nil
	}
	t := &topic{archive: own}
	if ref.Cluster != own.Cluster() {
		if t.archive, err = manifest.Open(ctx, own.Store(), ref.Cluster); err != nil {
			return nil, err
		}
	}
	t.Topic, err = t.archive.Topic(ctx, ref.Topic, ref.TopicID)
	if errors.Is(err, store.ErrNotFound) {
		key := layout.TopicKey(ref.Cluster, ref.Topic, ref.TopicID)
		err = fmt.Errorf("%s is missing; %w", key, manifest.NeedsRepair(ref.Cluster))
	}
	if err != nil {
		return nil, err
	}
	if c.all == nil {
		c.all = map[manifest.TopicRef]*topic{}
	}
	c.all[ref] = t
	return t, nil
}

// Elsewhere is what else the store has that may hold the same records. An erasure does not search it.
type Elsewhere struct {
	// Topics are the other incarnations of the name, in any archive, and the topic's successor.
	Topics []manifest.TopicRef
	// Archives are the store's other archives.
	Archives []string
	// Err says why these may not be all.
	Err error
}

func (r *run) findElsewhere(ctx context.Context) (found Elsewhere) {
	archives, err := manifest.OpenAll(ctx, r.Archive.Store())
	if err != nil {
		archives, found.Err = []*manifest.Archive{r.Archive}, err
	}
	for _, a := range archives {
		if a.Cluster() != r.Archive.Cluster() {
			found.Archives = append(found.Archives, a.Cluster())
		}
		topics, unread, err := a.Topics(ctx, func(name, _ string) bool { return name == r.Topic.Name })
		found.Err = errors.Join(append(unread, found.Err, err)...)
		for _, t := range topics {
			if t.State != manifest.Purged && r.topics.all[a.Ref(t)] == nil {
				found.Topics = append(found.Topics, a.Ref(t))
			}
		}
	}
	if next := r.Topic.Successor; next != (manifest.TopicRef{}) && !slices.Contains(found.Topics, next) {
		found.Topics = append(found.Topics, next)
	}
	return found
}
