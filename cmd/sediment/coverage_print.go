package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/inspect/coverage"
	"github.com/sediment-kafka/sediment/internal/status"
	"github.com/sediment-kafka/sediment/manifest"
)

func formatDuration(d time.Duration) string { return status.Seconds(d.Seconds()) }

func printCoverageTable(w io.Writer, r coverage.Report, all bool) {
	t := newTable(w, "TOPIC", "PARTITION", "LEADER", "STATE", "ON THE BROKER", "ARCHIVED", "LAG", "OLDEST", "MARGIN", "MISSING")
	rows := firstRows(r.Partitions, all)
	for _, p := range rows {
		t.add(p.Topic, number(int64(p.Index)), number(int64(p.Leader)), string(p.State),
			orDash(p.Broker, span), orDash(p.Archive, span), orDash(p.LagOffsets, number),
			orDash(p.LagAge, formatDuration), orDash(p.Margin, formatDuration),
			spans(p.Missing)+caveats(p.Stable, p.MissingDeletions))
	}
	t.flush()
	noteHiddenRows(w, len(r.Partitions)-len(rows))
	if len(rows) > 0 {
		fmt.Fprintln(w)
	}
}

type coverageJSON struct {
	partitionJSON
	Leader        int32          `json:"leader"`
	State         coverage.State `json:"state"`
	Safe          bool           `json:"safe"`
	Reason        string         `json:"reason,omitzero"`
	LogStart      *int64         `json:"log_start"`
	HighWatermark *int64         `json:"high_watermark"`
	Start         *int64         `json:"start_offset"`
	End           *int64         `json:"end_offset"`
	Gaps          [][2]int64     `json:"gaps"`
	RemoteOnly    [][2]int64     `json:"remote_only,omitempty"`
	LagOffsets    *int64         `json:"lag_offsets"`
	LagSeconds    *int64         `json:"lag_seconds"`
	MarginSeconds *int64         `json:"margin_seconds"`
	caveatsJSON
	offloadJSON
	Joint      *int64            `json:"joint_offset,omitempty"`
	ClonedFrom manifest.TopicRef `json:"cloned_from,omitzero"`
}

func printCoverageJSON(w io.Writer, r coverage.Report) error {
	ends := func(r *manifest.Range) (first, end *int64) {
		if r == nil {
			return nil, nil
		}
		return &r.First, &r.End
	}
	seconds := func(d *time.Duration) *int64 {
		if d == nil {
			return nil
		}
		return new(int64(*d / time.Second))
	}
	out := json.NewEncoder(w)
	for _, p := range r.Partitions {
		line := coverageJSON{
			partitionJSON: partitionJSON{r.Cluster, p.Topic, p.TopicID, p.Index},
			Leader:        p.Leader, State: p.State, Safe: p.Safe, Reason: p.Reason, Gaps: pairs(p.Missing),
			LagOffsets: p.LagOffsets, LagSeconds: seconds(p.LagAge), MarginSeconds: seconds(p.Margin),
			caveatsJSON: caveatsJSON{p.Stable, pairs(p.MissingDeletions)}, offloadJSON: offloadFields(p),
			Joint: p.Joint, ClonedFrom: p.ClonedFrom, RemoteOnly: pairs(p.RemoteOnly),
		}
		line.LogStart, line.HighWatermark = ends(p.Broker)
		line.Start, line.End = ends(p.Archive)
		if err := out.Encode(line); err != nil {
			return err
		}
	}
	return nil
}

// printReasons gives each reason once, with the partitions that share it.
func printReasons(w io.Writer, partitions []coverage.Partition) {
	var reasons []string
	sharing := map[string][]coverage.Partition{}
	for _, p := range partitions {
		if p.Reason != "" && sharing[p.Reason] == nil {
			reasons = append(reasons, p.Reason)
		}
		sharing[p.Reason] = append(sharing[p.Reason], p)
	}
	for _, reason := range firstRows(reasons, false) {
		first, others := sharing[reason][0], ""
		if n := len(sharing[reason]) - 1; n > 0 {
			others = fmt.Sprintf(" and %d more", n)
		}
		fmt.Fprintf(w, "%s: %s-%d%s. %s\n", first.State, first.Topic, first.Index, others, reason)
	}
}

func printFetchAdvice(w io.Writer, r coverage.Report, settings *config.Settings, patterns []string) {
	var topics []string
	for _, p := range r.Partitions {
		if p.Fetchable {
			topics = append(topics, p.Topic)
		}
	}
	if len(topics) > 0 {
		fmt.Fprintf(w, "To copy what the brokers still serve, run this as a user who may read the topics:\n  %s\n",
			fetchAdvice(settings, r.Cluster, topics, patterns))
	}
}

// printCoverageVerdict prints the doubts and a yes, or returns the no.
func printCoverageVerdict(w io.Writer, r coverage.Report, cut string) error {
	for _, doubt := range r.Doubts {
		fmt.Fprintln(w, doubt)
	}
	printClones(w, r.Partitions)
	if len(r.Idle) > 0 && len(r.Partitions) > 0 {
		fmt.Fprintf(w, "Brokers %v lead nothing that is archived and have no heartbeat, so this says nothing of their agents.\n",
			r.Idle)
	}
	isWhatIf := func(p coverage.Partition) bool { return p.Offload != nil && !p.Offloaded }
	if cut != "" && slices.ContainsFunc(r.Partitions, isWhatIf) {
		fmt.Fprintln(w, "A cut lowers Kafka's own retention.ms, which does not wait for the archive. "+
			"To judge offloading instead, set local_retention in the --config file.")
	}
	question := formatQuestion(r, cut)
	if !r.Safe() {
		return fmt.Errorf("not known to be safe %s: %s", question, formatStateCounts(r))
	}
	fmt.Fprintf(w, "Safe %s: %s.%s\n", question, formatStateCounts(r), formatLeastMargin(r))
	return nil
}

// printClones says which topics' history is not theirs to keep.
func printClones(w io.Writer, partitions []coverage.Partition) {
	bySource := map[string][]string{}
	for _, p := range partitions {
		if source := p.ClonedFrom.Cluster; source != "" {
			bySource[source] = append(bySource[source], p.Topic)
		}
	}
	for _, source := range slices.Sorted(maps.Keys(bySource)) {
		fmt.Fprintf(w, "The cloned history of %s depends on archive %s, whose own retention can remove it at any time.\n",
			someNames(bySource[source], false), source)
	}
}

// formatQuestion says which of the two ways of keeping less on the brokers the verdict is about.
func formatQuestion(r coverage.Report, cut string) string {
	offloaded, hasOthers := map[string]bool{}, false
	for _, p := range r.Partitions {
		if p.Offloaded {
			offloaded[p.Topic] = true
		} else {
			hasOthers = true
		}
	}
	offloading := "to offload " + count(int64(len(offloaded)), "topic") + " with Kafka's present retention as the backstop"
	switch {
	case len(offloaded) == 0 && cut == "":
		return "at the present retention"
	case len(offloaded) == 0:
		return "to cut retention to " + cut
	case cut != "" && hasOthers:
		return offloading + ", and to cut the other topics' retention to " + cut
	}
	return offloading
}

func formatStateCounts(r coverage.Report) string {
	totals := map[coverage.State]int{}
	for _, p := range r.Partitions {
		totals[p.State]++
	}
	var parts []string
	for _, state := range coverage.States() {
		if totals[state] > 0 {
			parts = append(parts, fmt.Sprint(totals[state], " ", state))
		}
	}
	if len(r.Doubts) > 0 {
		parts = append(parts, count(int64(len(r.Doubts)), "doubt")+" above")
	}
	return strings.Join(parts, ", ")
}

func formatLeastMargin(r coverage.Report) string {
	var least *coverage.Partition
	for i, p := range r.Partitions {
		if p.Margin != nil && (least == nil || *p.Margin < *least.Margin) {
			least = &r.Partitions[i]
		}
	}
	if least == nil {
		return ""
	}
	return fmt.Sprintf(" Uploads could stop for %s before %s-%d lost a record.", formatDuration(*least.Margin),
		least.Topic, least.Index)
}
