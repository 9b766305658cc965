package brokerlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/segment"
)

const (
	// remoteWait is how long a broker may take over a fetch. Before Kafka 3.8, that also bounds a remote read.
	remoteWait = 5 * time.Second
	// emptyAnswers in a row raise the question whether compaction has left nothing up to the high watermark.
	emptyAnswers = 3
	// networkAttempts are made before the leader is looked up again.
	networkAttempts = 3
	// slowAttempts is after how many failures of one fetch the log tells of them.
	slowAttempts = 6
)

// fetch returns at least one batch from an offset below the high watermark, or none if compaction has left none.
func (l *Log) fetch(ctx context.Context, offset, size int64) (segment.Answer, error) {
	query := cluster.FetchQuery{
		Partition: l.id, LeaderEpoch: l.position.LeaderEpoch, Offset: offset, MaxBytes: int32(size), MaxWait: remoteWait,
	}
	// A remote read that is slow, or over the broker's quota for those, gives an empty answer and no sign of why.
	mayEndEarly := l.Compacted && !l.Tiered
	if mayEndEarly {
		query.MaxWait = 0
	}
	var attempts backoff
	for failures, throttled, empty := 0, 0, 0; ; {
		sent, err := l.reader.fetch(ctx, l.leader, query)
		answer := segment.ParseAnswer(sent.Batches, offset)
		_, refused := errors.AsType[*kerr.Error](err)
		empty++
		if !isEmptyAt(offset, sent, err) {
			empty = 0
		}
		switch {
		case ctx.Err() != nil:
			return segment.Answer{}, ctx.Err()
		case errors.Is(err, cluster.ErrForbidden):
			return answer, fmt.Errorf("reading from the brokers needs Read on topic %s: %w", l.id.Topic, err)
		case errors.Is(err, cluster.ErrOutOfRange) && l.stillLists(ctx, offset):
			err = fmt.Errorf("the offset is in the log, yet the broker cannot find it; its remote storage may lack a segment: %w", err)
		case errors.Is(err, cluster.ErrNotLeader), errors.Is(err, cluster.ErrOutOfRange),
			err != nil && !refused && failures+1 >= networkAttempts:
			return answer, l.noteMoved(l.fetchError(offset, err))
		case err != nil:
		case len(answer.Data) > 0:
			unwrapFirst(ctx, &answer)
			return answer, l.accept(answer, sent.HighWatermark)
		case sent.Throttle > 0: // the pause that it asked for is over
			throttled++
			if throttled == slowAttempts {
				l.log.Warn().Int32("broker", l.leader).Int64("offset", offset).
					Msg("the broker's quota lets no batch through; waiting, though it may be too low for this one")
			}
			continue
		case answer.Partial > int64(query.MaxBytes) && answer.Partial <= maxBatchBytes:
			query.MaxBytes = int32(answer.Partial)
			continue
		case sent.HighWatermark >= 0 && sent.HighWatermark <= offset: // a new leader's can lag for a moment
			err = cluster.ErrNotReady
		case mayEndEarly && empty >= emptyAnswers && l.lacksLastOffset(ctx, query, sent.HighWatermark):
			return answer, nil
		default:
			err = errors.New("it sends no whole batch; if the topic has tiered storage, the broker's log may say why")
		}
		failures++
		if failures == slowAttempts {
			l.log.Warn().Err(err).Int32("broker", l.leader).Int64("offset", offset).Msg("cannot fetch; trying again")
		}
		if !attempts.wait(ctx) {
			return segment.Answer{}, l.fetchError(offset, cmp.Or(ctx.Err(), err))
		}
	}
}

// isEmptyAt reports whether a broker has sent nothing from below its high watermark, and given no reason.
func isEmptyAt(offset int64, sent cluster.FetchAnswer, err error) bool {
	return err == nil && len(sent.Batches) == 0 && sent.Throttle == 0 && offset < sent.HighWatermark
}

// lacksLastOffset checks an empty answer. A broker passes over what compaction has
// removed, so if it has a batch at the end of the log, it has held that or another back.
func (l *Log) lacksLastOffset(ctx context.Context, query cluster.FetchQuery, highWatermark int64) bool {
	query.Offset, query.MaxBytes = highWatermark-1, minFetchBytes
	sent, err := l.reader.fetch(ctx, l.leader, query)
	return isEmptyAt(query.Offset, sent, err)
}

// stillLists reports whether the leader is as it was listed, and has offset between its log start and high watermark.
func (l *Log) stillLists(ctx context.Context, offset int64) bool {
	positions, err := l.reader.node(l.leader).Positions(ctx, []cluster.Partition{l.id})
	now := positions[l.id]
	return err == nil && now.Err == nil && now.LeaderEpoch == l.position.LeaderEpoch &&
		now.LogStart <= offset && offset < now.HighWatermark
}

// unwrapFirst finds where the first batch starts if it is an old compressed message, whose header has only
// its last offset. That shows a log start inside it, or a hole before it. A scan finds any damage.
func unwrapFirst(ctx context.Context, answer *segment.Answer) {
	for batch := range segment.Split(answer.Data, 0) {
		if batch.IsLegacy() && batch.Codec() != kgo.CodecNone {
			_ = segment.NewDecoder(0).Stamps(ctx, batch, 0, func(first segment.Stamp) bool {
				answer.First.First = first.Offset
				return false
			})
		}
		break
	}
}

func (l *Log) fetchError(offset int64, err error) error {
	return fmt.Errorf("fetch offset %d from broker %d: %w", offset, l.leader, err)
}

func (l *Log) accept(answer segment.Answer, highWatermark int64) error {
	if answer.Broken != nil {
		return nil // a scan finds the damage
	}
	if answer.End > highWatermark {
		return fmt.Errorf("broker %d sent a batch that ends at offset %d, past its high watermark, %d; its log may be damaged",
			l.leader, answer.End, highWatermark)
	}
	if answer.Cleaned {
		l.cleaned.Store(true)
	}
	return nil
}
