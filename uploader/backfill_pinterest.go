package uploader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sediment-kafka/sediment/internal/brokerlog"
	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/pinterest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// FromPinterest returns the source that reads a bucket of Pinterest's uploader. With [Options.Brokers] each history
// joins the live topic's incarnation. Without, it gets one of its own, which is older than any other of its name.
// separateName means that [Options.Cluster] was chosen for the archive alone, and not to choose in the bucket.
func FromPinterest(bucket *pinterest.Bucket, choice pinterest.Choice, separateName bool) BackfillSource {
	return &fromPinterest{bucket: bucket, choice: choice, separateName: separateName}
}

type fromPinterest struct {
	bucket       *pinterest.Bucket
	choice       pinterest.Choice
	separateName bool
	// reader is nil without brokers.
	reader    *brokerlog.Reader
	clusterID string
}

func (s *fromPinterest) find(ctx context.Context, b *backfill) (found sourceContents, err error) {
	var live map[string]cluster.TopicMetadata
	if len(b.options.Brokers) > 0 {
		if live, err = s.connect(ctx, b); err != nil {
			return found, err
		}
	}
	found.clusterID = s.clusterID
	if err := s.chooseArchive(ctx, &b.options); err != nil {
		return found, err
	}
	topics := map[string]*pinterestTopic{}
	for _, p := range s.bucket.Partitions {
		id := layout.Partition{Topic: p.Topic, TopicID: cmp.Or(live[p.Topic].ID, pinterest.TopicID), Index: p.Index}
		if !b.matches(id.Topic, id.TopicID) {
			continue
		}
		if err := checkLive(live, id); err != nil {
			found.unreadable = append(found.unreadable, Backfilled{Partition: id, Path: p.Folders[0], Err: err})
			continue
		}
		if topics[p.Topic] == nil {
			topics[p.Topic] = &pinterestTopic{
				describe: sync.OnceValues(func() (*cluster.Topic, error) { return b.describe.incarnation(ctx, id) }),
				check:    sync.OnceValues(func() ([]string, error) { return checkOtherIncarnations(ctx, b, id) }),
			}
		}
		found.logs = append(found.logs, &pinterestLog{
			source: s, id: id, folder: p.Folders[0], work: s.bucket.Import(p, s.choice), topic: topics[p.Topic],
		})
	}
	return found, s.checkFound(found)
}

// checkLive refuses a partition that the brokers lack. live is nil without brokers.
func checkLive(live map[string]cluster.TopicMetadata, id layout.Partition) error {
	topic, hasTopic := live[id.Topic]
	switch _, hasPartition := topic.Leaders[id.Index]; {
	case live == nil || hasPartition:
		return nil
	case !hasTopic:
		return errors.New("the brokers have no such topic, or may not describe it; import a deleted topic without --brokers")
	}
	return cmp.Or(topic.Err, fmt.Errorf("the live topic has %d partitions, so this is of an earlier topic of that name; "+
		"import it without --brokers", len(topic.Leaders)))
}

// checkFound refuses a bucket of which nothing is chosen, or nothing is live.
func (s *fromPinterest) checkFound(found sourceContents) error {
	isLive := func(r Backfilled) bool { return r.TopicID != pinterest.TopicID }
	switch {
	case len(found.logs) > 0 || slices.ContainsFunc(found.unreadable, isLive):
		return nil
	case len(found.unreadable) > 0:
		return fmt.Errorf("the brokers have none of the chosen topics of the bucket's cluster %s, such as %s: "+
			"it may be another cluster's; import deleted topics without --brokers", s.bucket.Cluster, found.unreadable[0].Topic)
	}
	return fmt.Errorf("no topic of the bucket's cluster %s, such as %s, matches --topic and the settings' rules",
		s.bucket.Cluster, s.bucket.Partitions[0].Topic)
}

// comparisonMemory keeps fetches small, since most are for one batch.
const comparisonMemory = 4 << 20

// connect returns the live topics by name.
func (s *fromPinterest) connect(ctx context.Context, b *backfill) (map[string]cluster.TopicMetadata, error) {
	client, clusterID, err := b.connect(ctx, "")
	if err != nil {
		return nil, err
	}
	o := &b.options
	s.clusterID = clusterID
	s.reader, err = brokerlog.NewReader(client, clusterID, brokerlog.Options{
		Brokers: o.Brokers, ClientOptions: o.ClientOptions, Rate: o.UploadRate, Memory: comparisonMemory,
	})
	if err != nil {
		return nil, err
	}
	b.atEnd(s.reader.Close)
	metadata, err := client.Metadata(ctx)
	topics := map[string]cluster.TopicMetadata{}
	for _, topic := range metadata.Topics {
		topics[topic.Name] = topic
	}
	return topics, err
}

// chooseArchive sets the archive's name. One --cluster names both the bucket's
// cluster and the archive, and must not start a second archive beside the agents'.
func (s *fromPinterest) chooseArchive(ctx context.Context, o *BackfillOptions) error {
	named := o.Cluster != ""
	if s.reader == nil {
		o.Cluster = cmp.Or(o.Cluster, s.bucket.Cluster)
	}
	// With brokers and no name, the cluster's id finds the archive. Without them, a name is all there is.
	settled := named == (s.reader == nil) || named && s.separateName
	if o.Store == nil || settled {
		return nil
	}
	archives, err := manifest.OpenAll(ctx, o.Store)
	switch {
	case err != nil || len(archives) == 0:
		return err
	case slices.ContainsFunc(archives, func(a *manifest.Archive) bool { return a.Cluster() == o.Cluster }):
	case s.reader == nil:
		return fmt.Errorf("the store has archive %q, and none named %q; give --brokers to join the live topics, "+
			"or name the archive with --cluster NAME --pinterest-cluster %s", archives[0].Cluster(), o.Cluster, s.bucket.Cluster)
	case slices.ContainsFunc(archives, func(a *manifest.Archive) bool { return a.ClusterID() == s.clusterID }):
		o.Cluster = ""
	}
	return nil
}

// pinterestTopic is what a topic's partitions find out only once.
type pinterestTopic struct {
	describe func() (*cluster.Topic, error)
	check    func() (warning []string, _ error)
}

// pinterestLog is a partition in the bucket, as a [sourceLog].
type pinterestLog struct {
	source *fromPinterest
	id     layout.Partition
	folder string
	work   *pinterest.Import
	topic  *pinterestTopic
	live   *brokerlog.Log // nil without brokers
}

func (l *pinterestLog) identify() (layout.Partition, string) { return l.id, l.folder }

// created keeps an import that has no topic id from ever being the incarnation that a name means, if there is another.
func (l *pinterestLog) created() time.Time {
	if l.source.reader == nil {
		return time.Unix(0, 0)
	}
	return time.Now()
}

// pinterestSource is an [ingest.Source].
type pinterestSource struct {
	*pinterest.Log
	backfillTopic
}

func (l *pinterestLog) estimate(ctx context.Context, p *partitionBackfill) error {
	if !p.backfill.options.DryRun {
		outline, err := l.work.Outline(ctx)
		if err != nil {
			return err
		}
		p.listed = logListing{pinterestSource{Log: outline}, outline.Bound, outline.Segments().Start()}
		_, ranges, err := p.planListed(ctx)
		for _, r := range ranges {
			p.result.Bytes += r.Segment.Size
		}
		return err
	}
	return l.withHistory(ctx, p, func(ingest.Fence) error {
		m, ranges, err := p.planListed(ctx)
		if hidden := p.result.BelowLogStart; err == nil && hidden.Len() > 0 && p.backfill.options.IncludeDeleted {
			ranges = append(ranges, p.listed.source.Segments().Cover(m.Floor, hidden)...)
			p.result.BelowLogStart = manifest.Range{}
		}
		p.count(ranges)
		return err
	})
}

func (l *pinterestLog) copy(ctx context.Context, p *partitionBackfill) error {
	return l.withHistory(ctx, p, func(fence ingest.Fence) error {
		partition, err := p.copyListed(ctx, fence)
		if err != nil || p.result.BelowLogStart.Len() == 0 || !p.backfill.options.IncludeDeleted {
			return err
		}
		if lowered, err := partition.RevealBelowLogStart(ctx); !lowered {
			return err
		}
		_, err = p.copyListed(ctx, fence)
		return err
	})
}

// withHistory examines the partition, and calls use if it has a history to import. It does
// both again if the bucket, the archive or the live log changes, and reports what it found last.
func (l *pinterestLog) withHistory(ctx context.Context, p *partitionBackfill, use func(ingest.Fence) error) error {
	warning, err := l.topic.check()
	if err != nil {
		return err
	}
	var leftOut error
	err = p.replan(ctx, func() error {
		log, fence, err := l.examine(ctx, p)
		if err == nil {
			p.result.Notes, leftOut = slices.Concat(warning, log.Notes), log.Err
		}
		if err == nil && len(log.Segments()) > 0 {
			err = use(fence)
		}
		if errors.Is(err, brokerlog.ErrMoved) || errors.Is(err, brokerlog.ErrHole) {
			return fmt.Errorf("%w: %w", manifest.ErrStale, err)
		}
		return err
	})
	return errors.Join(leftOut, err)
}

// examine also sets p's listing.
func (l *pinterestLog) examine(ctx context.Context, p *partitionBackfill) (*pinterest.Log, ingest.Fence, error) {
	var archived *manifest.Partition
	if p.backfill.archive != nil {
		archived = p.backfill.archive.Partition(l.id)
	}
	var topic backfillTopic
	var fence ingest.Fence = ingest.NoFence(manifest.NoEpoch)
	log, err := l.work.Examine(ctx, archived, func() (_ *pinterest.Live, err error) {
		if l.source.reader == nil {
			return nil, nil
		}
		if topic.described, err = l.topic.describe(); err != nil {
			return nil, err
		}
		if l.live == nil { // The error has it look for the leader.
			l.live = l.source.reader.Log(cluster.Partition(l.id), -1, cluster.Position{Err: cluster.ErrNotReady}, p.log)
			l.live.Configure(topic.described)
		}
		if err := l.live.List(ctx); err != nil {
			return nil, err
		}
		fence = l.live.Fence()
		return &pinterest.Live{
			Range: l.live.Offsets(), Epoch: fence.Epoch(), Compacted: l.live.Compacted, Segments: l.live.Source(ctx, topic).Segments(),
		}, nil
	})
	if err == nil {
		p.listed = logListing{source: pinterestSource{log, topic}, bound: log.Bound, logStart: log.Segments().Start()}
	}
	return log, fence, err
}

// checkOtherIncarnations keeps an import that has no topic id from undoing an erasure or an encryption
// of the same name, whose records it may have. Any other import is only warned of an erasure in that one.
func checkOtherIncarnations(ctx context.Context, b *backfill, id layout.Partition) (warning []string, _ error) {
	if b.archive == nil {
		return nil, nil
	}
	s, archive := b.archive.Store(), b.archive.Cluster()
	for object, err := range s.List(ctx, layout.TopicsPrefix(archive)+id.Topic+"/") {
		if err != nil {
			return nil, fmt.Errorf("list the catalog: %w", err)
		}
		_, otherID, ok := layout.ParseTopicKey(archive, object.Key)
		if !ok || (otherID == pinterest.TopicID) == (id.TopicID == pinterest.TopicID) {
			continue
		}
		other := layout.Partition{Topic: id.Topic, TopicID: otherID}
		switch erased, err := erasure.Exist(ctx, s, archive, other); {
		case err != nil:
			return nil, err
		case erased && otherID == pinterest.TopicID:
			warning = []string{"records were erased from the earlier import without --brokers; run that erasure again"}
		case erased:
			return nil, fmt.Errorf("records were erased from the topic with id %s, and an import without --brokers would bring "+
				"them back; give --brokers, or import under a new --cluster and erase them there", otherID)
		}
		if err := ingest.CheckEncoding(ctx, b.archive, other, b.encoding(id.Topic)); err != nil {
			return nil, err
		}
	}
	return warning, nil
}
