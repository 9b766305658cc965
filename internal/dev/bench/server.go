//go:build linux

package main

import (
	"context"
	"fmt"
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

// server is a MinIO with one bucket.
type server struct {
	dir, endpoint string
	bucket        store.Store
}

func (r *rig) startMinIO(ctx context.Context, o testenv.MinIOOptions) (*server, error) {
	dir, err := r.newDir("minio")
	if err != nil {
		return nil, err
	}
	endpoint, stop, err := o.Start(dir)
	if err != nil {
		return nil, err
	}
	r.later(stop)
	s := &server{dir: dir, endpoint: endpoint}
	s.bucket, err = storeurl.Open(ctx, "s3://"+bucket+"?endpoint="+endpoint, storeurl.Options{CreateBucket: true})
	return s, err
}

// requests returns the server's own count of the requests so far, by S3 operation.
func (s *server) requests(ctx context.Context) (tally, error) {
	samples, err := scrape(ctx, s.endpoint+"/minio/metrics/v3/api/requests")
	counts := tally{}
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

// place is an empty prefix of a server's bucket, and the way to it.
type place struct {
	server           *server
	endpoint, prefix string
}

// newPlace returns a place that is emptied when the row ends. That goes behind
// MinIO's back, which would free the space minutes later, during another row.
func (r *rig) newPlace(s *server) place {
	p := place{server: s, endpoint: s.endpoint, prefix: r.newName("run")}
	r.later(func() { _ = os.RemoveAll(filepath.Join(s.dir, "data", bucket, p.prefix)) })
	return p
}

// through returns the same place, reached over a link. A nil link leaves it as it is.
func (p place) through(l *link) place {
	if l != nil {
		p.endpoint = l.endpoint
	}
	return p
}

func (p place) path() string { return bucket + "/" + p.prefix }
func (p place) url() string  { return "s3://" + p.path() + "?endpoint=" + p.endpoint }

// holds fails unless the place has as many segments and indexes as d, and all of its log's bytes.
func (p place) holds(ctx context.Context, d *logDir) error {
	var files int
	var logBytes int64
	for object, err := range p.server.bucket.List(ctx, p.prefix+"/") {
		if err != nil {
			return err
		}
		switch filepath.Ext(object.Key) {
		case ".log":
			files, logBytes = files+1, logBytes+object.Size
		case ".index", ".timeindex":
			files++
		}
	}
	if files != len(d.files) || logBytes != d.logBytes {
		return fmt.Errorf("the store has %d files with %d bytes of log, not %d with %d", files, logBytes, len(d.files), d.logBytes)
	}
	return nil
}
