package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sediment-kafka/sediment/consumer"
	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/archivebroker"
	"github.com/sediment-kafka/sediment/internal/config"
)

// readBothTiers reads through a relay in this process.
func (s *session) readBothTiers(ctx context.Context) (err error) {
	// Whoever names a compacted topic here is not a stream processor that rebuilds its state.
	read := s.settings.Topic(s.Topic).Read
	tier, err := consumer.Open(ctx, s.settings.Store, consumer.Options{
		SkipGaps: s.settings.OnGap == config.GapSkip, ReadRate: s.settings.ReadRate, CacheBytes: s.settings.ReadCache,
		MaxRecordBytes: s.settings.MaxRecordBytes, ReadOnce: true, OnError: s.onTierError,
		Mode: consumer.Mode(s.settings.Mode), Cluster: s.settings.Cluster, IdentityFiles: s.settings.IdentityFiles,
		TLS:     s.settings.Client.TLS(),                  // the user signs in as themself
		GapWait: max(s.settings.GapWait, time.Nanosecond), // zero would mean the library's default
		Topics:  map[string]bool{s.Topic: read == nil || *read},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, tier.Close()) }()
	options := append(s.settings.Client.SASL(),
		kgo.SeedBrokers(s.settings.Brokers...), kgo.Dialer(tier.Dial), kgo.ClientID("sediment"),
		kgo.DisableClientMetrics(), kgo.RequestTimeoutOverhead(time.Minute), kgo.RequestRetries(2))
	if s.Group != "" {
		s.group = &membership{assigned: map[int32]bool{}}
		options = append(options, s.group.clientOptions(s.Group, s.Topic)...)
	}
	s.client, err = kgo.NewClient(options...)
	if err != nil {
		return err
	}
	defer s.client.Close()
	return s.run(ctx)
}

// readArchive asks a brokerless server in this process directly, which spares each record a copy.
func (s *session) readArchive(ctx context.Context) error {
	options := s.settings.ReaderOptions()
	options.ReadOnce, options.ReadsAll = true, s.Count == math.MaxInt64
	options.TopicID, options.Diverged = s.TopicID, s.Diverged
	reader := archive.NewReader(s.Archive, options)
	defer reader.Close()
	topic, err := s.findTopic(ctx, reader)
	if err != nil {
		return err
	}
	reader.KeepTopic(topic) // or a topic that is created again would take over midway
	broker, err := archivebroker.New(reader, archivebroker.Options{OnError: s.onTierError})
	if err != nil {
		return err
	}
	s.local = broker.NewLocalClient()
	err = s.run(ctx)
	s.local.Close()
	return errors.Join(err, broker.Close())
}

// anyBroker returns where to ask for metadata.
func (s *session) anyBroker() kmsg.Requestor {
	if s.hasBrokers() {
		return s.client
	}
	return s.local
}

func (s *session) broker(node int32) kmsg.Requestor {
	if s.hasBrokers() {
		return s.client.Broker(int(node))
	}
	return s.local
}

func (s *session) onTierError(err error) {
	if errors.Is(err, consumer.ErrWaiting) {
		s.Log.Warn().Msg(err.Error())
	} else {
		s.causes.record(err)
	}
}

// findTopic asks the catalog itself, since Kafka's protocol cannot suggest other names.
func (s *session) findTopic(ctx context.Context, reader *archive.Reader) (archive.Topic, error) {
	topic, err := reader.Topic(ctx, s.Topic)
	elsewhere := func() string {
		return archive.Elsewhere(ctx, s.Archive, func(name, id string) bool {
			return name == s.Topic && (s.TopicID == "" || id == s.TopicID)
		})
	}
	switch {
	case errors.Is(err, archive.ErrUnknownTopic):
		err = fmt.Errorf("%w%s", err, elsewhere())
	case err != nil:
	case s.TopicID != "" && topic.ID != s.TopicID:
		err = fmt.Errorf("topic %s has no incarnation with id %s%s", s.Topic, s.TopicID,
			cmp.Or(elsewhere(), "; 'sediment ls' shows the ids"))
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
