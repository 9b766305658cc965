package manifest_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	mem "github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// These hold the JSON objects of an archive of each format. Archives like them
// are out there for good: when these tests fail, mend the code and not the files.
const goldenDir, goldenDirOfFormat2 = "testdata/format1", "testdata/format2"

var createGolden = flag.Bool("create-golden", false, "write each pinned archive that does not exist")

// golden returns a store with the pinned archive in it.
func golden(t testing.TB) *mem.Store { return goldenIn(t, goldenDir) }

func goldenIn(t testing.TB, dir string) *mem.Store {
	t.Helper()
	s := mem.New()
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(key string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, key))
		s.Write(key, data)
		return err
	}))
	return s
}

// writeSample makes, with today's code, an archive that uses every field.
func writeSample(t *testing.T) *mem.Store {
	f := newFixture(t, 0)
	f.SetPaging(3, 2, 8)
	untimed := f.upload(10, 20)
	untimed.FirstTimestamp, untimed.MaxTimestamp, untimed.Modified, untimed.Epochs = -1, -1, noon.Add(-time.Hour), nil
	busy := f.upload(40, 50, ends(1, 40, true), begins(2, 41), ends(2, 43, false), func(r *manifest.TransactionRecorder) {
		r.Data(3, 2, 44)
		r.Data(4, 0, 45)
	})
	busy.Index, busy.TimeIndex, busy.FirstTimestamp = manifest.Describe(make([]byte, 8)), manifest.Describe(make([]byte, 12)), 1041
	busy.Epochs = append(busy.Epochs, manifest.Epoch{Epoch: 3, First: 44})
	last := f.upload(50, 60)
	last.Abandoned, last.Epochs[0].Epoch = []int64{4}, 3
	f.commit(fence(4), f.upload(0, 10).add, untimed.add, noData(manifest.Empty, 30, 40).add, busy.add, last.add, f.upload(60, 70).add)
	f.commit(expire(15), cut(60))

	purged := f.archive.Partition(layout.Partition{Topic: "gone", TopicID: topicID})
	m, err := purged.Create(f.ctx, 7)
	require.NoError(t, err)
	_, err = purged.Update(f.ctx, m, bury)
	require.NoError(t, err)

	hidden := f.archive.Partition(layout.Partition{Topic: "recent", TopicID: topicID})
	m, err = hidden.Create(f.ctx, 3)
	require.NoError(t, err)
	_, err = hidden.Update(f.ctx, m, hide(3))
	require.NoError(t, err)

	rebuilder := f.archive.Partition(layout.Partition{Topic: "repaired", TopicID: topicID}).Rebuilder()
	unreadable := manifest.Entry{
		Range: manifest.Range{End: 10}, Kind: manifest.Data, Stem: layout.Stem(0, 1, 1), Log: manifest.Object{Size: 100}, Uploaded: noon,
	}
	_, err = rebuilder.Commit(f.ctx, manifest.Blueprint{
		Generation: 2, SetAside: []manifest.Branch{{Time: noon, Entries: []manifest.Entry{unreadable}, Damaged: true}},
	})
	require.NoError(t, err)

	for name, describe := range map[string]func(*manifest.Topic){
		"orders": func(t *manifest.Topic) {
			t.Configs, t.CleanupPolicy, t.Hold = map[string]string{"retention.ms": "60000"}, "compact,delete", true
			t.Policy = manifest.Policy{Retention: manifest.Forever}
			t.SetPolicy(manifest.Policy{Retention: manifest.ByAge, MaxAge: 24 * hour, MaxBytes: 1 << 40, ExpireCompacted: true, Purge: true, Grace: hour}, noon)
		},
		"recent":   func(*manifest.Topic) {},
		"repaired": func(*manifest.Topic) {},
		"gone": func(t *manifest.Topic) {
			t.State, t.DeletedAt, t.PurgeConfirmed, t.Policy.Retention = manifest.Purged, noon, true, manifest.FollowTopic
		},
	} {
		_, err = f.archive.UpdateTopic(f.ctx, name, topicID, func(t *manifest.Topic) error {
			t.Partitions, t.Seen = 1, noon
			describe(t)
			return nil
		})
		require.NoError(t, err)
	}
	_, err = f.archive.Update(f.ctx, func(r *manifest.ArchiveRecord) error {
		r.Hold, r.Rewound = true, "orders-0 is at leader epoch 1, and was at 4"
		return nil
	})
	require.NoError(t, err)
	return f.store
}

var chance = regexp.MustCompile(`(page-\d+-)[0-9a-f]{16}|("id":")[A-Z2-7]{26}`)

// jsonObjects returns a store's JSON objects by key, less what is random in them.
func jsonObjects(s *mem.Store) map[string]string {
	objects := map[string]string{}
	for _, key := range s.Keys("") {
		if data := s.Read(key); strings.HasPrefix(string(data), "{") {
			objects[chance.ReplaceAllString(key, "$1")+" "+chance.ReplaceAllString(string(data), "$1$2")] = key
		}
	}
	return objects
}

func TestWhatIsWrittenIsFormatOne(t *testing.T) {
	t.Parallel()
	requirePinned(t, writeSample(t), goldenDir)
}

func requirePinned(t *testing.T, sample *mem.Store, dir string) {
	written := jsonObjects(sample)
	if _, err := os.Stat(dir); *createGolden && err != nil {
		for _, key := range written {
			path := filepath.Join(dir, key)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.WriteFile(path, sample.Read(key), 0o644))
		}
	}
	require.Equal(t, slices.Sorted(maps.Keys(jsonObjects(goldenIn(t, dir)))), slices.Sorted(maps.Keys(written)))
}

// contents is all that a reader learns from an archive's JSON objects.
type contents struct {
	Record       manifest.ArchiveRecord
	Topics       []manifest.Topic
	Manifests    []*manifest.Manifest
	Entries      []manifest.Entry // a partition's diverged ones follow the others
	Transactions []manifest.Transactions
}

func readAll(ctx context.Context, s *mem.Store) (c contents, err error) {
	a, err := manifest.Open(ctx, s, "")
	if err != nil {
		return c, err
	}
	if c.Record, err = a.Record(ctx); err != nil {
		return c, err
	}
	var unread []error
	if c.Topics, unread, err = a.Topics(ctx, func(_, _ string) bool { return true }); err != nil || len(unread) > 0 {
		return c, errors.Join(append(unread, err)...)
	}
	for _, topic := range c.Topics {
		if err := c.readPartition(ctx, a.Partition(topic.Partition(0))); err != nil {
			return c, err
		}
	}
	return c, nil
}

func (c *contents) readPartition(ctx context.Context, p *manifest.Partition) error {
	m, err := p.Load(ctx)
	if err != nil {
		return err
	}
	c.Manifests = append(c.Manifests, m)
	for e, err := range p.Entries(ctx, m, -1) {
		if err != nil {
			return err
		}
		t, err := p.ReadTransactions(ctx, e)
		if err != nil {
			return err
		}
		c.Entries, c.Transactions = append(c.Entries, e), append(c.Transactions, t)
	}
	for _, d := range m.Diverged {
		for _, page := range d.Pages {
			entries, err := p.ReadPage(ctx, page)
			if err != nil {
				return err
			}
			c.Entries = append(c.Entries, entries...)
		}
	}
	return nil
}

func TestFormatOneIsRead(t *testing.T) {
	t.Parallel()
	got, err := readAll(t.Context(), golden(t))
	require.NoError(t, err)
	want, err := readAll(t.Context(), writeSample(t))
	require.NoError(t, err)
	require.Equal(t, want.Topics, got.Topics)
	require.Equal(t, want.Entries, got.Entries)
	require.Equal(t, want.Transactions, got.Transactions)

	var shape []string
	for _, e := range got.Entries {
		shape = append(shape, fmt.Sprint(e.Kind, e.Range))
	}
	require.Equal(t, []string{"data{10 20}", "gap{20 30}", "empty{30 40}", "data{40 50}", "data{50 60}", "data{60 70}", "data{0 10}"}, shape)
	require.Equal(t, []manifest.AbortedTransaction{{Producer: 2, First: 41, Marker: 43}}, got.Transactions[3].Aborted)
	require.Equal(t, 24*time.Hour, got.Topics[1].Policy.MaxAge.Duration())
	require.True(t, got.Record.Hold && got.Manifests[0].Tombstone)
	m := got.Manifests[1]
	require.Equal(t, []int64{15, 44, 60, 2, 4, 3}, []int64{m.Start(), m.StableOffset(), m.End, m.Generation, int64(m.LeaderEpoch), int64(m.EndEpoch)})
	require.Equal(t, manifest.Totals{Entries: 3, Gaps: 1, Bytes: 300, Records: 30, MaxTimestamp: 1060}, m.Totals())
}
