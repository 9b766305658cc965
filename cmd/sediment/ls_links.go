package main

import (
	"context"
	"fmt"
	"io"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/manifest"
)

// adoptionJSON is the fields of a partition's line that only a restore gives a value.
type adoptionJSON struct {
	Joint *int64 `json:"joint_offset,omitempty"`
	// Adopted is the parts of the log that other topics store, the oldest first. AdoptedBytes is their share of its bytes.
	Adopted      []adoptedJSON `json:"adopted,omitempty"`
	AdoptedBytes int64         `json:"adopted_bytes,omitzero"`
	// Unreadable is the offsets of a predecessor that is missing or damaged.
	Unreadable [][2]int64        `json:"unreadable,omitempty"`
	Sealed     bool              `json:"sealed,omitzero"`
	Successor  manifest.TopicRef `json:"successor,omitzero"`
}

type adoptedJSON struct {
	manifest.TopicRef
	Clone   bool  `json:"clone,omitzero"`
	Start   int64 `json:"start_offset"`
	End     int64 `json:"end_offset"`
	Bytes   int64 `json:"bytes"`
	Entries int64 `json:"entries"`
	Records int64 `json:"records"`
}

func adoptionFields(l archive.Listing) adoptionJSON {
	out := adoptionJSON{Sealed: l.Topic.Sealed, Successor: l.Topic.Successor}
	if adopted := l.Manifest.Adopted; adopted != (manifest.Adopted{}) {
		out.Joint = &adopted.Offset
	}
	for _, a := range l.Adopted {
		out.AdoptedBytes += a.Totals.Bytes
		out.Adopted = append(out.Adopted, adoptedJSON{
			TopicRef: a.Link.TopicRef, Clone: a.Cloned, Start: a.Shown.First, End: a.Shown.End,
			Bytes: a.Totals.Bytes, Entries: a.Totals.Entries, Records: a.Totals.Records,
		})
	}
	if h := l.History; h.Err != nil {
		out.Unreadable = [][2]int64{{h.Start, h.Readable}}
	}
	return out
}

// describeAdopted formats the same for the end of a table's row.
func describeAdopted(l archive.Listing) (text string) {
	if h := l.History; h.Err != nil {
		text = "  unreadable: " + span(manifest.Range{First: h.Start, End: h.Readable})
	}
	for _, a := range l.Adopted {
		text += fmt.Sprintf("  %s from %s: %s, %s", linkVerb(a.Cloned), a.Link.Cluster, span(a.Shown), size(a.Totals.Bytes))
	}
	return text
}

func linkVerb(clone bool) string {
	if clone {
		return "cloned"
	}
	return "adopted"
}

// printLinks prints the topics that a restore has linked or sealed, ahead of the partitions.
func printLinks(stdout io.Writer, topics []manifest.Topic) {
	rows, printed := newTable(stdout, "TOPIC", "TOPIC ID", "LINK", "OTHER TOPIC", "ITS ID", "ITS ARCHIVE"), false
	add := func(topic manifest.Topic, link string, other manifest.TopicRef) {
		rows.add(topic.Name, topic.ID, link, other.Topic, other.TopicID, other.Cluster)
		printed = true
	}
	for _, topic := range topics {
		if len(topic.Joints) > 0 {
			add(topic, linkVerb(topic.Predecessor.Clone)+" from", topic.Predecessor.TopicRef)
		}
		if topic.Successor != (manifest.TopicRef{}) {
			add(topic, "adopted by", topic.Successor)
		} else if topic.Sealed {
			add(topic, "sealed, with no successor", manifest.TopicRef{Cluster: "-", Topic: "-", TopicID: "-"})
		}
	}
	rows.flush()
	if printed {
		fmt.Fprintln(stdout)
	}
}

// noteLeftBehind names the chosen topics that are only in the archives which this one continues.
func (ls *lsCommand) noteLeftBehind(ctx context.Context, stderr io.Writer, s selection) {
	match, _ := ls.topics.matcher() // read has checked the patterns
	earlier, err := archive.Earlier(ctx, s.archive)
	if err != nil {
		fmt.Fprintf(stderr, "Warning: cannot look for topics that a restore has left behind: %v.\n", err)
	}
	for _, a := range earlier {
		topics, _, err := a.Topics(ctx, match)
		if err != nil {
			fmt.Fprintf(stderr, "Warning: cannot look for topics that a restore has left in archive %s: %v.\n", a.Cluster(), err)
		}
		var names []string
		for _, topic := range topics {
			if topic.State != manifest.Purged && topic.Successor == (manifest.TopicRef{}) {
				names = append(names, topic.Name)
			}
		}
		if len(names) > 0 {
			fmt.Fprintf(stderr, "Archive %s also has %s that no restore has adopted: %s. See:\n  sediment ls %s\n",
				a.Cluster(), count(int64(len(names)), "topic"), someNames(names, false), archiveFlags(s.settings, a))
		}
	}
}
