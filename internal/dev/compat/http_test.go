package compat

import (
	"io"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
)

// get reports whether a route answered with 200.
func (d daemon) get(route string) (body, mediaType string, ok bool) {
	response, err := (&http.Client{Timeout: waitTimeout}).Get("http://" + d.http + route)
	if err != nil {
		return "", "", false
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	mediaType, _, _ = strings.Cut(response.Header.Get("Content-Type"), ";")
	return string(data), mediaType, err == nil && response.StatusCode == http.StatusOK
}

func (d daemon) waitFor200(route string) (body string) {
	d.installation.t.Helper()
	d.installation.waitFor(route+" answers", func() (ok bool) {
		require.Nil(d.installation.t, d.child.Ended(), "the process has ended")
		body, _, ok = d.get(route)
		return ok
	})
	return body
}

// routesInSource returns the paths that the code seems to serve. A server cannot
// be asked for its routes, only whether it has one.
func routesInSource(t *testing.T) []string {
	t.Helper()
	pattern, source := regexp.MustCompile(`"(?:GET )?(/[a-z][\w./-]*)"`), os.DirFS("../../..")
	var routes []string
	read := func(name string, _ fs.DirEntry, err error) error {
		if name == "internal/dev" { // Its paths are those of other servers, and of files.
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(source, name)
		for _, match := range pattern.FindAllSubmatch(text, -1) {
			routes = append(routes, string(match[1]))
		}
		return err
	}
	require.NoError(t, fs.WalkDir(source, "cmd", read))
	require.NoError(t, fs.WalkDir(source, "internal", read))
	return slices.Compact(slices.Sorted(slices.Values(routes)))
}

// variableLabels are the labels whose values depend on the build, the topics or the clients.
var variableLabels = []string{"version", "topic", "partition", "request"}

// addServed adds the routes and metrics of a healthy daemon. The metrics of Go's runtime are not ours to promise.
func (f facts) addServed(role string, d daemon) {
	t := d.installation.t
	t.Helper()
	d.waitFor200("/healthz")
	for _, route := range routesInSource(t) {
		if _, mediaType, ok := d.get(route); ok {
			f.add(role+":", "GET", route, mediaType)
		}
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(d.waitFor200("/metrics")))
	require.NoError(t, err)
	for name, family := range families {
		if !strings.HasPrefix(name, "sediment_") {
			continue
		}
		f.add(role+":", name, strings.ToLower(family.GetType().String()))
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				if slices.Contains(variableLabels, label.GetName()) {
					f.add(role+":", name, "label", label.GetName())
				} else {
					f.add(role+":", name, "label", label.GetName()+"="+label.GetValue())
				}
			}
		}
	}
}
