package deploy

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

const (
	alertsPath    = chart + "/files/alerts.yaml"
	dashboardPath = chart + "/files/dashboard.json"
	casesPath     = "testdata/alerts_test.yaml"
)

type ruleFile struct {
	Groups []struct {
		Rules []struct {
			Alert, Expr string
			Annotations map[string]string
		}
	}
}

func alerts(t *testing.T) (file ruleFile) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(read(t, alertsPath)), &file))
	require.Len(t, file.Groups, 1)
	return file
}

func TestEachAlertFiresAndHasARunbookEntry(t *testing.T) {
	cases, runbook := read(t, casesPath), read(t, "../docs/runbook.md")
	rules := alerts(t).Groups[0].Rules
	for _, rule := range rules {
		assert.Contains(t, cases, fmt.Sprintf(`ALERTS{alertname=%q, alertstate="firing"}`, rule.Alert))
		assert.Contains(t, runbook, "\n## "+rule.Alert+"\n")
		assert.True(t, strings.HasSuffix(rule.Annotations["runbook_url"], "/docs/runbook.md#"+strings.ToLower(rule.Alert)), rule.Alert)
	}
	assert.Equal(t, len(rules), strings.Count(runbook, "\n## Sediment"), "the runbook has an entry for no alert")
	output(t, exec.Command(testenv.Installed(t, "promtool"), "test", "rules", casesPath))
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, dashboardPath)), &dashboard))
	variables := strings.NewReplacer("$__rate_interval", "5m", "$__range", "6h")
	rules, n := "groups:\n- name: dashboard\n  rules:\n", 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			n++
			rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", n, variables.Replace(target.Expr))
		}
	}
	require.Positive(t, n)
	output(t, exec.Command(testenv.Installed(t, "promtool"), "check", "rules", write(t, t.TempDir()+"/rules.yaml", rules)))
}

func TestTheDashboardShowsEveryDocumentedMetric(t *testing.T) {
	dashboard := read(t, dashboardPath)
	metrics := regexp.MustCompile("`(sediment_[a-z_]*[a-z])[`{]").FindAllStringSubmatch(read(t, "../docs/monitoring.md"), -1)
	require.NotEmpty(t, metrics)
	for _, metric := range metrics {
		assert.True(t, regexp.MustCompile(metric[1]+`\b`).MatchString(dashboard), "no panel shows %s", metric[1])
	}
}

func TestTheChartCarriesTheAlertsAndTheDashboard(t *testing.T) {
	var rule struct{ Spec ruleFile }
	require.NoError(t, yaml.Unmarshal([]byte(output(t, helm(t, append([]string{"template", chart, "--show-only", "templates/monitoring.yaml"},
		values(t, minimalValues, "monitoring: {alerts: true}")...)...))), &rule))
	require.Equal(t, alerts(t), rule.Spec)

	all := render(t, minimalValues, "monitoring: {podMonitor: true, dashboard: true}")
	all.find(t, "PodMonitor", "sediment")
	require.Equal(t, read(t, dashboardPath), all.find(t, "ConfigMap", "sediment-dashboard").Data["sediment.json"])
}
