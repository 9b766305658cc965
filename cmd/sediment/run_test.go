package main

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestRunRefusesADoubtfulRetention(t *testing.T) {
	unused, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer unused.Close()
	logDir := testenv.RecordedLogDir(t)

	for name, test := range map[string]struct{ flag, file, cause string }{
		"missing":            {cause: "--retention"},
		"empty":              {flag: "--retention=", cause: "--retention"},
		"only in a rule":     {file: "topics: [{match: orders, retention: 7d}]", cause: "--retention"},
		"minutes or months":  {flag: "--retention=6m", cause: "minutes or months"},
		"a capital M":        {flag: "--retention=6M", cause: "minutes or months"},
		"a bare number":      {flag: "--retention=30", cause: "has no unit"},
		"negative":           {flag: "--retention=-7d", cause: "is negative"},
		"Kafka's forever":    {file: "retention: -1", cause: "is negative"},
		"zero":               {flag: "--retention=0", cause: "would keep nothing"},
		"doubtful in a rule": {flag: "--retention=7d", file: "topics: [{match: orders, retention: 3m}]", cause: "minutes or months"},
		"a size with no age": {flag: "--retention=topic", file: "retention_bytes: 1GiB", cause: "a size needs a retention that is a duration"},
		"a negative grace":   {flag: "--retention=7d", file: "delete_grace: -1h", cause: "delete_grace"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			store, settings := filepath.Join(dir, "store"), filepath.Join(dir, "sediment.yaml")
			require.NoError(t, os.WriteFile(settings, []byte("http: \"off\"\n"+test.file), 0o600))
			args := []string{"run", "--config", settings, "--store", store, "--state-dir", dir, "--log-dir", logDir, "--brokers", unused.Addr().String()}
			if test.flag != "" {
				args = append(args, test.flag)
			}
			sediment(t, args...).failed(t, exitUsage, test.cause)
			require.NoDirExists(t, store)
		})
	}
}

// stopAtFirstLine ends a command once it has logged something.
type stopAtFirstLine struct {
	strings.Builder
	stop context.CancelFunc
}

func (w *stopAtFirstLine) Write(line []byte) (int, error) {
	w.stop()
	return w.Builder.Write(line)
}

func TestTheRetryStartFlagOutlastsSettingsThatDoNotLoad(t *testing.T) {
	args := []string{"run", "--config", filepath.Join(t.TempDir(), "missing.yaml")}
	sediment(t, args...).failed(t, exitUsage, "missing.yaml")

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	log := &stopAtFirstLine{stop: stop}
	require.Zero(t, execute(ctx, append(args, "--retry-start"), io.Discard, log), log.String())
	require.Regexp(t, "missing.yaml.*cannot start; trying again", log.String())
}
