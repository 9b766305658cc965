package e2e

import (
	"bytes"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/status"
)

func (r *rig) checkpoint() string { return filepath.Join(r.stateDir, "checkpoint.db") }

// requireEachUploadedOnce compares what the store was sent with what the archive names.
func requireEachUploadedOnce(t *testing.T, proxy *testenv.Proxy, p *partition) {
	t.Helper()
	once := map[int64]int{}
	for _, entry := range p.entries() {
		once[entry.Start] = 1
	}
	require.NotEmpty(t, once)
	require.Equal(t, once, logUploads(proxy))
}

func TestRestartUploadsNothingTwice(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	proxy := r.proxy()
	p := r.newPartition("orders", nil)
	// Each run has a backlog to find among what is archived.
	work := func() *agent {
		p.produce(250)
		agent := r.startAgent()
		p.waitArchived(p.rolled())
		return agent
	}
	work().stop()
	backup := t.TempDir()
	require.NoError(t, os.CopyFS(backup, os.DirFS(r.stateDir)))

	for _, step := range []struct {
		checkpoint string
		prepare    func() error
		discarded  bool
	}{
		{"as it was left", func() error { return nil }, false},
		{"missing", func() error { return os.RemoveAll(r.stateDir) }, false},
		{"stale", func() error { return errors.Join(os.RemoveAll(r.stateDir), os.CopyFS(r.stateDir, os.DirFS(backup))) }, false},
		{"overwritten", func() error { return os.WriteFile(r.checkpoint(), bytes.Repeat([]byte("junk"), 8<<10), 0o600) }, true},
		{"cut short", func() error { return os.Truncate(r.checkpoint(), 2*int64(os.Getpagesize())) }, true},
	} {
		t.Log("with a checkpoint that is", step.checkpoint)
		require.NoError(t, step.prepare())
		agent := work()
		agent.stop()
		requireEachUploadedOnce(t, proxy, p)
		require.Equal(t, step.discarded, agent.logged("starting a new checkpoint"))
	}

	work().kill()
	work().stop()
	requireEachUploadedOnce(t, proxy, p)
	p.requireCopy(p.rolled())
}

func TestRestartReadsAnIdlePartitionsManifestOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	p := r.newPartition("orders", nil)
	p.produce(250)
	restart := func() {
		agent := r.startAgent()
		agent.waitMetric("lag_offsets", p.end-p.rolled())
		agent.stop()
	}
	restart()

	proxy := r.proxy()
	restart()
	var requested []string
	for _, request := range proxy.Requests() {
		if strings.Contains(request.URL.Path, p.topic) && !strings.Contains(request.URL.Path, "_catalog") {
			requested = append(requested, request.Method+" "+path.Base(request.URL.Path))
		}
	}
	require.Equal(t, []string{"GET manifest.json"}, requested)
}

func TestRestartOnAnOlderCopyOfTheStore(t *testing.T) {
	t.Parallel()
	r, older := newRig(t, testenv.Directory(t)), testenv.Directory(t)
	p := r.newPartition("orders", nil)
	archive := func() {
		p.produce(100)
		agent := r.startAgent("--max-upload-interval", "100ms")
		agent.waitMetric("archived_records_total", 100)
		agent.stop()
	}
	archive()
	target := older.Open(t)
	for _, key := range keys(t, r.bucket) {
		data := r.object(key)
		require.NoError(t, target.Put(t.Context(), key, bytes.NewReader(data), int64(len(data))))
	}
	archive()

	r.bucket, r.storeURL = older, older.URL
	agent := r.startAgent("--max-upload-interval", "100ms")
	agent.waitFor("status shows all archived", func() bool {
		report := decode[status.Report](t, []byte(sediment(t, "status", "--http", agent.address, "--json").ok(t)))
		return len(report.Partitions) == 1 && report.Partitions[0].ArchiveEnd == 200
	})
	p.requireCopy(200)
	require.True(t, agent.logged("gone back to an earlier revision"))
}

func TestKilledAtACommit(t *testing.T) {
	t.Parallel()
	for name, lands := range map[string]bool{"that lands": true, "that does not land": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testenv.MinIO(t))
			proxy := r.proxy()
			p := r.newPartition("orders", nil)
			agent := r.startAgent()
			p.waitArchived(0)
			commits := proxy.Inject(testenv.Rule{Match: isCommit, Fault: func(e *testenv.Exchange) {
				if lands {
					e.Forward()
				}
				e.Hang()
			}})
			p.produce(150) // one rolled segment, so that no other upload is under way
			agent.waitFor("it commits", func() bool { return commits() > 0 })
			uploads := 2
			if lands {
				uploads = 1
				p.waitArchived(p.rolled())
			}
			agent.kill()

			proxy.Heal()
			r.startAgent()
			p.produce(200)
			p.waitArchived(p.rolled())
			p.requireCopy(p.rolled())
			require.Equal(t, uploads, logUploads(proxy)[0])
		})
	}
}

func TestSecondAgentOnOneStateDirIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	first := r.startAgent()
	start(t, r.agentCommand()).wait().failed(t, 1, r.checkpoint(), "in use", "--state-dir")
	start(t, r.agentCommand("--state-dir", t.TempDir(), "--http", first.address)).wait().failed(t, 1, first.address, "--http")
	first.stop()
}
