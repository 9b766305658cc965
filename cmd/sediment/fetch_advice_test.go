package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

func TestTheAdviceToFetchHasWhatAnotherShellLacks(t *testing.T) {
	t.Chdir(t.TempDir())
	dir, err := filepath.Abs(".")
	require.NoError(t, err)
	key, err := age.GenerateX25519Identity()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile("my settings.yaml", []byte("store: s3://archive\ncompression: zstd\n"), 0o644))
	advise := func(topics, patterns []string, args ...string) string {
		cmd := new(cobra.Command)
		binding := bindAgent(cmd)
		require.NoError(t, cmd.ParseFlags(append(args, "--log-dir", "logs", "--brokers", "a:1,b:2")))
		settings, err := load(binding)
		require.NoError(t, err)
		return fetchAdvice(settings, "", topics, patterns)
	}
	const start = "sediment backfill --from-brokers "

	require.Equal(t, start+"--config='"+dir+"/my settings.yaml' --brokers=a:1,b:2 --topic=-a --topic=b",
		advise([]string{"b", "-a", "b"}, nil, "--config", "my settings.yaml"))

	var many []string
	for i := range adviceTopics + 1 {
		many = append(many, fmt.Sprint("orders.", i))
	}
	require.Equal(t, start+"--store='s3://archive?region=x' --brokers=a:1,b:2 --topic='orders.*'",
		advise(many, []string{"orders.*"}, "--store", "s3://archive?region=x"))

	t.Setenv("SEDIMENT_ENCRYPT_TO", key.Recipient().String())
	require.Equal(t, fmt.Sprintf("%s--store=%s/archive --cluster=prod --brokers=a:1,b:2 --compression=zstd --encrypt-to=%s",
		start, dir, key.Recipient()), advise(many, nil, "--store", "archive", "--cluster", "prod", "--compression", "zstd"))
}
