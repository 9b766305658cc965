package main

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/serve"
)

// The store is empty, so serve could not get as far as listening even if a check were missing.
func TestServeRefusesBadSettings(t *testing.T) {
	users := filepath.Join(t.TempDir(), "users")
	require.NoError(t, os.WriteFile(users, []byte("ann=secret\nbob\n"), 0o600))
	serve := func(flags ...string) result {
		return sediment(t, append([]string{"serve", "--store", t.TempDir(), "--state-dir", t.TempDir()}, flags...)...)
	}
	serve().failed(t, exitFailed, "no archive")
	serve("--listen", ":9092").failed(t, exitUsage, "--insecure", "--sasl-users")
	serve("--tls-client-ca", users).failed(t, exitUsage, "--tls-cert and --tls-key")
	serve("--tls-cert", users, "--tls-key", users).failed(t, exitUsage, users, "PEM")
	serve("--sasl-users", users).failed(t, exitUsage, users, "line 2")
	serve("--max-groups", "0").failed(t, exitUsage, "at least 1")
	serve("--topic-id", "").failed(t, exitUsage, "--topic-id", "empty")
}

func TestServeNamesWhatStopsIt(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	args := []string{"serve", "--store", recordedArchive(t), "--state-dir", t.TempDir(), "--http", "off", "--listen", taken.Addr().String()}
	sediment(t, args...).failed(t, exitFailed, taken.Addr().String(), "--listen")
	sediment(t, append(args, "--topic-id", "nonesuch")...).failed(t, exitFailed, "--topic-id")
}

func TestSettingsOfTheOtherRoleAreRefused(t *testing.T) {
	brokers, options := []string{"kafka.invalid:9092"}, serve.Options{MaxConnections: 1, MaxGroups: 1}
	require.NoError(t, checkServeFlags(&config.Settings{Brokers: brokers}, options))
	require.ErrorContains(t, checkServeFlags(&config.Settings{Brokers: brokers, SASLUsers: "users"}, options), "--sasl-users")
	options.TopicID = "id"
	require.ErrorContains(t, checkServeFlags(&config.Settings{Brokers: brokers}, options), "--topic-id")
	sediment(t, "serve", "--store", t.TempDir(), "--mode", "kafka-preferred").failed(t, exitUsage, "needs --brokers")
}
