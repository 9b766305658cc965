package remote

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/keys"
	"github.com/sediment-kafka/sediment/store/internal/parts"
)

// A mistake in the settings should show at once, so opening retries little.
const (
	openAttempts = 4
	openTimeout  = 10 * time.Second
)

var errNoAnswer = fmt.Errorf("%w: no answer in %s", store.ErrUnavailable, openTimeout)

// Config describes a bucket.
type Config struct {
	// Name is the bucket as errors show it, such as "s3://archive".
	Name         string
	Prefix       string
	CreateBucket bool
	MaxMemory    int64
	// DeleteBatch is the most keys that one request deletes.
	DeleteBatch int
	// Credentials tells a user who is denied what to check.
	Credentials string
	// WritesCold means that the service is set to write records in a class that charges for early deletion.
	WritesCold bool
}

type bucket struct {
	service     Service
	name        string
	prefix      string // empty, or ends in a slash
	deleteBatch int
	writesCold  bool
	retries     RetryPolicy
	pool        *parts.Pool
}

// Open returns the store, once the service has shown that it lists the bucket.
func Open(ctx context.Context, service Service, c Config) (store.Store, error) {
	s := &bucket{service: service, name: c.Name, deleteBatch: c.DeleteBatch, writesCold: c.WritesCold, retries: RetryPolicyOf(ctx)}
	if prefix := strings.Trim(c.Prefix, "/"); prefix != "" {
		s.prefix = prefix + "/"
	}
	if err := keys.CheckPrefix(s.prefix); err != nil {
		return nil, fmt.Errorf("open %s: prefix %q: %w", c.Name, c.Prefix, err)
	}
	pool, err := parts.NewPool(c.MaxMemory)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", c.Name, err)
	}
	s.pool = pool
	if err := s.connect(ctx, c.CreateBucket); err != nil {
		return nil, fmt.Errorf("open %s: %w%s", c.Name, err, hint(ctx, err, c))
	}
	return s, nil
}

func (s *bucket) connect(ctx context.Context, create bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, openTimeout, errNoAnswer)
	defer cancel()
	brief := s.retries
	brief.MaxAttempts = openAttempts
	err := s.ping(ctx, brief)
	if !create || !errors.Is(err, store.ErrNoBucket) {
		return err
	}
	err = brief.Do(ctx, func() error { return s.service.CreateBucket(ctx) })
	// Agents start together, so another may have won the race to create it.
	if listErr := s.ping(ctx, brief); listErr == nil || err == nil {
		return listErr
	}
	return fmt.Errorf("create the bucket: %w", err)
}

func (s *bucket) ping(ctx context.Context, p RetryPolicy) error {
	return p.Do(ctx, func() error {
		_, err := s.service.List(ctx, Query{Prefix: s.prefix, Limit: 1})
		return err
	})
}

func hint(ctx context.Context, err error, c Config) string {
	_, advised := errors.AsType[*adviceError](err)
	switch {
	case ctx.Err() != nil || advised:
		return ""
	case errors.Is(err, store.ErrNoBucket):
		return "; check its name and the endpoint, or create it with --create-bucket"
	case errors.Is(err, store.ErrDenied):
		return "; check " + c.Credentials
	case isUntrusted(err):
		return "; name the authority that signed its certificate with ca_file, and check the endpoint's host"
	default:
		return "; check the endpoint's scheme, host and port, and that the service is up"
	}
}

// wrapError adds what was being done, and to which key, to a failure.
func (s *bucket) wrapError(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, store.ErrFull) {
		err = fmt.Errorf("%w; raise the bucket's quota or add capacity, since even deleting needs a small write first", err)
	}
	return fmt.Errorf("%s %s/%s%s: %w", verb, s.name, s.prefix, key, err)
}
