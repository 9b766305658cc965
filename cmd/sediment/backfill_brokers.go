package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/uploader"
)

// fetchRate is the default rate of --from-brokers, whose reads take the brokers' network, disks and page cache.
const fetchRate = "50MiB/s"

// fromBrokers is the --from-brokers flag.
type fromBrokers struct{ chosen bool }

func (f *fromBrokers) bind(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.chosen, "from-brokers", false, "read from --brokers as a consumer does, remote history too, "+
		"and from no disk; --upload-rate then limits the reading, and defaults to "+fetchRate)
	cmd.Example += "\n  sediment backfill --from-brokers --brokers kafka:9092 --store s3://archive/kafka --upload-rate 100MiB/s"
}

func (f *fromBrokers) flag() (string, bool) { return "from-brokers", f.chosen }

func (*fromBrokers) prepare(_ *cobra.Command, binding *config.Binding) error {
	binding.Require(config.KeyBrokers).Default(config.KeyUploadRate, fetchRate)
	return nil
}

func (*fromBrokers) open(_ context.Context, settings *config.Settings) (uploader.BackfillSource, error) {
	return uploader.FromBrokers{MaxMemory: settings.MaxMemory}, nil
}
