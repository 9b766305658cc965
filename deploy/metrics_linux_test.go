package deploy

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// metrics scrapes both kinds of server, a copy, and an agent that has records waiting and sees a broker with no agent.
func (c twoBrokers) metrics(t *testing.T) {
	bucket, dir := testenv.MinIO(t), filepath.Join(t.TempDir(), "logs")
	copyLogDir(t, c.Broker(1), dir)
	scrape := func(parts []string, args ...string) (page string) {
		http := testenv.FreeAddress(t)
		background(t, exec.Command(testenv.StaticProgram(t), append(args, "--store", bucket.URL, "--http", http, "--state-dir", t.TempDir())...))
		awaitPage(t, http, "/readyz", "ok")
		for _, part := range parts {
			page = awaitPage(t, http, "/metrics", part)
		}
		return page
	}
	brokers := "--brokers=" + c.Broker(1).Address
	ofAgent := []string{"\nsediment_partition_lag_bytes{", "\nsediment_broker_without_agent{"}
	ofServer := []string{"\nsediment_serve_"}
	agent := scrape(ofAgent, "run", brokers, "--log-dir", dir, "--retention=90d")
	scraped := agent + scrape(ofServer, "serve", "--listen=127.0.0.1:0") + scrape(ofServer, "serve", "--listen=127.0.0.1:0", brokers)

	http := testenv.FreeAddress(t)
	background(t, exec.Command(testenv.StaticProgram(t), "copy", "--store", bucket.URL, "--to", t.TempDir(), "--follow", "--listen", http))
	awaitPage(t, http, "/readyz", "ok")
	copier := awaitPage(t, http, "/metrics", "\nsediment_copy_")
	scraped += copier

	name := regexp.MustCompile(`\b(sediment|process)_[a-z_]*[a-z]\b`)
	for _, path := range []string{alertsPath, dashboardPath, "../docs/monitoring.md", "../docs/runbook.md", "../docs/cost.md"} {
		used := name.FindAllString(read(t, path), -1)
		assert.NotEmpty(t, used, path)
		for _, metric := range used {
			assert.True(t, regexp.MustCompile(`(?m)^`+metric+`[ {]`).MatchString(scraped), "%s uses %s, which has no series", path, metric)
		}
	}
	for _, m := range regexp.MustCompile(`(?m)^# TYPE (sediment_\w+)`).FindAllStringSubmatch(agent+copier, -1) {
		assert.True(t, strings.Contains(read(t, "../docs/monitoring.md"), "`"+m[1]), "docs/monitoring.md lacks %s", m[1])
	}
}
