package deploy

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestRunningFromWhatIsRendered(t *testing.T) {
	t.Parallel()
	testenv.NeedsRoot(t)
	testenv.Fetched(t, "helm", "helm")
	c := startTwoBrokers(t)
	t.Run("brokers come and go on a Strimzi node", c.strimziNode)
	t.Run("narrow host paths", c.narrowHostPaths)
	t.Run("Bitnami's sidecar", c.sidecar)
	t.Run("a backfill and then serve", c.backfillAndServe)
	t.Run("every metric in use exists", c.metrics)
	t.Run("a restore's Jobs", c.restoreJobs) // last, since it adds a topic
}

// local replaces only the addresses in an example, and shortens its waits.
func (c twoBrokers) local(bucket testenv.Bucket, http string) string {
	return fmt.Sprintf("config: {store: %q, brokers: %q, http: %q, max_upload_interval: 1s, rescan_interval: 200ms}",
		bucket.URL, strings.Join(c.Bootstrap(), ","), http)
}

func (c twoBrokers) strimziNode(t *testing.T) {
	bucket, http := testenv.MinIO(t), testenv.FreeAddress(t)
	p := newPod(t, render(t, "strimzi", c.local(bucket, http)), "DaemonSet")
	volume := func(pod, path string) string {
		for _, dir := range []string{pod, pod + "/volumes", pod + "/volumes/" + filepath.Dir(path)} {
			require.NoError(t, os.MkdirAll(p.mounted(t, "/var/lib/kubelet/pods/"+dir), 0o750)) // as the kubelet does
		}
		return p.mounted(t, "/var/lib/kubelet/pods/"+pod+"/volumes/"+path)
	}
	write(t, volume("other", "kubernetes.io~csi/pvc-0/mount/kafka-log0/meta.properties"), "version=1\nnode.id=1\ncluster.id=AAAAAAAAAAAAAAAAAAAAAQ\n")
	agent := p.command(bucket.Env)
	background(t, agent)
	p.awaitProbes(t, http)
	awaitPage(t, http, "/healthz", "ok")

	first := volume("one", "kubernetes.io~csi/pvc-1/mount/kafka-log1")
	copyLogDir(t, c.Broker(1), first)
	awaitArchived(t, bucket, recordsEach)
	copyLogDir(t, c.Broker(2), volume("two", "kubernetes.io~local-volume/pv-2/kafka-log2"))
	awaitArchived(t, bucket, 2*recordsEach)
	awaitPage(t, http, "/metrics", "\nsediment_partitions_led 2\n")
	for _, check := range []string{"doctor", "status", "coverage"} {
		output(t, p.command(bucket.Env, check))
	}
	withoutGroup := *p
	withoutGroup.user.Groups = nil
	require.Error(t, withoutGroup.command(bucket.Env, "backfill", "--dry-run").Run(), "the volumes are open without the example's group")

	require.NoError(t, os.Rename(first, filepath.Join(p.root, "left")))
	awaitPage(t, http, "/metrics", "\nsediment_partitions_led 1\n")
	awaitPage(t, http, "/healthz", "ok")
	eventually(t, func(collect *assert.CollectT) {
		assert.NotContains(collect, openFiles(agent.Process.Pid), p.root+"/left", "an open file would block the unmount")
	})
}

func openFiles(pid int) (paths string) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		path, _ := os.Readlink(link)
		paths += path + "\n"
	}
	return paths
}

func (c twoBrokers) narrowHostPaths(t *testing.T) {
	for example, layout := range map[string]string{
		"host-path":          "/var/lib/kafka/data-%d",
		"strimzi-local-path": "/opt/local-path-provisioner/pvc-%d_kafka_data-0-my-cluster-brokers-%[1]d/kafka-log%[1]d",
	} {
		bucket := testenv.MinIO(t)
		p := newPod(t, render(t, example, c.local(bucket, testenv.FreeAddress(t))), "DaemonSet")
		if example == "strimzi-local-path" {
			write(t, p.mounted(t, "/secrets/sediment-client/client.properties"), "security.protocol=PLAINTEXT\n")
		}
		for _, b := range c.Brokers {
			copyLogDir(t, b, p.mounted(t, fmt.Sprintf(layout, b.ID)))
		}
		background(t, p.command(bucket.Env))
		awaitArchived(t, bucket, 2*recordsEach)
	}
}

func (c twoBrokers) sidecar(t *testing.T) {
	bucket := testenv.MinIO(t)
	for _, b := range c.Brokers {
		http := testenv.FreeAddress(t)
		p := newPod(t, decode(t, bitnami(t)), "StatefulSet")
		write(t, p.mounted(t, "/secrets/sediment-client/client.properties"), "security.protocol=PLAINTEXT\n")
		background(t, p.command(append(bucket.Env, "SEDIMENT_STORE="+bucket.URL, "SEDIMENT_BROKERS="+b.Address,
			"SEDIMENT_HTTP="+http, "SEDIMENT_MAX_UPLOAD_INTERVAL=1s", "SEDIMENT_RESCAN_INTERVAL=200ms")))
		copyLogDir(t, b, p.mounted(t, "/bitnami/kafka/data"))
		awaitPage(t, http, "/readyz", "ok")
	}
	awaitArchived(t, bucket, 2*recordsEach)
}

func (c twoBrokers) backfillAndServe(t *testing.T) {
	bucket, http, listen := testenv.MinIO(t), testenv.FreeAddress(t), testenv.FreeAddress(t)
	all := render(t, "strimzi", "backfill", c.local(bucket, http),
		fmt.Sprintf("serve: {enabled: true, config: {insecure: true, listen: %q, advertise: 127.0.0.1}}", listen))
	job := newPod(t, all, "Job")
	copyLogDir(t, c.Broker(2), job.mounted(t, "/volume/kafka-log2"))
	require.Contains(t, output(t, job.command(bucket.Env)), fmt.Sprintf("Copied %d records", 2*recordsEach))

	server := newPod(t, all, "Deployment")
	background(t, server.command(bucket.Env))
	server.awaitProbes(t, http)
	client := c.NewClient(t, kgo.SeedBrokers(listen), kgo.ConsumeTopics("orders"), kgo.ConsumerGroup("audit"))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	for seen := 0; seen < 2*recordsEach; {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		seen += fetches.NumRecords()
	}
}
