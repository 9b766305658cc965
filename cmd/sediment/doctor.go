package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/inspect/doctor"
	"github.com/sediment-kafka/sediment/internal/offload"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

func newDoctor() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that an agent could run here",
		Long: `Try what an agent needs: the log directories, the brokers and their ACLs, this
machine's limits and clock, the store, and the recipients in encrypt_to. Each
failure says how to fix it, and makes the exit status 1; a warning does not.

Give it the agent's settings, user and environment. It is safe beside a running
agent, and writes only probes in the store, which it deletes.`,
		Example: `  sudo -u sediment sediment doctor --config /etc/sediment/sediment.yaml
  sediment doctor --log-dir /var/lib/kafka --brokers localhost:9092 --store s3://archive/kafka --retention 90d`,
		Args: cobra.NoArgs,
	}
	binding := bindAgent(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each check")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := load(binding)
		if err != nil {
			return err
		}
		return runDoctor(cmd.Context(), settings, cmd.OutOrStdout(), asJSON)
	}
	return cmd
}

func runDoctor(ctx context.Context, s *config.Settings, stdout io.Writer, asJSON bool) error {
	brokers, err := cluster.New(s.Brokers, s.Client.Options()...)
	if err != nil {
		return err
	}
	defer brokers.Close()
	var failures int64
	var printing error
	err = doctor.Run(ctx, doctorOptions(s, brokers), func(f doctor.Finding) {
		if f.Result == doctor.Failed {
			failures++
		}
		if asJSON {
			printing = errors.Join(printing, json.NewEncoder(stdout).Encode(f))
		} else {
			printFinding(stdout, f)
		}
	})
	if err == nil && failures > 0 {
		err = fmt.Errorf("%s failed", count(failures, "check"))
	}
	return errors.Join(err, printing)
}

func doctorOptions(s *config.Settings, brokers *cluster.Client) doctor.Options {
	o := doctor.Options{
		LogDirs: s.LogDirs, StateDir: s.StateDir, Brokers: brokers,
		Upload:       func(topic string) bool { return s.Topic(topic).Upload },
		HasRetention: s.IsSet(config.KeyRetention), SaveGroups: s.GroupsInterval > 0,
		Offload:           func(topic string) offload.Retention { return offload.Retention(s.Topic(topic).Local) },
		MaxUploadInterval: func(topic string) time.Duration { return s.Topic(topic).MaxUploadInterval },
		Read:              func(topic string) *bool { return s.Topic(topic).Read },
		Encoding:          func(topic string) entry.Encoding { return s.Topic(topic).Encoding },
		Encodings:         s.Encodings(),
		OpenStore: func(ctx context.Context) (store.Store, error) {
			return storeurl.Open(ctx, s.Store, storeurl.Options{MaxMemory: s.MaxMemory})
		},
		StoreName: storeurl.Redact(s.Store), StoreDir: storeurl.DirectoryPath(s.Store), CreateBucket: s.CreateBucket,
		Claim: manifest.Claim{Cluster: s.Cluster, Format: s.Format()}, Now: time.Now, Sysctl: os.DirFS("/proc/sys"),
	}
	if s.IsSet(config.KeyEntropyBits) {
		o.Claim.EntropyBits = &s.EntropyBits
	}
	return o
}

// printFinding has columns of a fixed width, so that each line can appear at once.
func printFinding(w io.Writer, f doctor.Finding) {
	const line = "%-8s %-19s %s\n"
	result := string(f.Result)
	if f.Result == doctor.Failed {
		result = "FAILED"
	}
	fmt.Fprintf(w, line, result, f.Check, printable(f.Detail))
	if f.Fix != "" {
		fmt.Fprintf(w, line, "", "", "Fix: "+f.Fix)
	}
}
