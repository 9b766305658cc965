package remote

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const (
	// rereadAfter catches a change that leaves a file's size and time as they were.
	rereadAfter = time.Minute
	// warnEvery is how often the same fault of a file is logged.
	warnEvery = time.Minute
)

// Rotating is a value that is made from a file, and made again when the file changes.
type Rotating[T any] struct {
	path  string
	build func(content []byte) (T, error)
	log   zerolog.Logger

	mu       sync.Mutex
	value    T
	content  []byte // of which value was made
	seen     fs.FileInfo
	readAt   time.Time
	buildErr error // of the file as it was last read
	warned   string
	warnedAt time.Time
}

// Fixed returns a value that has no file.
func Fixed[T any](value T) *Rotating[T] { return &Rotating[T]{value: value} }

// NewRotating reads the file for the first time. build gets it without a byte order mark, and must
// keep its content out of errors. Later faults go to ctx's logger, or without one to standard error.
func NewRotating[T any](ctx context.Context, path string, build func([]byte) (T, error)) (*Rotating[T], error) {
	log := *zerolog.Ctx(ctx)
	if log.GetLevel() == zerolog.Disabled {
		log = zerolog.New(os.Stderr).With().Timestamp().Logger()
	}
	r := &Rotating[T]{path: path, build: build, log: log}
	return r, r.refresh()
}

// Get returns the newest value. A file that is missing or does not parse, as may
// happen while it is replaced, is logged and leaves the one before it in use.
func (r *Rotating[T]) Get() T {
	if r.path == "" {
		return r.value
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch err := r.refresh(); {
	case err != nil && (err.Error() != r.warned || time.Since(r.warnedAt) >= warnEvery):
		r.warned, r.warnedAt = err.Error(), time.Now()
		r.log.Warn().Err(err).Str("file", r.path).
			Msg("cannot load the store's credentials or CA file; the last good one stays in use")
	case err == nil && r.warned != "":
		r.warned = ""
		r.log.Info().Str("file", r.path).Msg("the store's credentials or CA file loads again")
	}
	return r.value
}

// refresh returns what is wrong with the file as it is now.
func (r *Rotating[T]) refresh() error {
	info, err := os.Stat(r.path)
	if err != nil {
		return err
	}
	if r.unchanged(info) {
		return r.buildErr
	}
	content, err := os.ReadFile(r.path)
	if err != nil {
		return err
	}
	r.seen, r.readAt, r.buildErr = info, time.Now(), nil
	if r.content != nil && bytes.Equal(content, r.content) {
		return nil
	}
	value, err := r.build(bytes.TrimPrefix(content, []byte("\ufeff")))
	if err != nil {
		r.buildErr = fmt.Errorf("%s: %w", r.path, err)
		return r.buildErr
	}
	r.value, r.content = value, content
	return nil
}

func (r *Rotating[T]) unchanged(info fs.FileInfo) bool {
	return r.seen != nil && time.Since(r.readAt) < rereadAfter &&
		os.SameFile(info, r.seen) && info.Size() == r.seen.Size() && info.ModTime().Equal(r.seen.ModTime())
}
