package status

import (
	"bytes"
	_ "embed" // the page
	"encoding/json"
	"html/template"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"
)

//go:embed page.html
var pageSource string

// The page runs no script and loads nothing, and the browser is told to hold it to that.
const contentPolicy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'"

// Handler serves the page at /status and the whole report at /status.json. It
// calls report once for each request, and puts the partitions in order itself.
func Handler(report func() Report) http.Handler {
	page := template.Must(template.New("page").Funcs(template.FuncMap{
		"bar": bar, "clock": clock, "comma": humanize.Comma, "size": size, "timestamp": timestamp,
		"class": func(s State) string { return strings.ReplaceAll(string(s), " ", "-") },
	}).Parse(pageSource))
	sorted := func() Report {
		r := report()
		r.Partitions = worstFirst(r.Partitions)
		return r
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /status", func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		err := page.Execute(&body, newView(sorted(), r.URL.Query()))
		send(w, "text/html; charset=utf-8", body.Bytes(), err)
	})
	routes.HandleFunc("GET /status.json", func(w http.ResponseWriter, _ *http.Request) {
		body, err := json.Marshal(sorted().withLists())
		send(w, "application/json", append(body, '\n'), err)
	})
	return routes
}

func send(w http.ResponseWriter, contentType string, body []byte, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(body)
}

// withLists makes an empty list [] in JSON, never null. It changes the partitions in place.
func (r Report) withLists() Report {
	r.Problems, r.Brokers = append([]string{}, r.Problems...), append([]int32{}, r.Brokers...)
	for i, p := range r.Partitions {
		r.Partitions[i].Gaps = append([][2]int64{}, p.Gaps...)
	}
	return r
}
