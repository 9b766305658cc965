package erasure_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/segment"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

type fixture struct {
	*testing.T
	store     *memstoretest.Store
	archive   *manifest.Archive
	topic     manifest.Topic
	partition *manifest.Partition
	to        keys.Recipients
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, store: memstoretest.New(), topic: manifest.Topic{Name: "t", ID: layout.ZeroTopicID}}
	f.archive = archivetest.Open(t, f.store, "c")
	f.partition = f.archive.Partition(f.topic.Partition(0))
	return f
}

func keySet(salt erasure.Salt, erased ...string) *erasure.Set {
	var digests []erasure.Digest
	for _, key := range erased {
		digests = append(digests, salt.Key([]byte(key)))
	}
	return erasure.Keys(salt, digests)
}

func (f *fixture) save(set *erasure.Set, bounds ...erasure.Bound) string {
	key, err := erasure.Save(f.Context(), f.archive, f.topic, set, bounds, erasure.Encryption{To: f.to, Encrypter: &keys.Encrypter{}})
	require.NoError(f, err)
	return key
}

func (f *fixture) load(l erasure.Loader, erasedBelow int64) *erasure.Filter {
	filter, err := l.Load(f.Context(), f.partition, erasedBelow)
	require.NoError(f, err)
	return filter
}

// verdict says what a filter does with a record: "kept", "dropped" or "refused".
func verdict(t *testing.T, filter *erasure.Filter, epoch byte, r kgo.Record) string {
	data := st.Encoded{Magic: 2, Records: []kgo.Record{r}}.Bytes()
	data[15] = epoch
	cleaner := segment.Cleaner{Decoder: segment.NewDecoder(0), Filter: filter}
	cleaned, err := cleaner.Measure(t.Context(), bytes.NewReader(data), r.Offset)
	if errors.Is(err, erasure.ErrUnreadable) {
		return "refused"
	}
	require.NoError(t, err)
	return []string{"kept", "dropped"}[cleaned.Dropped]
}

func record(offset int64, key string) kgo.Record { return kgo.Record{Offset: offset, Key: []byte(key)} }

func withHeader(name string, value []byte) kgo.Record {
	return kgo.Record{Headers: []kgo.RecordHeader{{Key: "other"}, {Key: name, Value: value}}}
}

func TestBoundsFollowTruncationsAndEpochsThatStartAgain(t *testing.T) {
	type run struct {
		epoch      int32
		first, end int64
	}
	for name, c := range map[string]struct {
		before []run
		cut    int64
		after  []run
		want   string
	}{
		"one epoch":                   {before: []run{{3, 0, 10}}, want: "[{0 10 3}]"},
		"rising epochs, with a gap":   {before: []run{{1, 0, 10}, {4, 20, 30}}, want: "[{0 30 4}]"},
		"epochs that start again":     {before: []run{{7, 0, 10}, {0, 10, 20}, {1, 20, 30}}, want: "[{0 10 7} {0 30 1}]"},
		"a branch past the end":       {[]run{{1, 0, 10}, {1, 10, 30}}, 10, []run{{2, 10, 20}}, "[{0 20 2} {0 30 1}]"},
		"a branch within the history": {[]run{{1, 0, 10}, {1, 10, 20}}, 10, []run{{2, 10, 30}}, "[{0 30 2}]"},
		"a branch of a higher epoch":  {[]run{{1, 0, 10}, {5, 10, 20}}, 10, []run{{2, 10, 30}}, "[{0 30 2} {0 20 5}]"},
	} {
		f := newFixture(t)
		add := func(runs []run) {
			for _, r := range runs {
				archivetest.Add(t, f.archive, f.partition.Partition, r.first, st.Records(r.first, r.end).InEpoch(r.epoch))
			}
		}
		add(c.before)
		if c.cut > 0 {
			archivetest.Edit(t, f.archive, f.partition.Partition, func(e *manifest.Edit) error {
				return e.Truncate(t.Context(), c.cut, time.Now())
			})
		}
		add(c.after)
		m, err := f.partition.Load(t.Context())
		require.NoError(t, err)
		bounds, err := erasure.BoundsOf(t.Context(), f.partition, m)
		require.NoError(t, err)
		require.Equal(t, c.want, fmt.Sprint(bounds), name)
	}
}

func TestEachRecordDropsItsOwnKeysWithinItsOwnBounds(t *testing.T) {
	f := newFixture(t)
	salt, other := erasure.Salt{1}, erasure.Salt{2}
	f.save(keySet(salt, "early", "both", ""), erasure.Bound{End: 10, Epoch: 1})
	f.save(keySet(salt, "late", "both"), erasure.Bound{End: 20, Epoch: 2}, erasure.Bound{Partition: 1, End: 99, Epoch: 9})
	f.save(keySet(other, "salted"), erasure.Bound{End: 10, Epoch: 1})
	f.save(keySet(salt, "elsewhere"), erasure.Bound{Partition: 1, End: 99, Epoch: 9})
	f.save(erasure.Headers(salt, []erasure.Digest{salt.Header([]byte("user"), []byte("7")), salt.Header([]byte("flag"), nil)}),
		erasure.Bound{End: 10, Epoch: 1})
	filter := f.load(erasure.Loader{}, 20)
	require.EqualValues(t, 20, filter.End())
	for i, c := range []struct {
		epoch  byte
		record kgo.Record
		want   string
	}{
		{1, record(9, "early"), "dropped"},
		{1, record(10, "early"), "kept"},
		{2, record(9, "early"), "kept"},
		{2, record(19, "late"), "dropped"},
		{0, record(0, "late"), "dropped"},
		{2, record(20, "late"), "kept"},
		{3, record(5, "both"), "kept"},
		{2, record(15, "both"), "dropped"},
		{0, record(0, "salted"), "dropped"},
		{0, record(0, "elsewhere"), "kept"},
		{0, record(0, ""), "dropped"},
		{0, kgo.Record{}, "kept"},
		{0, withHeader("user", []byte("7")), "dropped"},
		{0, withHeader("user7", nil), "kept"},
		{0, record(0, "user7"), "kept"},
		{0, withHeader("flag", []byte{}), "dropped"},
		{0, withHeader("flag", nil), "dropped"},
	} {
		require.Equal(t, c.want, verdict(t, filter, c.epoch, c.record), "case %d", i)
	}
}

func TestALargeSetFindsEachOfItsKeysAndNoOther(t *testing.T) {
	var erased []string
	for i := range 1000 {
		erased = append(erased, fmt.Sprint(2*i))
	}
	set := keySet(erasure.Salt{}, append(erased, "0")...)
	require.Equal(t, 1000, set.Len())
	filter, batch := set.Below([]erasure.Bound{{End: 1}}), segment.Batch{Bytes: st.Records(0, 1).Bytes()}
	for i := range 2000 {
		require.Equal(t, i%2 == 0, filter.Drops(batch, &segment.Record{Key: fmt.Append(nil, i)}), i)
	}
}

func TestARecordThatCannotBeReadRefusesOnlyWhatItMayCover(t *testing.T) {
	replace := func(old, with string) func(*fixture, string) {
		return func(f *fixture, key string) {
			text := strings.Join(strings.Fields(string(f.store.Read(key))), "")
			require.Contains(f, text, old)
			f.store.Write(key, []byte(strings.Replace(text, old, with, 1)))
		}
	}
	nothing := func(*fixture, string) {}
	for name, c := range map[string]struct {
		encrypted bool
		maxBytes  int64
		spoil     func(f *fixture, key string)
		// boundsLost means that only the manifest limits it.
		boundsLost bool
	}{
		"encrypted":         {encrypted: true, spoil: nothing},
		"too large":         {maxBytes: 100, spoil: nothing},
		"damaged digests":   {spoil: replace(`"digests":"`, `"digests":"AAAA`)},
		"a lost flag":       {encrypted: true, spoil: replace(`"encrypted"`, `"encrypteD_"`)},
		"a damaged bound":   {spoil: replace(`"end":10`, `"end":1`), boundsLost: true},
		"a damaged salt":    {spoil: replace(`"salt":"A`, `"salt":"B`), boundsLost: true},
		"large and damaged": {maxBytes: 100, spoil: replace(`"end":10`, `"end":1`), boundsLost: true},
		"empty":             {spoil: func(f *fixture, key string) { f.store.Write(key, []byte{}) }, boundsLost: true},
		"lost":              {spoil: func(f *fixture, key string) { f.store.Remove(key) }, boundsLost: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if c.encrypted {
				f.to = keystest.New(t).Recipients
			}
			key := f.save(keySet(erasure.Salt{}, "x"), erasure.Bound{End: 10, Epoch: 1})
			c.spoil(f, key)
			filter := f.load(erasure.Loader{MaxBytes: c.maxBytes}, 10)
			require.Equal(t, "refused", verdict(t, filter, 1, record(9, "a")))
			require.Equal(t, "kept", verdict(t, filter, 1, record(10, "x")))
			require.Equal(t, c.boundsLost, verdict(t, filter, 2, record(9, "x")) == "refused")

			survey, err := erasure.SurveyOf(t.Context(), f.partition)
			require.NoError(t, err)
			require.Equal(t, c.boundsLost && name != "lost", survey.End == math.MaxInt64)
		})
	}
}

func TestALargeRecordOfOtherPartitionsRefusesNothing(t *testing.T) {
	f := newFixture(t)
	var bounds []erasure.Bound
	for index := range int32(2000) {
		bounds = append(bounds, erasure.Bound{Partition: index + 1, End: 10})
	}
	f.save(keySet(erasure.Salt{}, "y"), bounds...)
	f.save(keySet(erasure.Salt{}, "x"), erasure.Bound{End: 10})
	f.store.Write(layout.PartitionErasuresPrefix("c", f.partition.Partition)+"notes.txt", []byte("not a record"))
	filter := f.load(erasure.Loader{MaxBytes: 1000}, 10)
	require.Equal(t, "dropped", verdict(t, filter, 0, record(0, "x")))
	require.Equal(t, "kept", verdict(t, filter, 0, record(0, "y")))
}

func TestAStoreThatFailsIsAnErrorAndNoRefusal(t *testing.T) {
	errDown := errors.New("it is down")
	for _, failing := range []memstoretest.Op{memstoretest.List, memstoretest.Get} {
		f := newFixture(t)
		f.save(keySet(erasure.Salt{}, "x"), erasure.Bound{End: 10})
		f.store.Before(func(_ context.Context, op memstoretest.Op, _ string) error {
			return map[bool]error{true: errDown}[op == failing]
		})
		_, err := erasure.Loader{}.Load(t.Context(), f.partition, 10)
		require.ErrorIs(t, err, errDown)
	}
}

func TestEncryptHidesTheDigestsAndFollowsANewKey(t *testing.T) {
	f, first, second := newFixture(t), keystest.New(t), keystest.New(t)
	key := f.save(keySet(erasure.Salt{}, "x"), erasure.Bound{End: 10})
	encrypt := func(keyring *keys.Keyring, to keystest.Key, encrypter *keys.Encrypter) (int, error) {
		return erasure.Encrypt(t.Context(), f.archive, f.topic, keyring, erasure.Encryption{To: to.Recipients, Encrypter: encrypter})
	}
	requireChanged := func(want int, keyring *keys.Keyring, to keystest.Key, encrypter *keys.Encrypter) {
		t.Helper()
		changed, err := encrypt(keyring, to, encrypter)
		require.NoError(t, err)
		require.Equal(t, want, changed)
	}
	readBy := func(k keystest.Key) string {
		return verdict(t, f.load(erasure.Loader{Keyring: k.Keyring}, 10), 0, record(0, "x"))
	}
	plain := f.store.Read(key)
	requireChanged(1, nil, first, nil)
	require.Equal(t, plain, f.store.Read(key), "without an encrypter it only counts")

	requireChanged(1, nil, first, &keys.Encrypter{})
	requireChanged(0, nil, first, &keys.Encrypter{})
	require.Equal(t, []string{"dropped", "refused"}, []string{readBy(first), readBy(second)})

	_, err := encrypt(second.Keyring, second, &keys.Encrypter{})
	require.ErrorIs(t, err, keys.ErrNoKey)
	requireChanged(1, first.Keyring, second, &keys.Encrypter{})
	require.Equal(t, []string{"refused", "dropped"}, []string{readBy(first), readBy(second)})
}

// The file was made from docs/format.md, and not by this package.
func TestThePinnedRecordIsReadAndWrittenAsTheFormatSays(t *testing.T) {
	golden, err := os.ReadFile("testdata/record.json")
	require.NoError(t, err)
	f := newFixture(t)
	key := f.save(keySet(erasure.Salt([]byte("0123456789abcdef")), "alice", "bob"),
		erasure.Bound{End: 100, Epoch: 3}, erasure.Bound{Partition: 1, End: 7, Epoch: -1})
	require.Regexp(t, `^_catalog/c/erasures/t/`+layout.ZeroTopicID+`/all/[0-9a-f]{16}\.json$`, key)
	written := f.store.Read(key)
	_, stamp, _ := bytes.Cut(written, []byte(`"time":`))
	require.JSONEq(t, strings.Replace(string(golden), "2026-01-02T03:04:05Z", string(bytes.Split(stamp, []byte(`"`))[1]), 1), string(written))

	f.store.Write(key, golden)
	require.Equal(t, "dropped", verdict(t, f.load(erasure.Loader{}, 100), 3, record(99, "bob")))
	require.Equal(t, "kept", verdict(t, f.load(erasure.Loader{MaxBytes: 1}, 100), 4, record(99, "bob")))
}
