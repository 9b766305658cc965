package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// server is a running "sediment serve". It logs, answers HTTP and stops as an agent does.
type server struct {
	*agent
	bootstrap string
}

var kafkaAddress = regexp.MustCompile(`"address":"([^"]+)".*serving the archive`)

func startServe(t *testing.T, store, stateDir string, flags ...string) *server {
	t.Helper()
	a := startAgent(t, command(t, slices.Concat([]string{
		"serve", "--store", store, "--state-dir", stateDir, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0",
	}, flags)...))
	a.waitLog("serving the archive")
	return &server{a, kafkaAddress.FindStringSubmatch(a.stderr.String())[1]}
}

func newClient(t *testing.T, bootstrap string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(bootstrap))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// pollUntil returns what a client reads until done says so. Any error fails the test.
func pollUntil(t *testing.T, client *kgo.Client, done func([]*kgo.Record) bool) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	for len(records) == 0 || !done(records) {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "after %d records", len(records))
		records = append(records, fetches.Records()...)
	}
	return records
}

// kcat skips the test if it is not installed, except in CI, where a skip would hide that nothing was tested.
func kcat(t *testing.T, args ...string) result {
	t.Helper()
	if _, err := exec.LookPath("kcat"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), err)
		fmt.Fprintf(os.Stderr, "WARNING: skipping %s: %v\n", t.Name(), err)
		t.Skip(err)
	}
	return start(t, exec.Command("kcat", append([]string{"-F", os.DevNull}, args...)...)).wait()
}
