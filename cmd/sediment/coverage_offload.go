package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/inspect/coverage"
	"github.com/sediment-kafka/sediment/internal/offload"
)

// topicOffload adds up the estimates of a topic's partitions.
type topicOffload struct {
	name  string
	local offload.Retention
	// oneReplica counts each partition once, and allReplicas as often as it has replicas.
	oneReplica, allReplicas int64
	// blocked counts the partitions by cause.
	blocked map[string]int64
}

// sumOffloading returns the topics that a local retention applies to, those that free the most first.
func sumOffloading(partitions []coverage.Partition) []*topicOffload {
	topics := map[string]*topicOffload{}
	for _, p := range partitions {
		if !p.Local.IsSet() || p.NotOffloaded != "" {
			continue
		}
		if topics[p.Topic] == nil {
			topics[p.Topic] = &topicOffload{name: p.Topic, local: p.Local, blocked: map[string]int64{}}
		}
		topic := topics[p.Topic]
		if p.Offload == nil {
			topic.blocked["unknown"]++
			continue
		}
		topic.oneReplica += p.Offload.Bytes
		topic.allReplicas += p.Offload.Bytes * int64(p.Offload.Replicas)
		if p.Offload.Blocked != "" {
			topic.blocked[string(p.Offload.Blocked)]++
		}
	}
	return slices.SortedFunc(maps.Values(topics), func(a, b *topicOffload) int {
		return cmp.Or(cmp.Compare(b.allReplicas, a.allReplicas), cmp.Compare(a.name, b.name))
	})
}

// printOffloadTable prints nothing if no topic has a local retention.
func printOffloadTable(w io.Writer, r coverage.Report, all bool) {
	topics := sumOffloading(r.Partitions)
	if len(topics) == 0 {
		return
	}
	var total int64
	for _, topic := range topics {
		total += topic.allReplicas
	}
	fmt.Fprintf(w, "Offloading would free up to about %s on the brokers now, counting all replicas:\n", size(total))
	t := newTable(w, "TOPIC", "LOCAL RETENTION", "ONE REPLICA", "ALL REPLICAS", "BLOCKED BY")
	rows := firstRows(topics, all)
	for _, topic := range rows {
		var causes []string
		for _, cause := range slices.Sorted(maps.Keys(topic.blocked)) {
			causes = append(causes, fmt.Sprintf("%s (%s)", cause, count(topic.blocked[cause], "partition")))
		}
		t.add(topic.name, formatLocalRetention(topic.local), size(topic.oneReplica), size(topic.allReplicas),
			cmp.Or(strings.Join(causes, ", "), "-"))
	}
	t.flush()
	if hidden := len(topics) - len(rows); hidden > 0 {
		fmt.Fprintf(w, "and %d more, which free no more; --all lists them\n", hidden)
	}
	fmt.Fprintln(w)
}

func formatLocalRetention(local offload.Retention) string {
	var limits []string
	if local.Age > 0 {
		limits = append(limits, formatDuration(local.Age))
	}
	if local.Bytes > 0 {
		limits = append(limits, size(local.Bytes))
	}
	return strings.Join(limits, " or ")
}

// printOffloadNotes names the topics that offloading leaves out, the groups that it leaves behind,
// and the topics in which the relay is no help to them.
func printOffloadNotes(w io.Writer, r coverage.Report, all bool) {
	leftOut, behind := map[string][]string{}, map[string][]string{}
	var notServed []string
	for _, p := range r.Partitions {
		if p.NotServed {
			notServed = append(notServed, p.Topic)
		}
		if p.NotOffloaded != "" {
			leftOut[p.NotOffloaded] = append(leftOut[p.NotOffloaded], p.Topic)
		}
		if p.Offload == nil {
			continue
		}
		for _, group := range p.Offload.Groups {
			behind[group] = append(behind[group], fmt.Sprint(p.Topic, "-", p.Index))
		}
	}
	for _, why := range slices.Sorted(maps.Keys(leftOut)) {
		fmt.Fprintf(w, "Not offloaded: %s (%s).\n", someNames(leftOut[why], all), why)
	}
	if len(behind) > 0 {
		fmt.Fprintln(w, "These consumer groups have offsets below the new log start, so they must read through sediment serve:")
	}
	groups := firstRows(slices.Sorted(maps.Keys(behind)), all)
	for _, group := range groups {
		fmt.Fprintf(w, "  %s, in %s\n", printable(group), someNames(behind[group], all))
	}
	if hidden := len(behind) - len(groups); hidden > 0 {
		fmt.Fprintf(w, "  and %d more; --all lists them\n", hidden)
	}
	if len(notServed) > 0 {
		fmt.Fprintf(w, "The relay will not serve what offloading removes from %s. Set read: true in the rule, "+
			"also in the settings of sediment serve.\n", someNames(notServed, all))
	}
	if r.GroupsDenied {
		fmt.Fprintln(w, "ACLs may hide consumer groups that are below the new log start: this user lacks Describe on all groups.")
	}
	if len(r.GroupsUnlisted) > 0 {
		fmt.Fprintf(w, "Brokers %v did not list all their consumer groups, so more may be below the new log start; try again.\n",
			r.GroupsUnlisted)
	}
}

func someNames(names []string, all bool) string {
	const shown = 3
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if all || len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// offloadJSON is the fields of a partition's line that describe offloading.
type offloadJSON struct {
	Offloaded        bool          `json:"offloaded"`
	NotOffloaded     string        `json:"not_offloaded,omitzero"`
	NotServed        bool          `json:"not_served,omitzero"`
	NewLogStart      *int64        `json:"new_log_start,omitzero"`
	Freed            *int64        `json:"freed_bytes,omitzero"`
	FreedAllReplicas *int64        `json:"freed_bytes_all_replicas,omitzero"`
	Blocked          offload.Cause `json:"offload_blocked,omitzero"`
	GroupsBehind     []string      `json:"groups_behind,omitzero"`
}

func offloadFields(p coverage.Partition) offloadJSON {
	fields := offloadJSON{Offloaded: p.Offloaded, NotOffloaded: p.NotOffloaded, NotServed: p.NotServed}
	if o := p.Offload; o != nil {
		fields.NewLogStart, fields.Freed, fields.FreedAllReplicas = &o.LogStart, &o.Bytes, new(o.Bytes*int64(o.Replicas))
		fields.Blocked, fields.GroupsBehind = o.Blocked, append([]string{}, o.Groups...)
	}
	return fields
}
