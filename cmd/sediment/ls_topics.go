package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/manifest"
)

// deletionState is what, outside a topic's own record, bears on its deletion.
type deletionState struct {
	held, braked bool
	rewound      error
	now          time.Time
}

func readDeletionState(ctx context.Context, s selection) (deletionState, error) {
	record, err := s.archive.Record(ctx)
	st := deletionState{
		held: record.Hold || record.Rewound != "", rewound: record.CheckRewound(s.archive.Cluster()), now: time.Now(),
	}
	if err != nil || !slices.ContainsFunc(s.topics, func(t manifest.Topic) bool { return t.State == manifest.Deleted }) {
		return st, err
	}
	all, _, err := s.archive.Topics(ctx, func(_, _ string) bool { return true })
	st.braked = retention.Braked(all)
	return st, err
}

// topicJSON is the fields about its topic that a partition's line has.
type topicJSON struct {
	State          manifest.State `json:"state"`
	Retention      string         `json:"retention"`
	RetentionBytes int64          `json:"retention_bytes,omitzero"`
	OnTopicDelete  string         `json:"on_topic_delete"`
	Hold           bool           `json:"hold,omitzero"`
	Offloaded      bool           `json:"offloaded,omitzero"`
	Pending        []pendingJSON  `json:"pending,omitempty"`
	EncryptedTo    []string       `json:"encrypted_to,omitempty"`
}

type pendingJSON struct {
	Reason            retention.Reason `json:"reason"`
	Due               string           `json:"due"`
	NeedsConfirmation bool             `json:"needs_confirmation,omitzero"`
}

func (s deletionState) json(topic manifest.Topic) topicJSON {
	byAge := topic.Policy
	byAge.MaxBytes = 0
	out := topicJSON{
		State: topic.State, Retention: retention.DescribeRetention(byAge), RetentionBytes: topic.Policy.MaxBytes,
		OnTopicDelete: "keep", Hold: s.held || topic.Hold, Offloaded: topic.Offloaded, EncryptedTo: topic.Recipients,
	}
	if topic.Policy.Purge {
		out.OnTopicDelete = "delete"
	}
	for _, p := range retention.PendingFor(topic, s.braked, s.now) {
		out.Pending = append(out.Pending, pendingJSON{p.Reason, date(p.Due), p.NeedsConfirmation})
	}
	return out
}

// printRecipients prints the topics that are encrypted, ahead of the entries.
func printRecipients(stdout io.Writer, topics []manifest.Topic) {
	encrypted := slices.DeleteFunc(slices.Clone(topics), func(t manifest.Topic) bool { return len(t.Recipients) == 0 })
	rows := newTable(stdout, "TOPIC", "TOPIC ID", recipientsColumn)
	for _, topic := range encrypted {
		rows.add(topic.Name, topic.ID, formatRecipients(topic.Recipients))
	}
	rows.flush()
	if len(encrypted) > 0 {
		fmt.Fprintln(stdout)
	}
}

// printTopics prints each topic's policy and state, ahead of the partitions.
func (s deletionState) printTopics(stdout io.Writer, topics []manifest.Topic) {
	rows := newEncodingTable(stdout, "TOPIC", "TOPIC ID", "STATE", "RETENTION", "ON DELETE", "PENDING", recipientsColumn)
	for _, topic := range topics {
		state, kept, onDelete := string(topic.State), retention.DescribeRetention(topic.Policy), "keep"
		if topic.Sealed {
			state += ", sealed"
		}
		if s.held || topic.Hold {
			state += ", on hold"
		}
		expiring := topic.Policy.Retention != "" && topic.Policy.Retention != manifest.Forever
		switch {
		case topic.Sealed:
			kept += " (not applied: it is sealed)"
		case retention.StoppedByOffloading(topic):
			kept += " (not applied until gc --confirm: it was offloaded)"
		case topic.Policy.Retention == manifest.FollowTopic && len(topic.Joints) > 0:
			kept += " (not applied while a partition has adopted history)"
		case expiring && !retention.Expires(topic, topic.Policy):
			kept += fmt.Sprintf(" (not applied: cleanup.policy is %s)", cmp.Or(topic.CleanupPolicy, "unknown"))
		}
		if topic.Policy.Purge {
			onDelete = "delete after " + retention.DescribeDuration(topic.Policy.Grace.Duration())
		}
		var pending []string
		for _, p := range retention.PendingFor(topic, s.braked, s.now) {
			pending = append(pending, describePending(topic, p))
		}
		rows.add(len(topic.Recipients) > 0, topic.Name, topic.ID, state, kept, onDelete,
			cmp.Or(strings.Join(pending, "; "), "-"), formatRecipients(topic.Recipients))
	}
	rows.flush()
	if len(topics) > 0 {
		fmt.Fprintln(stdout)
	}
}
