package access

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/versioned"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// broker is one broker. See [cluster.Node].
type broker interface {
	ACLs(ctx context.Context) (kadm.DescribedACLs, error)
	Quotas(ctx context.Context) (kadm.DescribedClientQuotas, error)
	UnknownTopics(ctx context.Context, names []string) (map[string]bool, error)
}

// brokers is the archive's cluster.
type brokers interface {
	live(ctx context.Context) ([]int32, error)
	node(id int32) broker
}

type kafka struct {
	client    *cluster.Client
	clusterID string
}

func (k kafka) live(ctx context.Context) ([]int32, error) {
	return k.client.LiveBrokers(ctx, k.clusterID)
}

func (k kafka) node(id int32) broker { return k.client.Node(k.clusterID, id) }

// Saver saves the cluster's ACLs and quotas. The live brokers take turns by the clock, one in each
// interval, so that a broker with no agent, or with one that is denied, costs only its own turn.
type Saver struct {
	archive  *manifest.Archive
	brokers  brokers
	nodes    func() []int32
	log      zerolog.Logger
	interval time.Duration

	failing, warned bool
}

// NewSaver returns a saver for the turns of the brokers whose ids nodes returns at the time.
func NewSaver(
	a *manifest.Archive, client *cluster.Client, nodes func() []int32, log zerolog.Logger, interval time.Duration,
) *Saver {
	return &Saver{archive: a, brokers: kafka{client, a.ClusterID()}, nodes: nodes, log: log, interval: interval}
}

// Run works until ctx ends. It logs the first of a run of failures. With an interval of 0 it does nothing.
func (s *Saver) Run(ctx context.Context) {
	for ticks := time.Tick(s.interval); ticks != nil; {
		// Other parts of the agent report brokers that do not answer.
		if t, ours := s.turn(ctx); ours {
			s.save(ctx, t)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// turn is the broker to ask, and another that must agree before anything is written: a broker
// that lags behind the controller lists what was, and one that is starting may list a part.
type turn struct{ own, witness broker }

func (s *Saver) turn(ctx context.Context) (_ turn, ours bool) {
	slot := time.Now().UnixNano() / int64(s.interval)
	nodes := s.nodes()
	if len(nodes) == 0 {
		return turn{}, false
	}
	live, err := s.brokers.live(ctx)
	if err != nil {
		return turn{}, false
	}
	i := int(slot % int64(len(live)))
	return turn{s.brokers.node(live[i]), s.brokers.node(live[(i+1)%len(live)])}, slices.Contains(nodes, live[i])
}

func (s *Saver) save(ctx context.Context, t turn) {
	var lacks []string
	var failures []error
	for _, part := range []struct {
		needs string
		save  func(context.Context, turn) error
	}{{"Describe", s.saveACLs}, {"DescribeConfigs", s.saveQuotas}} {
		switch err := part.save(ctx, t); {
		case errors.Is(err, kerr.SecurityDisabled), errors.Is(err, store.ErrConflict):
		case errors.Is(err, kerr.ClusterAuthorizationFailed):
			lacks = append(lacks, part.needs)
		case err != nil:
			failures = append(failures, err)
		}
	}
	if len(lacks) > 0 && !s.warned {
		s.warned = true
		s.log.Warn().Strs("lacks", lacks).Msg("the agent cannot save both ACLs and client quotas for a restore; " +
			"allow Describe on the cluster for ACLs, and DescribeConfigs on the cluster for quotas")
	}
	if len(failures) > 0 && ctx.Err() == nil && !s.failing {
		s.log.Warn().Err(errors.Join(failures...)).Msg("cannot save ACLs and client quotas; trying again")
	}
	s.failing = len(failures) > 0
}

func (s *Saver) saveACLs(ctx context.Context, t turn) error {
	listed, err := t.own.ACLs(ctx)
	if err != nil {
		return err
	}
	acls, key := aclsOf(listed), layout.ACLsKey(s.archive.Cluster())
	saved, version, err := read(ctx, s, aclCodec, key)
	if err != nil {
		return err
	}
	if saved.settled() && slices.Equal(saved.ACLs, acls) && len(saved.Removed) == 0 {
		return nil
	}
	archive, now, err := s.circumstances(ctx)
	if err != nil || archive.Rewound != "" {
		return err
	}
	next := saved.merge(acls, now)
	var gone map[string]bool
	if topics := next.undecided(); len(topics) > 0 {
		if gone, err = t.own.UnknownTopics(ctx, topics); err != nil {
			return err
		}
	}
	next = next.settle(gone, archive.Hold, now)
	if saved.Format > 0 && next.header == saved.header &&
		slices.Equal(next.ACLs, saved.ACLs) && slices.Equal(next.Removed, saved.Removed) {
		return nil
	}
	// The witness is asked after the record was read, so a write that succeeds never replaces a later answer.
	if listed, err = t.witness.ACLs(ctx); err != nil || !slices.Equal(aclsOf(listed), acls) {
		return err
	}
	next.Format, next.Changed = format, now
	if _, err := aclCodec.Save(ctx, s.archive.Store(), key, &next, version); err != nil {
		return err
	}
	s.warnIfEmptied("ACLs", saved.header, next.header)
	return nil
}

func (s *Saver) saveQuotas(ctx context.Context, t turn) error {
	listed, err := t.own.Quotas(ctx)
	if err != nil {
		return err
	}
	quotas, key := quotasOf(listed), layout.QuotasKey(s.archive.Cluster())
	saved, version, err := read(ctx, s, quotaCodec, key)
	if err != nil || saved.settled() && equalQuotas(saved.Quotas, quotas) {
		return err
	}
	archive, now, err := s.circumstances(ctx)
	if err != nil || archive.Rewound != "" {
		return err
	}
	next := saved.merge(quotas, now)
	if saved.Format > 0 && next.header == saved.header && equalQuotas(next.Quotas, saved.Quotas) {
		return nil
	}
	if listed, err = t.witness.Quotas(ctx); err != nil || !equalQuotas(quotasOf(listed), quotas) {
		return err
	}
	next.Format, next.Changed = format, now
	if _, err := quotaCodec.Save(ctx, s.archive.Store(), key, &next, version); err != nil {
		return err
	}
	s.warnIfEmptied("client quotas", saved.header, next.header)
	return nil
}

// settled reports whether the record exists, and has what the cluster last listed.
func (h header) settled() bool { return h.Format > 0 && h.EmptySince.IsZero() }

// read returns a zero record where there is none, or one that is damaged and so of no use.
func read[R aclRecord | quotaRecord](
	ctx context.Context, s *Saver, codec versioned.Codec[R], key string,
) (R, store.Version, error) {
	r, version, err := codec.Load(ctx, s.archive.Store(), key)
	switch {
	case errors.Is(err, versioned.ErrDamaged):
		s.log.Warn().Err(err).Msg("replacing a damaged record of ACLs or client quotas")
	case !errors.Is(err, store.ErrNotFound):
		return r, version, err
	}
	return r, version, nil
}

// circumstances returns the archive's record and the store's time.
func (s *Saver) circumstances(ctx context.Context) (manifest.ArchiveRecord, time.Time, error) {
	archive, err := s.archive.Record(ctx)
	if err != nil {
		return archive, time.Time{}, err
	}
	now, err := s.archive.Store().Now(ctx)
	return archive, now.UTC().Round(time.Second), err
}

func (s *Saver) warnIfEmptied(what string, before, after header) {
	if before.EmptySince.IsZero() && !after.EmptySince.IsZero() {
		s.log.Warn().Msgf("the cluster now lists no %s; the archive keeps the earlier ones for a day", what)
	}
}
