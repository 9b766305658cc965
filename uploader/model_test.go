package uploader

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/ingest"
	"github.com/sediment-kafka/sediment/internal/logdir"
	"github.com/sediment-kafka/sediment/internal/quota"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/watcher"
)

const (
	modelBatch  = 10
	modelActors = 60
	modelAtOnce = 4
	// All actors end before the next act begins.
	modelActs = 3
	// Enough entries of the first topic to need pages.
	modelEnd, shortEnd = 900, 120
)

// Three seeds in six also lose and roll back metadata.
var modelSeeds = flag.Uint64("model-seeds", 6, "how many seeds the model test runs")

var modelPolicy = manifest.Policy{Retention: manifest.FollowTopic, Purge: true}

// world is two replicas of two topics. The first follows its log start, and the
// second is deleted at some point.
type world struct {
	*interleaver
	t        *testing.T
	replicas [2][2]*fixture // by topic, then broker
	archive  *manifest.Archive
	broker   *fakeBroker
	logStart int64
	// trimmed is how far anything has asked to remove the first topic.
	trimmed int64
	seen    map[string]int
	key     keystest.Key
	// encryptFrom is the first actor that may encrypt.
	encryptFrom int

	// In a world with accidents, a manifest can name what is gone until a repair.
	hasAccidents bool
	accidents    int
	versions     map[string][][]byte

	records  [2]modelRecords
	contents map[string]logContent
	decoder  *segment.Decoder
	// erasing are the erasures that have not been seen to end.
	erasing []*modelErasure
}

func TestNoInterleavingOrAccidentLosesARecordOrLeaksAnObject(t *testing.T) {
	base := newFixture(t)
	var replicas [2][2]*fixture
	for broker, step := range []int64{10, 30} {
		replicas[0][broker] = base.replica(int32(broker))
		replicas[1][broker] = replicas[0][broker].sibling("t-1", st.OtherTopicID)
		for topic, end := range []int64{modelEnd, shortEnd} {
			for first := int64(0); first < end; first += step {
				replicas[topic][broker].write(0, first, first+step)
			}
		}
	}
	seen := map[string]int{}
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { newWorld(t, seed, replicas, seen).play() })
		})
	}
	for _, event := range []string{
		"retention", "trim", "orphan", "topic_deleted", "pages", "diverged", "recovered",
		"manifest lost", "manifest put back", "pages lost", "topic lost", "archive lost", "only logs left",
		"encoding ", "encoding zst", "encoding age", "encoding zst.age", "shared object",
		"finished erasure", "unfinished erasure", "erased entry", "merged entry",
	} {
		require.Positive(t, seen[event], "no run had any %s", event)
	}
}

func newWorld(t *testing.T, seed uint64, replicas [2][2]*fixture, seen map[string]int) *world {
	w := &world{interleaver: newInterleaver(memstoretest.New(), seed), t: t, replicas: replicas, broker: newFakeBroker(), seen: seen}
	w.hasAccidents, w.accidents = seed%6 >= 3, 2*int(seed)
	w.versions, w.contents, w.decoder = map[string][][]byte{}, map[string]logContent{}, segment.NewDecoder(0)
	w.key, w.encryptFrom = keystest.New(t), int(seed%3)*modelActors/6
	var err error
	w.archive, err = manifest.Claim{ClusterID: st.ClusterID, Format: manifest.Format2}.Open(t.Context(), w.store)
	require.NoError(t, err)
	for _, topic := range replicas {
		id := topic[0].id
		_, err := w.archive.UpdateTopic(t.Context(), id.Topic, id.TopicID, func(t *manifest.Topic) error {
			t.Partitions, t.Policy = 1, modelPolicy
			return nil
		})
		require.NoError(t, err)
	}
	w.broker.lead(replicas[0][0], 0, modelEnd)
	return w
}

func (w *world) play() {
	defer w.killAll()
	if w.encryptFrom == 0 { // chance alone seldom has a truncation fall inside an encrypted entry
		f, encoding := w.replicas[0][1], w.encoding(manifest.Age)
		require.NoError(w.t, w.lead(w.t.Context(), f, encoding, 90, math.MaxInt64))
		require.NoError(w.t, w.lead(w.t.Context(), f, encoding, 0, 70))
		w.named()
	}
	for act := range modelActs {
		for w.started < (act+1)*modelActors/modelActs || w.count(0) > 0 {
			if w.started < (act+1)*modelActors/modelActs && w.count(0) < modelAtOnce {
				w.enter(w.cast())
			}
			wrote := w.step()
			w.followErasures()
			w.requireLastCopies()
			if wrote {
				w.requireErased()
			}
			switch {
			case wrote && w.hasAccidents:
				w.backUp()
			case wrote:
				w.named()
			}
		}
		if w.hasAccidents {
			w.release()
		}
	}
	// Left in peace, an erasure finishes, a repair and a backfill complete the archive, and one sweep clears it.
	ctx := w.t.Context()
	if w.hasAccidents {
		summary, err := w.repair(ctx)
		require.NoError(w.t, err)
		require.Zero(w.t, summary.Failed)
		w.release()
	}
	w.followErasures()
	run := w.beginErasure(0, w.encoding(manifest.Age))
	last := w.erasing[0]
	run(ctx)
	require.NoError(w.t, last.err)
	w.followErasures()
	w.broker.deleted = st.OtherTopicID
	_, err := Backfill(ctx, w.backfillOptions(w.replicas[0][0], w.encoding(manifest.ZstdAge)))
	require.NoError(w.t, err)
	_, err = w.collector().Collect(ctx, retention.Pass{})
	require.NoError(w.t, err)
	w.requireLastCopies()
	require.NoError(w.t, w.collector().ClearProbes(ctx))

	stored := slices.DeleteFunc(w.store.Keys(""), w.belongsInCatalog)
	require.Equal(w.t, slices.Sorted(maps.Keys(w.named())), stored)
	for upload := range w.store.Unfinished(ctx, "") {
		require.Failf(w.t, "an unfinished upload is left", upload.Key)
	}
	w.requireComplete()
	m, err := w.archive.Partition(w.replicas[1][0].id).Load(ctx)
	require.NoError(w.t, err)
	purged, err := w.archive.Topic(ctx, w.replicas[1][0].id.Topic, st.OtherTopicID)
	require.NoError(w.t, err)
	require.Equal(w.t, manifest.Purged, purged.State)
	require.True(w.t, m.Tombstone || w.hasAccidents, "only an accident can undo a tombstone")
}

// belongsInCatalog is for the end of a run, when the second topic is purged.
func (w *world) belongsInCatalog(key string) bool {
	kept, purged := w.replicas[0][0].id, w.replicas[1][0].id
	return key == layout.ArchiveKey(st.ClusterID) || key == layout.TopicKey(st.ClusterID, kept.Topic, kept.TopicID) ||
		key == layout.TopicKey(st.ClusterID, purged.Topic, purged.TopicID) ||
		strings.HasPrefix(key, layout.PartitionErasuresPrefix(st.ClusterID, kept))
}

func (w *world) note(event string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen[event]++
}

// named returns the keys that the manifests name, and checks that each is there.
func (w *world) named() map[string]bool {
	keys := map[string]bool{}
	for _, topic := range w.replicas {
		archived := w.archive.Partition(topic[0].id)
		if w.store.Read(archived.Key(layout.ManifestName)) == nil {
			continue
		}
		m, err := archived.Load(w.t.Context())
		require.NoError(w.t, err)
		keys[archived.Key(layout.ManifestName)] = true
		entries, pages := slices.Clone(m.Entries), slices.Clone(m.Pages)
		w.seen["pages"] += len(m.Pages)
		for _, d := range m.Diverged {
			w.seen["diverged"]++
			pages = append(pages, d.Pages...)
		}
		for _, page := range pages {
			more, err := archived.ReadPage(w.t.Context(), page)
			require.NoError(w.t, err)
			keys[archived.Key(page.Name)], entries = true, append(entries, more...)
		}
		for _, e := range entries {
			w.seen["erased entry"] += int(e.Erased)
			w.seen["merged entry"] += e.Merges
			if e.Stored.Stem != "" {
				w.seen["shared object"]++
			}
			for name := range e.Objects() {
				keys[archived.Key(name)] = true
			}
		}
	}
	stored := w.store.Keys("")
	for key := range keys {
		if _, found := slices.BinarySearch(stored, key); !found {
			require.FailNow(w.t, "a named object is missing", key)
		}
	}
	return keys
}

func (w *world) collector() *retention.Collector {
	return &retention.Collector{Archive: w.archive, Brokers: w.broker.forRetention(), Log: zerolog.Nop(), Report: func(d retention.Deletion) {
		w.note(string(d.Reason))
	}}
}

func (w *world) encoding(name string) Encoding {
	return entrytest.Encoding(name, w.key.Recipients)
}

// drawEncoding leaves a few writers without recipients once encryption has begun. They are refused.
func (w *world) drawEncoding() Encoding {
	names := []string{"", manifest.Zstd}
	if w.started >= w.encryptFrom && w.random.IntN(10) > 0 {
		names = []string{manifest.Age, manifest.ZstdAge}
	}
	return w.encoding(names[w.random.IntN(2)])
}

func (w *world) backfillOptions(f *fixture, encoding Encoding) BackfillOptions {
	return BackfillOptions{
		Options:  Options{LogDirs: []string{f.dir.Path}, Store: w.store, Log: zerolog.Nop(), Format: encoding.Format()},
		Match:    func(topic, _ string) bool { return topic == f.id.Topic },
		Encoding: func(string) Encoding { return encoding },
		Keyring:  w.key.Keyring,
	}
}

// cast returns the next actor. Actors may fail; what they leave must be sound.
func (w *world) cast() func(context.Context) {
	topic := w.random.IntN(2)
	f := w.replicas[topic][w.random.IntN(2)]
	offset := w.random.Int64N(int64(w.started)*modelEnd/modelActors + 1)
	if w.hasAccidents {
		// In each act, two accidents strike while others work, and a repair follows a while after each.
		switch w.started % (modelActors / modelActs / 2) {
		case 3:
			w.accident()
		case 8:
			return func(ctx context.Context) { _, _ = w.repair(ctx) }
		}
	}
	encoding := w.drawEncoding()
	switch dice := w.random.IntN(26); {
	case dice >= 23:
		return frail(w.beginErasure(topic, encoding))
	case dice >= 22:
		return frail(func(ctx context.Context) { _ = w.repack(ctx, f, encoding) })
	case dice >= 20:
		var keyring *Keyring
		if !encoding.EncryptTo.IsZero() {
			keyring = w.key.Keyring
		}
		return frail(func(ctx context.Context) { _ = w.merge(ctx, f, encoding, keyring) })
	case dice < 6:
		bound := offset + 10*w.random.Int64N(70)
		return func(ctx context.Context) { _ = w.lead(ctx, f, encoding, bound, math.MaxInt64) }
	case dice < 8:
		return func(ctx context.Context) { _ = w.lead(ctx, f, encoding, 0, max(offset, w.trimmed+10)/10*10) }
	case dice < 9:
		return func(ctx context.Context) { _, _ = Backfill(ctx, w.backfillOptions(f, encoding)) }
	case dice < 11:
		trim := retention.Trim{BeforeOffset: offset / 4}
		w.trimmed = max(w.trimmed, trim.BeforeOffset)
		return func(ctx context.Context) {
			_ = w.collector().Trim(ctx, manifest.Topic{Name: f.id.Topic, ID: f.id.TopicID}, 0, trim)
		}
	case dice < 15:
		return func(ctx context.Context) {
			_ = w.collector().Sweep(ctx, manifest.Topic{Name: f.id.Topic, ID: f.id.TopicID}, 0)
		}
	}
	w.logStart = max(w.logStart, offset/4)
	w.trimmed = max(w.trimmed, w.logStart)
	w.broker.startAt(w.replicas[0][0], w.logStart)
	if w.started > modelActors/2 && w.random.IntN(3) == 0 {
		w.broker.change(func() { w.broker.deleted = st.OtherTopicID })
	}
	return func(ctx context.Context) { _, _ = w.collector().Collect(ctx, retention.Pass{}) }
}

// lead does what a leader's sync does: it truncates at one offset, and uploads up to another.
func (w *world) lead(ctx context.Context, f *fixture, encoding Encoding, bound, truncateAt int64) error {
	log, replica := watcher.NewHolder(0).Log(f.id.TopicID), f.identify()
	defer log.Close()
	engine, err := ingest.NewEngine(ctx, w.archive, quota.New(0))
	if err = errors.Join(err, log.Refresh(replica.Disk, 0)); err != nil {
		return err
	}
	segments, err := logdir.History(log.Segments(), zerolog.Nop())
	if err != nil {
		return err
	}
	p, err := engine.Open(ctx, ingest.Job{
		ID: f.id, Source: replica.Source(segments, backfillTopic{}), Fence: alwaysLeader{}, Log: zerolog.Nop(),
		Supervisor: &partitionBackfill{backfill: &backfill{}}, Encoding: encoding,
	})
	if err != nil {
		return err
	}
	if truncateAt < p.Manifest().End {
		return p.Truncate(ctx, truncateAt)
	}
	plan, err := p.Plan(ctx, manifest.Range{End: bound})
	if err == nil {
		_, err = p.Upload(ctx, plan)
	}
	return err
}

// alwaysLeader is the fence of a broker that leads at epoch 0 for good.
type alwaysLeader struct{ ingest.NoFence }

func (alwaysLeader) Leads() bool { return true }
