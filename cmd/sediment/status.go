package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/status"
	"github.com/sediment-kafka/sediment/manifest"
)

func newStatus() *cobra.Command {
	var all, asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running agent",
		Long: `Show the health of the agent at --http, and its partitions, worst first. The exit
status is 1 if it does not answer, is not ready or has a problem. A browser
shows the same at /status of that address.`,
		Example: `  sediment status
  sediment status --config /etc/sediment/sediment.yaml --all
  sediment status --http kafka-2:9308 --json`,
		Args: cobra.NoArgs,
	}
	binding := config.Bind(cmd.Flags(), config.KeyHTTP)
	cmd.Flags().Lookup(config.KeyHTTP.Flag()).Usage = "the agent's address"
	cmd.Flags().BoolVar(&all, "all", false, "list every partition, and not only the worst")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the whole report as one JSON object")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := load(binding)
		if err != nil {
			return err
		}
		if settings.HTTP == "" {
			return usageError{errors.New("http is off in these settings, so the agent cannot be asked; give it an address")}
		}
		report, err := status.Fetch(cmd.Context(), settings.HTTP)
		switch {
		case err != nil:
			return err
		case asJSON:
			err = json.NewEncoder(cmd.OutOrStdout()).Encode(report)
		default:
			printAgent(cmd.OutOrStdout(), report)
			printAgentPartitions(cmd.OutOrStdout(), report, all)
		}
		return errors.Join(err, agentError(report))
	}
	return cmd
}

func agentError(r status.Report) error {
	switch {
	case len(r.Problems) > 0:
		return fmt.Errorf("the agent has %s", count(int64(len(r.Problems)), "problem"))
	case !r.Ready:
		return errors.New("the agent is not ready")
	}
	return nil
}

func printAgent(w io.Writer, r status.Report) {
	var counts []string
	for _, c := range r.Counts() {
		counts = append(counts, c.String())
	}
	t := newTable(w)
	t.add("Cluster", printable(r.Cluster))
	t.add("Store", printable(r.Store))
	t.add("Brokers", orNone(strings.Trim(fmt.Sprint(r.Brokers), "[]")))
	t.add("Agent", r.Health()+", up "+r.Uptime()+", version "+printable(r.Version))
	t.add("Partitions", orNone(strings.Join(counts, ", ")))
	t.add("Not yet archived", r.Lag())
	t.add("Deleted files held", r.Held())
	if fetchable := r.Fetchable(); fetchable != "" {
		t.add("The archive lacks", fetchable)
		t.add("To copy them, run", printable(r.BackfillCommand))
	}
	for _, blockage := range r.Blockages() {
		t.add("Offloading blocked", printable(blockage.String()))
	}
	for _, problem := range firstRows(r.Problems, false) {
		t.add("Problem", printable(problem))
	}
	t.flush()
}

func orNone(text string) string { return cmp.Or(text, "none") }

func printAgentPartitions(w io.Writer, r status.Report, all bool) {
	rows := firstRows(r.Partitions, all)
	if len(rows) > 0 {
		fmt.Fprintln(w)
	}
	t := newTable(w, "TOPIC", "PARTITION", "STATE", "ON THE BROKER", "ARCHIVED", "LOST", "LAG", "MARGIN")
	for _, p := range rows {
		archived := "-"
		if p.ArchiveStart >= 0 {
			archived = span(manifest.Range{First: p.ArchiveStart, End: p.ArchiveEnd})
		}
		t.add(printable(p.Topic), number(int64(p.Partition)), string(p.State()),
			span(manifest.Range{First: p.LogStart, End: p.HighWatermark}),
			archived, number(p.GapOffsets), p.Lag(), p.Margin()+blockedNote(p))
	}
	t.flush()
	noteHiddenRows(w, len(r.Partitions)-len(rows))
}

// blockedNote is for the end of a partition's row.
func blockedNote(p status.Partition) string {
	if p.OffloadBlocked == "" {
		return ""
	}
	return "  offloading blocked: " + printable(p.Blocked())
}
