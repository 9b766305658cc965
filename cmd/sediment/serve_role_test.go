package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/config"
)

// brokerHere writes a settings file in which DIR and PROPERTIES are those of a broker on this machine.
func brokerHere(t *testing.T, text string) (path string) {
	dir := t.TempDir()
	properties, path := filepath.Join(dir, "server.properties"), filepath.Join(dir, "sediment.yaml")
	require.NoError(t, os.WriteFile(properties, []byte("node.id=1\nlisteners=PLAINTEXT://kafka.invalid:9092\n"), 0o600))
	text = strings.NewReplacer("DIR", dir, "PROPERTIES", properties, "; ", "\n").Replace("store: archive; " + text)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// serveSettings returns what serve would start with, and what it would log of that. It opens no port.
func serveSettings(t *testing.T, file string, flags ...string) (_ *config.Settings, logged string) {
	cmd := &cobra.Command{}
	binding := bind(cmd, slices.Concat(serveKeys, brokerlessKeys, relayKeys)...).ForServe()
	require.NoError(t, cmd.ParseFlags(append(flags, "--config", file)))
	settings, err := load(binding)
	require.NoError(t, err)
	var log strings.Builder
	logRole(zerolog.New(&log), settings, cmd.Flags().Changed)
	return settings, log.String()
}

func TestServeLeavesTheAgentItsHTTPAddress(t *testing.T) {
	for _, test := range []struct{ file, flags, variable, want string }{
		{file: "", want: config.ServeHTTP},
		{file: "http: :9308; log_dir: DIR", want: config.ServeHTTP},
		{file: "http: :9308; log_dir: [/nowhere, DIR*]", want: config.ServeHTTP},
		{file: "http: :9308; broker_config: PROPERTIES", want: config.ServeHTTP},
		{file: "http: :7000; log_dir: DIR; serve_http: :7001", want: ":7001"},
		{file: "http: :7000; serve_http: off", want: ""},
		{file: "serve_http: :7001", variable: ":7003", want: ":7001"},
		{file: "serve_http: :7001", flags: "--http=:7002", want: ":7002"},
		// These ran before serve could share a file.
		{file: "http: :9308", want: ":9308"},
		{file: "http: :7000; log_dir: DIR", want: ":7000"},
		{file: "http: :7000; brokers: kafka.invalid:9092; retention: 1d", want: ":7000"},
		{file: "http: :9308; log_dir: DIR/elsewhere; broker_config: DIR/elsewhere", want: ":9308"},
		{file: "http: :9309; log_dir: DIR", want: ":9309"},
		{file: "http: :0; log_dir: DIR", want: ":0"},
		{file: "http: off; log_dir: DIR", want: ""},
		{file: "http: :7000; log_dir: DIR", flags: "--http=:7002", want: ":7002"},
		{file: "http: :7000; log_dir: DIR", variable: ":9308", want: ":9308"},
	} {
		t.Run(test.file+test.flags+test.variable, func(t *testing.T) {
			if test.variable != "" {
				t.Setenv("SEDIMENT_HTTP", test.variable)
			}
			settings, logged := serveSettings(t, brokerHere(t, test.file), strings.Fields(test.flags)...)
			require.Equal(t, test.want, settings.HTTP)
			require.Equal(t, test.file != "" && test.want == config.ServeHTTP, strings.Contains(logged, "left to the agent"))
		})
	}
}

func TestServeGivesUpATakenAddressOnlyIfItMayBeTheAgents(t *testing.T) {
	for file, want := range map[string][]string{
		"http: :7000; log_dir: DIR":       {":7000", config.ServeHTTP},
		"http: :7000":                     {":7000"},
		"http: :9309; log_dir: DIR":       {":9309"},
		"serve_http: :7001; log_dir: DIR": {":7001"},
	} {
		settings, logged := serveSettings(t, brokerHere(t, file))
		require.Equal(t, len(want) > 1, strings.Contains(logged, "set serve_http"), file)
		var tried []string
		_, err := listenBesideAgent(zerolog.Nop(), settings, func(address string) (func(), error) {
			tried = append(tried, address)
			return nil, syscall.EADDRINUSE
		})
		require.ErrorContains(t, err, "serve_http")
		require.Equal(t, want, tried, file)
	}
}

func TestServeSaysItsRoleAndWhatItIgnores(t *testing.T) {
	const brokerless, warning = "as the brokerless server, because no brokers are set", "broker_config alone makes no relay"
	const agents = "broker_config: PROPERTIES; state_dir: DIR; gap_wait: 1m; read_rate: 1MiB/s; retention: 1d; " +
		"topics: [{match: a, read: true}, {match: b, upload: false}]"
	for _, test := range []struct{ file, flags, role, ignored string }{
		{"read_cache: 64MiB; log_dir:", "", brokerless, ""},
		{agents, "", warning, "broker_config gap_wait retention topics.read topics.upload"},
		{agents + "; mode: archive-only", "", warning, "broker_config gap_wait mode retention topics.read topics.upload"},
		{"broker_config: /nowhere", "", warning, "broker_config"},
		{"broker_config: PROPERTIES; brokers: kafka.invalid:9092", "--brokers=", brokerless, "broker_config"},
		{agents + "; mode: archive-preferred", "", "mode archive-preferred, because broker_config", "retention state_dir topics.upload"},
		{agents + "; brokers: kafka.invalid:9092", "", "mode kafka-preferred, because brokers", "broker_config retention state_dir topics.upload"},
		{"http: :7000; serve_http: :7001", "", brokerless, "http"},
	} {
		settings, logged := serveSettings(t, brokerHere(t, test.file), strings.Fields(test.flags)...)
		require.Contains(t, logged, test.role, test.file)
		require.Equal(t, test.role == warning, strings.Contains(logged, warning), test.file)
		require.Equal(t, strings.HasPrefix(test.role, "mode"), slices.Equal(settings.Brokers, []string{"kafka.invalid:9092"}))
		var ignored []string
		for _, line := range jsonLines[struct{ Settings []string }](t, logged) {
			ignored = append(ignored, line.Settings...)
		}
		require.Equal(t, test.ignored, strings.Join(ignored, " "), test.file)
	}

	t.Setenv("SEDIMENT_UPLOAD_RATE", "1MiB/s")
	file := brokerHere(t, "")
	_, logged := serveSettings(t, file, "--broker-config", filepath.Join(filepath.Dir(file), "server.properties"))
	require.Contains(t, logged, "as a relay in mode kafka-preferred, because broker_config")
	require.Contains(t, logged, `"settings":["upload_rate"]`)
}

func TestServeDoesNotFallBackToBrokerless(t *testing.T) {
	file := brokerHere(t, "broker_config: PROPERTIES; mode: kafka-preferred")
	properties := filepath.Join(filepath.Dir(file), "server.properties")
	require.NoError(t, os.WriteFile(properties, []byte("listeners=SSL://kafka.invalid:9093\n"), 0o600))
	sediment(t, "serve", "--config", file, "--store", t.TempDir()).failed(t, exitUsage, "no PLAINTEXT listener", "--brokers")
	require.NoError(t, os.Remove(properties))
	sediment(t, "serve", "--store", t.TempDir(), "--broker-config", properties).failed(t, exitUsage, "--broker-config")
}
