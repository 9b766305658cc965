package consume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/consumer"
	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/config"
)

// openTier opens what the Kafka client dials.
func (s *session) openTier(ctx context.Context) (*consumer.Tier, error) {
	o := consumer.Options{
		SkipGaps: s.settings.OnGap == config.GapSkip, ReadRate: s.settings.ReadRate, CacheBytes: s.settings.ReadCache,
		MaxRecordBytes: s.settings.MaxRecordBytes, ReadOnce: true, OnError: s.onTierError,
	}
	if s.hasBrokers() {
		// The user signs in as themself, so the connections carry the client certificate.
		o.Mode, o.Cluster, o.TLS = consumer.Mode(s.settings.Mode), s.settings.Cluster, s.settings.Client.TLS()
		o.GapWait = max(s.settings.GapWait, time.Nanosecond) // zero would mean the library's default
		// Whoever names a compacted topic here is not a stream processor that rebuilds its state.
		read := s.settings.Topic(s.Topic).Read
		o.Topics = map[string]bool{s.Topic: read == nil || *read}
		return consumer.Open(ctx, s.settings.Store, o)
	}
	topic, err := s.findTopic(ctx)
	if err != nil {
		return nil, err
	}
	// The id keeps a topic that is created again from taking over midway.
	o.Store, o.Cluster, o.TopicID, o.Diverged = s.Archive.Store(), s.Archive.Cluster(), topic.ID, s.Diverged
	return consumer.Open(ctx, "", o)
}

func (s *session) onTierError(err error) {
	if errors.Is(err, consumer.ErrWaiting) {
		s.Log.Warn().Msg(err.Error())
	} else {
		s.causes.record(err)
	}
}

// findTopic asks the catalog itself, since Kafka's protocol cannot suggest other names.
func (s *session) findTopic(ctx context.Context) (archive.Topic, error) {
	reader := archive.NewReader(s.Archive, archive.ReaderOptions{TopicID: s.TopicID})
	defer reader.Close()
	topic, err := reader.Topic(ctx, s.Topic)
	switch {
	case err != nil:
	case s.TopicID != "" && topic.ID != s.TopicID:
		err = fmt.Errorf("topic %s has no incarnation with id %s; 'sediment ls' shows the ids", s.Topic, s.TopicID)
	case s.Diverged > 0:
		err = s.warnOfOtherLayers(ctx, reader, topic)
	}
	return topic, err
}

// warnOfOtherLayers says where this run shows nothing, or not all that has diverged.
func (s *session) warnOfOtherLayers(ctx context.Context, reader *archive.Reader, topic archive.Topic) error {
	layers := make([]int, topic.Partitions+1) // one more, so that it has a largest
	var loads errgroup.Group
	loads.SetLimit(32)
	for p := range topic.Partitions {
		if s.wants(p) {
			loads.Go(func() (err error) {
				layers[p], err = reader.DivergedLayers(ctx, topic.Partition(p))
				return err
			})
		}
	}
	if err := loads.Wait(); err != nil {
		return err
	}
	switch most := slices.Max(layers); {
	case most < s.Diverged:
		s.Log.Warn().Int("layers", most).Msgf("nothing has diverged in layer %d", s.Diverged)
	case most > s.Diverged:
		s.Log.Warn().Int("layers", most).
			Msgf("cuts overlap, so some offsets have further records; read them with --diverged=%d", s.Diverged+1)
	}
	return nil
}
