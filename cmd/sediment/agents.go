package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/heartbeat"
	"github.com/sediment-kafka/sediment/manifest"
)

func newAgents() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "agents",
		Short: "Show each agent's last heartbeat, and brokers that have no agent",
		Long: `Show the heartbeat that each broker's agent writes to the store once a minute: its
health, version, lag and margin, and a digest of its rules. The exit status is 1
if an agent is missing, silent, stopped or failing.

With --brokers, also list the live brokers that have no agent, and do not fail
for an agent that went with its broker. It only reads.`,
		Example: `  sediment agents --store s3://archive/kafka --brokers kafka-1:9092
  sediment agents --config /etc/sediment/sediment.yaml --json`,
		Args: cobra.NoArgs,
	}
	binding := bind(cmd, config.KeyBrokers, config.KeyBrokerConfig, config.KeyClientConfig)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each broker")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := load(binding)
		if err != nil {
			return err
		}
		report, err := loadAgents(cmd.Context(), settings)
		if err != nil {
			return err
		}
		notes := cmd.OutOrStdout()
		if asJSON {
			notes, err = cmd.ErrOrStderr(), printAgentsJSON(cmd.OutOrStdout(), report)
		} else {
			printAgentsTable(notes, report)
		}
		printRulesDigests(notes, report)
		return errors.Join(err, report.verdict(), report.brokersErr)
	}
	return cmd
}

// agentsReport is the heartbeats, and what the brokers say of themselves.
type agentsReport struct {
	cluster string
	agents  heartbeat.Agents
	// live is nil if the brokers were not asked, or if asking them ended in brokersErr.
	live       []int32
	brokersErr error
}

func loadAgents(ctx context.Context, settings *config.Settings) (r agentsReport, err error) {
	var brokers *cluster.Client
	var clusterID string
	if len(settings.Brokers) > 0 {
		brokers, err = cluster.New(settings.Brokers, settings.Client.Options()...)
		if err != nil {
			return r, err
		}
		defer brokers.Close()
		clusterID, _, r.brokersErr = brokers.Brokers(ctx)
	}
	archive, err := openArchiveOf(ctx, settings, clusterID)
	if errors.Is(err, manifest.ErrWhichArchive) && r.brokersErr != nil {
		return r, fmt.Errorf("the store has several archives, so pass --cluster: %w", r.brokersErr)
	}
	if err != nil {
		return r, err
	}
	r.cluster = archive.Cluster()
	if brokers != nil && r.brokersErr == nil {
		r.live, r.brokersErr = brokers.LiveBrokers(ctx, archive.ClusterID())
	}
	r.agents, err = heartbeat.Load(ctx, archive)
	return r, err
}

// nodes returns the brokers that are live or have a heartbeat, in order.
func (r agentsReport) nodes() []int32 {
	nodes := append(r.agents.Nodes(), r.live...)
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// absent reports whether a broker is known to be down or removed.
func (r agentsReport) absent(node int32) bool { return r.live != nil && !slices.Contains(r.live, node) }

// fails passes over an agent that went with its broker, since that broker leads nothing.
func (r agentsReport) fails(node int32) bool {
	state := r.agents.State(node)
	return state != heartbeat.OK && (state.Running() || !r.absent(node))
}

func (r agentsReport) age(beat *heartbeat.Beat) time.Duration {
	return max(r.agents.Now.Sub(beat.Time), 0)
}

func (r agentsReport) verdict() error {
	if len(r.nodes()) == 0 {
		return fmt.Errorf("archive %q has no heartbeat: no agent runs on it, or only agents of a release that writes none",
			r.cluster)
	}
	failed := map[heartbeat.State][]int32{}
	for _, node := range r.nodes() {
		if state := r.agents.State(node); r.fails(node) {
			failed[state] = append(failed[state], node)
		}
	}
	var parts []string
	for _, state := range []heartbeat.State{heartbeat.Missing, heartbeat.Silent, heartbeat.Stopped, heartbeat.Failing} {
		if nodes := failed[state]; len(nodes) > 0 {
			parts = append(parts, fmt.Sprintf("%s on %s", state, brokerList(nodes)))
		}
	}
	if len(parts) == 0 {
		return nil
	}
	if r.live == nil && r.brokersErr == nil && len(failed[heartbeat.Silent])+len(failed[heartbeat.Stopped]) > 0 {
		parts = append(parts, "if a broker has been removed, pass --brokers")
	}
	return errors.New("the agent is " + strings.Join(parts, "; "))
}
