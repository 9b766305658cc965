//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

const (
	bucket = "bench"
	region = "us-east-1"
)

// server is an object store with one bucket.
type server struct {
	scheme, dir, endpoint string
	// query ends the store's URL.
	query  string
	bucket store.Store
}

// startServer runs the server until the row ends, and creates its bucket.
func (r *harness) startServer(ctx context.Context, s server, start func(dir string) (string, func(), error)) (*server, error) {
	dir, err := r.newDir(s.scheme)
	if err != nil {
		return nil, err
	}
	endpoint, stop, err := start(dir)
	if err != nil {
		return nil, err
	}
	r.onCleanup(stop)
	s.dir, s.endpoint = dir, endpoint
	s.bucket, err = storeurl.Open(ctx, destination{server: &s, endpoint: endpoint}.url(), storeurl.Options{CreateBucket: true})
	return &s, err
}

func (r *harness) startMinIO(ctx context.Context, o testenv.MinIOOptions) (*server, error) {
	return r.startServer(ctx, server{scheme: "s3"}, o.Start)
}

func (r *harness) startAzurite(ctx context.Context) (*server, error) {
	return r.startServer(ctx, server{scheme: "azblob"}, testenv.AzuriteOptions{TLS: &r.identity}.Start)
}

// startGCS also serves tokens, since the store signs in at any endpoint that has TLS.
func (r *harness) startGCS(ctx context.Context) (*server, error) {
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"bench","token_type":"Bearer","expires_in":3600}`)
	}))
	r.onCleanup(tokens.Close)
	file := filepath.Join(r.dir, "gcs.json")
	credentials := fmt.Appendf(nil, `{"type":"authorized_user","refresh_token":"bench","token_uri":%q}`, tokens.URL)
	if err := os.WriteFile(file, credentials, 0o600); err != nil {
		return nil, err
	}
	s := server{scheme: "gs", query: "&credentials_file=" + url.QueryEscape(file)}
	return r.startServer(ctx, s, testenv.GCSOptions{TLS: &r.identity}.Start)
}

// deleteAll frees the space under a prefix. A failure only leaves it taken until the server ends.
func (s *server) deleteAll(prefix string) {
	if s.scheme == "s3" { // MinIO would free it minutes onCleanup, during another row.
		_ = os.RemoveAll(filepath.Join(s.dir, "data", bucket, prefix))
		return
	}
	ctx := context.Background()
	for object := range s.bucket.List(ctx, prefix+"/") {
		_ = s.bucket.Delete(ctx, object.Key)
	}
}

// requests returns MinIO's own count of the requests so far, by S3 operation.
func (s *server) requests(ctx context.Context) (requestsByOperation, error) {
	samples, err := scrape(ctx, s.endpoint+"/minio/metrics/v3/api/requests")
	counts := requestsByOperation{}
	for series, value := range samples {
		if strings.HasPrefix(series, "minio_api_requests_total{") {
			counts[find(`name="(.*?)"`, series)] += value
		}
	}
	if err == nil && len(counts) == 0 {
		err = fmt.Errorf("%s has not counted even the request that made its bucket", s.endpoint)
	}
	return counts, err
}

// destination is an empty prefix of a server's bucket, and the way to it.
type destination struct {
	// encoded means that the logs will not be stored at their own size.
	encoded          bool
	server           *server
	endpoint, prefix string
}

// newDestination returns a destination that is emptied when the row ends.
func (r *harness) newDestination(s *server) destination {
	p := destination{server: s, endpoint: s.endpoint, prefix: r.newName("run")}
	r.onCleanup(func() { s.deleteAll(p.prefix) })
	return p
}

// through returns the same destination, reached over a proxy. A nil proxy leaves it as it is.
func (p destination) through(l *proxy) destination {
	if l != nil {
		p.endpoint = l.endpoint
	}
	return p
}

func (p destination) path() string { return bucket + "/" + p.prefix }

func (p destination) url() string {
	return p.server.scheme + "://" + p.path() + "?endpoint=" + p.endpoint + p.server.query
}

// listing has the sizes of some objects, by their keys.
type listing map[string]int64

func (l listing) bytes() (total int64) {
	for _, size := range l {
		total += size
	}
	return total
}

func (p destination) list(ctx context.Context) (listing, error) {
	all := listing{}
	for object, err := range p.server.bucket.List(ctx, p.prefix+"/") {
		if err != nil {
			return nil, err
		}
		all[object.Key] = object.Size
	}
	return all, nil
}

// checkObjects fails unless the destination has so many segments and indexes and, unless
// they are encoded, so many bytes of log. It returns the size of all its objects.
func (p destination) checkObjects(ctx context.Context, wantFiles int, wantLogBytes int64) (stored int64, _ error) {
	var files int
	var logBytes int64
	for object, err := range p.server.bucket.List(ctx, p.prefix+"/") {
		if err != nil {
			return 0, err
		}
		stored += object.Size
		switch filepath.Ext(object.Key) {
		case ".log":
			files, logBytes = files+1, logBytes+object.Size
		case ".index", ".timeindex", ".age":
			files++
		}
	}
	if p.encoded && files >= wantFiles { // an encrypted segment of tiny batches becomes several entries
		return stored, nil
	}
	if files != wantFiles || logBytes != wantLogBytes {
		return 0, fmt.Errorf("the store has %d files with %d bytes of log, not %d with %d", files, logBytes, wantFiles, wantLogBytes)
	}
	return stored, nil
}
