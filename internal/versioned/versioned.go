// Package versioned stores JSON records that state their format, and changes
// them only by conditional write. Manifests, the catalog, saved group offsets
// and restore plans are all such records.
package versioned

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sediment-kafka/sediment/store"
)

// MaxAttempts is how often a writer tries before it gives way to others.
const MaxAttempts = 20

var (
	// ErrNewerFormat means that a later release wrote the record.
	ErrNewerFormat = errors.New("written by a newer release of Sediment")
	// ErrDamaged means that an object is not what was written.
	ErrDamaged = errors.New("damaged")
)

// Codec reads and writes records of type R, which has a JSON field "format".
type Codec[R any] struct {
	// Format is the newest that this release knows.
	Format int
	// Check returns an error if a record breaks a rule of the format.
	Check func(*R) error
	// Remedy, if set, tells the user what to do about a damaged record.
	Remedy error
}

// Damaged returns the [ErrDamaged] for the record at key.
func (c Codec[R]) Damaged(key string, cause error) error {
	if c.Remedy != nil {
		cause = fmt.Errorf("%w; %w", cause, c.Remedy)
	}
	return fmt.Errorf("%s is %w: %w", key, ErrDamaged, cause)
}

// Decode reads the format first, since a newer one may change any other field.
// With an error it returns the zero record.
func (c Codec[R]) Decode(key string, data []byte) (R, error) {
	var r, zero R
	var header struct {
		Format int `json:"format"`
	}
	switch err := json.Unmarshal(data, &header); {
	case err != nil:
		return zero, c.Damaged(key, err)
	case header.Format > c.Format:
		return zero, fmt.Errorf("%s has format %d, and this release knows format %d: %w; upgrade",
			key, header.Format, c.Format, ErrNewerFormat)
	case header.Format < 1:
		return zero, c.Damaged(key, errors.New("it states no format"))
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return zero, c.Damaged(key, err)
	}
	switch err := c.Check(&r); {
	case errors.Is(err, ErrNewerFormat):
		return zero, fmt.Errorf("%s: %w; upgrade", key, err)
	case err != nil:
		return zero, c.Damaged(key, err)
	}
	return r, nil
}

// Encode refuses a record that fails its check.
func (c Codec[R]) Encode(r *R) ([]byte, error) {
	if err := c.Check(r); err != nil {
		return nil, fmt.Errorf("refusing to write a broken record: %w", err)
	}
	data, err := json.Marshal(r)
	if err != nil {
		return nil, fmt.Errorf("encode a record: %w", err)
	}
	return append(data, '\n'), nil
}

// Load reads the record at key. The error is [store.ErrNotFound] if there is
// none. A damaged record still has its version, so that Save can replace it.
func (c Codec[R]) Load(ctx context.Context, s store.Store, key string) (r R, _ store.Version, _ error) {
	data, version, err := s.Get(ctx, key)
	if err != nil {
		return r, store.Absent, fmt.Errorf("read %s: %w", key, err)
	}
	r, err = c.Decode(key, data)
	return r, version, err
}

// Save writes r if key is at the expected version. When the store's answer is
// lost, or is a conflict with the request's own first attempt, reading the key
// back shows what happened. [store.ErrConflict] then means "load and try again".
func (c Codec[R]) Save(ctx context.Context, s store.Store, key string, r *R, expected store.Version) (store.Version, error) {
	data, err := c.Encode(r)
	if err != nil {
		return "", fmt.Errorf("%s: %w", key, err)
	}
	version, err := s.PutIf(ctx, key, data, expected)
	if err == nil {
		return version, nil
	}
	stored, version, readErr := s.Get(ctx, key)
	switch {
	case readErr == nil && bytes.Equal(stored, data):
		return version, nil
	case readErr == nil && version != expected:
		err = store.ErrConflict
	}
	return "", fmt.Errorf("commit %s: %w", key, err)
}

// Update loads a record, changes it, and saves it if it differs. Where there is
// no record, change gets a zero one. change runs again after each conflict.
func (c Codec[R]) Update(ctx context.Context, s store.Store, key string, change func(*R) error) (R, error) {
	return Retry(ctx, func() (R, error) {
		r, err := c.updateOnce(ctx, s, key, change)
		if errors.Is(err, store.ErrConflict) {
			return r, err
		}
		return r, backoff.Permanent(err)
	})
}

func (c Codec[R]) updateOnce(ctx context.Context, s store.Store, key string, change func(*R) error) (R, error) {
	r, version, err := c.Load(ctx, s, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return r, err
	}
	// Records have nothing that JSON cannot encode, and Save checks the one it writes.
	before, _ := json.Marshal(&r)
	if err := change(&r); err != nil {
		return r, err
	}
	if after, _ := json.Marshal(&r); bytes.Equal(before, after) {
		return r, nil
	}
	_, err = c.Save(ctx, s, key, &r, version)
	return r, err
}

// Retry repeats a write that other writers keep getting ahead of, until its error
// is nil or [backoff.Permanent]. The pauses are random, so that the writers part.
func Retry[T any](ctx context.Context, write backoff.Operation[T]) (T, error) {
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 5 * time.Millisecond, MaxInterval: 500 * time.Millisecond, Multiplier: 2, RandomizationFactor: 1,
	}
	return backoff.Retry(ctx, write,
		backoff.WithBackOff(pauses), backoff.WithMaxTries(MaxAttempts), backoff.WithMaxElapsedTime(0))
}
