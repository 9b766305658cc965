package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/status"
)

func listening(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestStatusShowsTheWorstAndFailsWithTheAgent(t *testing.T) {
	r := status.Report{Time: time.Now(), Ready: true, Cluster: "prod"}
	for i := range int32(30) {
		r.Partitions = append(r.Partitions, status.Partition{Topic: "orders", Partition: i, LagBytes: int64(i) << 20, LagSeconds: 90})
	}
	well := listening(t, status.Handler(func() status.Report { return r }))
	table := sediment(t, "status", "--http", well).ok(t)
	require.Regexp(t, `MARGIN\norders +29 +ok .* 29 MiB, 1m30s`, table)
	require.Contains(t, table, "and 10 more")
	require.Equal(t, 30, strings.Count(sediment(t, "status", "--http", well, "--all").ok(t), "orders"))
	require.Len(t, jsonLines[status.Report](t, sediment(t, "status", "--http", well, "--json").ok(t))[0].Partitions, 30)

	troubled := status.Report{Time: time.Now(), Ready: true, Problems: []string{"the store said \x1b[2J"}}
	ended := sediment(t, "status", "--http", listening(t, status.Handler(func() status.Report { return troubled })))
	ended.failed(t, exitFailed, "unhealthy", "the store said", "1 problem")
	require.NotContains(t, ended.stdout, "\x1b")
}

func TestStatusShowsBlockedOffloadingAndStillSucceeds(t *testing.T) {
	r := status.Report{Time: time.Now(), Ready: true, Partitions: []status.Partition{
		{Topic: "free"},
		{Topic: "small", OffloadBlocked: "acl", OffloadReason: "another", OffloadBlockedBytes: 1 << 20},
		{Topic: "holed", OffloadBlocked: "gap", OffloadReason: "it lacks \x1b[2J", OffloadBlockedBytes: 3 << 20},
		{Topic: "large", OffloadBlocked: "acl", OffloadReason: "no Delete", OffloadBlockedBytes: 4 << 20},
	}}
	table := sediment(t, "status", "--http", listening(t, status.Handler(func() status.Report { return r }))).ok(t)
	require.Regexp(t, `Offloading blocked +5.0 MiB in 2 partitions \(acl\). large-0: no Delete\nOffloading blocked .*\(gap\)`, table)
	require.Regexp(t, `MARGIN\nlarge +0 +ok .* offloading blocked: 4.0 MiB \(acl\)\n`, table)
	require.Regexp(t, `\nfree +0 +ok .* -\n`, table)
	require.NotContains(t, table, "\x1b")
}

func TestStatusOfWhatIsNoAgent(t *testing.T) {
	for _, body := range []string{"<html>", "{}"} {
		other := listening(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
		sediment(t, "status", "--http", other).failed(t, exitFailed, "did not give an agent's status")
	}
	gone := httptest.NewServer(nil)
	gone.Close()
	sediment(t, "status", "--http", gone.Listener.Addr().String()).failed(t, exitFailed, "no agent answers", "--config")
	sediment(t, "status", "--http", "off").failed(t, exitUsage, "http is off")
}

func TestCoverageRefusesWhatItCouldMisread(t *testing.T) {
	for _, flag := range []string{"--local-retention=", "--local-retention=0", "--local-retention=6", "--accept=unknown", "--topic=["} {
		name, _, _ := strings.Cut(flag, "=")
		sediment(t, "coverage", "--store", t.TempDir(), "--brokers", listening(t, http.NotFoundHandler()), flag).failed(t, exitUsage, name)
	}
}
