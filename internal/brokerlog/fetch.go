package brokerlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/segment"
)

const (
	// remoteWait is how long a broker may take over a fetch. Before Kafka 3.8, that also bounds a remote read.
	remoteWait = 5 * time.Second
	// emptyAnswers in a row show that compaction has left nothing up to the high watermark.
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
	if l.Compacted { // Kafka keeps nothing remotely of such a topic.
		query.MaxWait = 0
	}
	var attempts backoff
	for failures, throttled, empty := 0, 0, 0; ; {
		sent, err := l.reader.fetch(ctx, l.leader, query)
		answer := segment.ParseAnswer(sent.Batches, offset)
		_, refused := errors.AsType[*kerr.Error](err)
		switch {
		case ctx.Err() != nil:
			return segment.Answer{}, ctx.Err()
		case errors.Is(err, cluster.ErrForbidden):
			return answer, fmt.Errorf("reading from the brokers needs Read on topic %s: %w", l.id.Topic, err)
		case errors.Is(err, cluster.ErrNotLeader), errors.Is(err, cluster.ErrOutOfRange),
			err != nil && !refused && failures+1 >= networkAttempts:
			return answer, l.noteMoved(l.fetchError(offset, err))
		case err != nil:
		case len(answer.Data) > 0:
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
		default:
			if len(sent.Batches) == 0 {
				empty++
			}
			if l.Compacted && empty == emptyAnswers {
				return answer, nil
			}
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
