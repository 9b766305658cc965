package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/config"
)

func TestFromBrokersRefusesFlagsThatAreForADisk(t *testing.T) {
	t.Parallel()
	backfill := func(flags ...string) result {
		return sediment(t, append([]string{"backfill", "--from-brokers", "--store", t.TempDir()}, flags...)...)
	}
	backfill().failed(t, 2, "--brokers", "required")
	backfill("--log-dir", t.TempDir()).failed(t, 2, "--log-dir cannot go with --from-brokers")
	backfill("--max-held-bytes", "1GiB").failed(t, 2, "--max-held-bytes cannot go with --from-brokers")
	backfill("--include-deleted").failed(t, 2, "--include-deleted cannot go with --from-brokers")
	backfill("--include-uncommitted").failed(t, 2, "--include-uncommitted cannot go with --from-brokers")
}

func TestFromBrokersHasARateOfItsOwnAndPassesOverASharedLogDir(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "sediment.yaml")
	require.NoError(t, os.WriteFile(file, []byte("store: /archive\nlog_dir: /not/here\nbrokers: kafka:9092\n"), 0o600))
	for flag, rate := range map[string]int64{"--dry-run": 50 << 20, "--upload-rate=unlimited": 0} {
		cmd, source := new(cobra.Command), new(fromBrokers)
		b := backfillCommand{binding: bindUploader(cmd).Default(config.KeyUploadRate, "unlimited")}
		cmd.Flags().Bool("dry-run", false, "")
		source.bind(cmd)
		require.NoError(t, cmd.ParseFlags([]string{"--from-brokers", "--config", file, flag}))
		require.NoError(t, b.chooseSource(cmd, []backfillSource{source}))
		settings, err := load(b.binding)
		require.NoError(t, err)
		require.Equal(t, rate, settings.UploadRate)
		require.Empty(t, settings.LogDirs)
	}
}
