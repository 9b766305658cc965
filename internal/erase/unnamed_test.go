package erase_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/retention"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// withGap has the offsets 0 and 9.
func withGap(t *testing.T) fixture {
	f := newFixture(t)
	f.add(0, "a")
	f.add(9, "b")
	return f
}

func TestAnUnnamedObjectLosesItsMatchesAndNothingElse(t *testing.T) {
	key := keystest.New(t)
	for _, encoding := range append([]string{""}, entrytest.Encodings...) {
		f := withGap(t)
		f.Keyring, f.Encoding = key.Keyring, entrytest.Encoding(encoding, key.Recipients)
		old := f.write(2, "x c | d")
		f.write(9, "b | x e")
		f.write(10, "x f")
		f.store.Plant(f.Archived.Key(layout.LogName(layout.Stem(5, 1, 7), "")))

		job, before := f.job(), f.contents()
		job.DryRun = true
		shown, err := f.run(job)
		require.NoError(t, err)
		require.Equal(t, before, f.contents())

		result := f.mustErase().Results[0]
		require.Equal(t, shown.Results[0], result)
		require.Equal(t, []int64{0, 2, 1, 2}, []int64{result.Matched, result.Unnamed, result.UnnamedMatched, result.UnnamedAbove})
		names := f.unnamed()
		require.Regexp(t, `^0+2\.1-[0-9a-f]+\.log\.?`+encoding+`$`, names[0])
		require.Empty(t, f.store.Keys(f.Archived.Key(old.Stem)))
		f.store.Remove(f.Archived.Key(names[1]), f.Archived.Key(names[2]))
		require.Equal(t, "a b c d", f.stored())
		for upload := range f.store.Unfinished(t.Context(), "") {
			t.Errorf("%s was not aborted", upload.Key)
		}
	}
}

func TestAnUnnamedObjectThatCannotBeReadRemains(t *testing.T) {
	f := withGap(t)
	key := f.Archived.Key(f.write(2, "x c").LogName())
	f.store.Write(key, st.Flip(st.Raw(f.store.Read(key))))
	f.write(5, "x d")
	_, err := f.run(f.job())
	require.ErrorIs(t, err, manifest.ErrDamaged)
	require.ErrorContains(t, err, key)
	require.NotNil(t, f.store.Read(key))
	f.store.Remove(key)
	require.Equal(t, "a b d", f.stored())
}

func TestSuccessNeedsAListingWithoutTheOldObjects(t *testing.T) {
	for name, fill := range map[string]func(f fixture) string{
		"of an entry":       func(f fixture) string { return f.add(2, "x c") },
		"that no entry had": func(f fixture) string { return f.Archived.Key(f.write(2, "x c").LogName()) },
	} {
		f := withGap(t)
		key := fill(f)
		data := f.store.Read(key)
		f.store.After(func(_ context.Context, op memstoretest.Op, deleted string) error {
			if op == memstoretest.Delete && deleted == key {
				f.store.Write(key, data)
			}
			return nil
		})
		_, err := f.run(f.job())
		require.ErrorContains(t, err, "still lists "+key, name)
	}
}

func TestAHoldKeepsAnUnnamedObject(t *testing.T) {
	f := withGap(t)
	old := f.write(2, "x c")
	f.store.Before(memstoretest.Once(memstoretest.Put, layout.LogSuffix, func() error {
		f.updateTopic(func(t *manifest.Topic) { t.Hold = true })
		return nil
	}))
	_, err := f.run(f.job())
	require.ErrorIs(t, err, retention.ErrHeld)
	require.Equal(t, []string{old.LogName()}, f.unnamed())
}

func TestAnUploadThatBeginsAfterTheSweepIsLeftToItsWriter(t *testing.T) {
	f := withGap(t)
	f.write(5, "c")
	var listings int
	var upload string
	f.store.Before(func(_ context.Context, op memstoretest.Op, key string) error {
		if op == memstoretest.List && strings.HasSuffix(key, "/0/") {
			if listings++; listings == 3 { // after the first look and the sweep's
				upload = f.write(2, "x d").LogName()
			}
		}
		return nil
	})
	f.mustErase()
	require.Contains(t, f.unnamed(), upload)
}

func TestAPurgedTopicLosesWhatItsPurgeLeft(t *testing.T) {
	f := withGap(t)
	f.write(2, "x c")
	f.edit(func(e *manifest.Edit) error {
		e.MarkPurged()
		return nil
	})
	f.mustErase()
	require.Empty(t, f.stored())
}

func TestTwoErasuresLeaveNoCopyWithEachOthersRecords(t *testing.T) {
	f := withGap(t)
	f.write(2, "x y c")
	other, late := f.job(), false
	f.store.After(func(ctx context.Context, op memstoretest.Op, key string) (err error) {
		if op == memstoretest.Put && strings.HasSuffix(key, layout.LogSuffix) && !late {
			late = true // the first copy shows only once the other erasure has ended
			data := f.store.Read(key)
			f.store.Remove(key)
			_, err = other.Erase(ctx, erasure.Keys(other.Salt(), digests(other, "y")))
			f.store.Write(key, data)
		}
		return err
	})
	f.mustErase()
	require.Equal(t, "a b c", f.stored())
}
