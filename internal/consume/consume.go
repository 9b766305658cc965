// Package consume reads one topic to its end, from the archive alone or from the
// archive and the brokers as one log. It is the logic of `sediment consume`.
//
// It makes its own fetches, because a client's consumer does not tell when it has
// passed offsets that have no record to deliver, and so when it has reached the end.
package consume

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/archivebroker"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// discoverInterval is how often Follow checks for new partitions.
	discoverInterval = 2 * time.Second
	// retryTimeout is how long the brokers may fail. It is longer than an election.
	retryTimeout  = time.Minute
	retryInterval = 250 * time.Millisecond
)

// Unset is the value of [Options.Offset] or [Options.Timestamp] that chooses nothing.
const Unset = -1

// The values of [Options.Reset], which are those of Kafka's auto.offset.reset.
const (
	ResetEarliest = "earliest"
	ResetLatest   = "latest"
	ResetNone     = "none"
)

// Options say what to read. Most are the command's flags of the same name.
type Options struct {
	// Archive is read alone. If it is nil, the settings' brokers and store are read.
	Archive *manifest.Archive

	Topic, TopicID, Group string
	Diverged              int
	// Partitions are all of them if it is empty.
	Partitions []int32
	// Offset or Timestamp, in Kafka's milliseconds, is where each partition starts.
	Offset, Timestamp int64
	Reset             string
	// RequireGroupOffsets makes a partition for which the group has no offset an error.
	RequireGroupOffsets bool
	// StopAtTruncation makes it an error that the log no longer has records that were read.
	StopAtTruncation      bool
	Count                 int64
	Follow, ReadCommitted bool

	Printer Printer
	Log     zerolog.Logger
}

// Printer takes the records.
type Printer interface {
	// Print must not keep the record.
	Print(*Record) error
	// Flush must fail once any write has failed, so that a group never commits what was not written.
	Flush() error
}

// session is one call of [Run].
type session struct {
	Options
	settings *config.Settings
	// client is set with brokers, and local without.
	client *kgo.Client
	local  *archivebroker.LocalClient
	group  *membership // nil without a group
	causes readCauses

	id      [16]byte
	leaders map[int32]leader
	// initialPartitions is how many partitions the topic had at the start.
	initialPartitions int32
	discovered        time.Time
	// discoverFailures counts the store's failures in a row.
	discoverFailures int

	// cursors has the partitions that have been started, finished or not.
	cursors map[int32]*cursor
	// advanced means that the last fetch moved a cursor.
	advanced bool
	decoder  *segment.Decoder
}

// Run prints records until it has printed Count or, without Follow, has reached
// the end that each partition had at the start.
func Run(ctx context.Context, settings *config.Settings, options Options) error {
	s := &session{Options: options, settings: settings}
	s.cursors, s.decoder = map[int32]*cursor{}, segment.NewDecoder(settings.MaxRecordBytes)
	if s.hasBrokers() {
		return s.readBothTiers(ctx)
	}
	return s.readArchive(ctx)
}

func (s *session) hasBrokers() bool { return s.Archive == nil }

func (s *session) run(ctx context.Context) (err error) {
	poll := s.poll
	if s.group != nil {
		poll = s.pollInGroup
	}
	for done := false; !done && err == nil; {
		done, err = s.withRetries(ctx, poll)
	}
	return err
}

// poll makes one fetch. Partitions that can be read go on beside those that cannot.
func (s *session) poll(ctx context.Context) (done bool, _ error) {
	var discoverErr error
	if s.discovered.IsZero() || s.Follow && time.Since(s.discovered) > discoverInterval {
		discoverErr = s.countDiscoverFailure(s.discover(ctx))
		if discoverErr != nil && !is[retriableError](discoverErr) {
			return false, discoverErr
		}
		s.discovered = time.Now()
	}
	fetchErr := s.fetch(ctx)
	if err := s.Printer.Flush(); err != nil {
		return false, err
	}
	if fetchErr == nil && s.Count > 0 {
		fetchErr = discoverErr
	}
	return s.Count == 0 || !s.Follow && len(s.unfinished()) == 0, fetchErr
}

// withRetries repeats a poll while its error is retriable, and finds the leaders again each time.
func (s *session) withRetries(ctx context.Context, poll func(context.Context) (bool, error)) (done bool, _ error) {
	try := func() (bool, error) {
		done, err := poll(ctx)
		if !is[retriableError](err) || ctx.Err() != nil {
			return done, backoff.Permanent(err)
		}
		s.Log.Warn().Err(err).Msg("a request failed; trying again")
		s.discovered = time.Time{}
		return false, err
	}
	// The first try is outside the time limit: it may long have waited for a slow reader of the output.
	done, err := try()
	if err == nil || is[*backoff.PermanentError](err) {
		return done, errors.Unwrap(err)
	}
	limit := retryTimeout
	if s.Follow {
		limit = 0 // none
	}
	interval := backoff.NewConstantBackOff(retryInterval)
	done, err = backoff.Retry(ctx, try, backoff.WithBackOff(interval), backoff.WithMaxElapsedTime(limit))
	if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return false, ctx.Err() // Retry returns the cause, which is a signal
	}
	return done, err
}
