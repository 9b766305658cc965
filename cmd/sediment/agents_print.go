package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sediment-kafka/sediment/internal/heartbeat"
	"github.com/sediment-kafka/sediment/internal/status"
)

func printAgentsTable(w io.Writer, r agentsReport) {
	t := newTable(w, "BROKER", "AGENT", "HEARTBEAT", "VERSION", "RULES", "LAG", "MARGIN")
	for _, node := range r.nodes() {
		id, state, beat := number(int64(node)), string(r.agents.State(node)), r.agents.ByNode[node].Beat
		if r.absent(node) {
			state += " (broker not live)"
		}
		if beat == nil {
			t.add(id, state, "-", "-", "-", "-", "-")
			continue
		}
		worst := status.Partition{LagBytes: beat.LagBytes, LagSeconds: beat.LagSeconds, MarginSeconds: beat.MarginSeconds}
		t.add(id, state, status.Seconds(r.age(beat).Seconds())+" ago", printable(cmp.Or(beat.Version, "-")),
			printable(cmp.Or(beat.RulesDigest, "-")), worst.Lag(), worst.Margin())
	}
	t.flush()
	for _, node := range r.nodes() {
		problems, total := problemsOf(r.agents.ByNode[node])
		for _, problem := range problems {
			fmt.Fprintf(w, "broker %d: %s\n", node, printable(problem))
		}
		if total > len(problems) {
			fmt.Fprintf(w, "broker %d: and %d more; 'sediment status' there lists them\n", node, total-len(problems))
		}
	}
}

// problemsOf returns the first few, and the number of all.
func problemsOf(agent heartbeat.Agent) (first []string, total int) {
	switch {
	case agent.Unreadable != nil:
		return []string{agent.Unreadable.Error()}, 1
	case agent.Beat == nil || agent.Beat.Problems == nil:
		return []string{}, 0
	}
	return agent.Beat.Problems, agent.Beat.ProblemCount
}

// printRulesDigests says who has which rules, if the running agents differ. The most common come first.
func printRulesDigests(w io.Writer, r agentsReport) {
	byDigest := map[string][]int32{}
	for _, node := range r.agents.Nodes() {
		if beat := r.agents.ByNode[node].Beat; r.agents.State(node).Running() && beat.RulesDigest != "" {
			byDigest[beat.RulesDigest] = append(byDigest[beat.RulesDigest], node)
		}
	}
	if len(byDigest) < 2 {
		return
	}
	fmt.Fprintln(w, "The agents' rules differ, so what happens to a partition depends on which broker leads it:")
	digests := slices.SortedFunc(maps.Keys(byDigest), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(byDigest[b]), len(byDigest[a])), cmp.Compare(byDigest[a][0], byDigest[b][0]))
	})
	for _, digest := range digests {
		fmt.Fprintf(w, "  %s on %s\n", printable(digest), brokerList(byDigest[digest]))
	}
}

func brokerList(nodes []int32) string {
	const shown = 10
	var ids []string
	for _, node := range nodes[:min(len(nodes), shown)] {
		ids = append(ids, number(int64(node)))
	}
	if len(nodes) > shown {
		ids = append(ids, fmt.Sprintf("and %d more", len(nodes)-shown))
	}
	return english.PluralWord(len(nodes), "broker", "") + " " + strings.Join(ids, ", ")
}

type agentJSON struct {
	Cluster string          `json:"cluster"`
	Node    int32           `json:"node"`
	State   heartbeat.State `json:"state"`
	// BrokerLive is left out if the brokers were not asked.
	BrokerLive   *bool    `json:"broker_live,omitempty"`
	Problems     []string `json:"problems"`
	ProblemCount int      `json:"problem_count"`
	*heartbeatJSON
}

// heartbeatJSON is the fields that a missing agent lacks.
type heartbeatJSON struct {
	Time          time.Time `json:"time"`
	AgeSeconds    float64   `json:"age_seconds"`
	Version       string    `json:"version"`
	Ready         bool      `json:"ready"`
	LagBytes      int64     `json:"lag_bytes"`
	LagSeconds    float64   `json:"lag_seconds"`
	MarginSeconds *float64  `json:"margin_seconds"`
	RulesDigest   string    `json:"rules_digest"`
}

func printAgentsJSON(w io.Writer, r agentsReport) error {
	for _, node := range r.nodes() {
		agent := r.agents.ByNode[node]
		line := agentJSON{Cluster: r.cluster, Node: node, State: r.agents.State(node)}
		line.Problems, line.ProblemCount = problemsOf(agent)
		if r.live != nil {
			line.BrokerLive = new(!r.absent(node))
		}
		if b := agent.Beat; b != nil {
			line.heartbeatJSON = &heartbeatJSON{
				Time: b.Time, AgeSeconds: r.age(b).Seconds(), Version: b.Version, Ready: b.Ready,
				LagBytes: b.LagBytes, LagSeconds: b.LagSeconds, MarginSeconds: b.MarginSeconds, RulesDigest: b.RulesDigest,
			}
		}
		if err := json.NewEncoder(w).Encode(line); err != nil {
			return err
		}
	}
	return nil
}
