package manifest_test

import (
	"bytes"
	"fmt"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	mem "github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

var ordersManifest = layout.Dir("prod", layout.DefaultEntropyBits, orders) + layout.ManifestName

// rewrite changes an object as another writer would have written it: with its
// checksum in the page or manifest that names it.
func rewrite(s *mem.Store, key string, data []byte) {
	describe := func(data []byte) []byte {
		return fmt.Appendf(nil, `"size":%d,"crc32c":%d`, len(data), manifest.Describe(data).CRC32C)
	}
	old := s.Read(key)
	s.Write(key, data)
	for _, parent := range s.Keys("") {
		above := strings.HasSuffix(parent, layout.ManifestName) && key != parent || strings.Contains(parent, "/page-") && strings.HasSuffix(key, layout.TxnSuffix)
		if text := s.Read(parent); above && bytes.Contains(text, describe(old)) {
			rewrite(s, parent, bytes.ReplaceAll(text, describe(old), describe(data)))
		}
	}
}

func replaced(t *testing.T, data []byte, old, with string) []byte {
	t.Helper()
	require.Contains(t, string(data), old)
	return bytes.Replace(data, []byte(old), []byte(with), 1)
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	t.Parallel()
	keys := golden(t).Keys("")
	require.Len(t, keys, 13)
	for _, key := range keys {
		s := golden(t)
		// A newer format may give any field another type.
		rewrite(s, key, []byte(`{"format":3,"id":1,"entries":"x","open":"x"}`))
		_, err := readAll(t.Context(), s)
		require.ErrorIs(t, err, manifest.ErrNewerFormat, key)
		require.NotErrorIs(t, err, manifest.ErrDamaged)
		require.ErrorContains(t, err, key+" has format 3")
	}
}

func TestAnUnknownEncodingIsRefusedByName(t *testing.T) {
	t.Parallel()
	keys := golden(t).Keys(path.Dir(ordersManifest) + "/page-")
	require.Len(t, keys, 2)
	for _, key := range append(keys, ordersManifest) {
		s := golden(t)
		rewrite(s, key, replaced(t, s.Read(key), `"kind":"data"`, `"kind":"data","encoding":"zstd"`))
		_, err := readAll(t.Context(), s)
		require.ErrorIs(t, err, manifest.ErrNewerFormat)
		require.ErrorContains(t, err, key)
		require.ErrorContains(t, err, `"zstd"`)
	}
}

func TestWritersLeaveANewerFormatAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.register("orders", topicID, noon)
	newer := []byte(`{"format":3}`)
	for _, key := range f.store.Keys("") {
		f.store.Write(key, newer)
	}
	_, errUpdate := f.try(f.m, raise)
	_, errCreate := f.Create(f.ctx, 0)
	_, errTopic := f.archive.UpdateTopic(f.ctx, "orders", topicID, func(*manifest.Topic) error { return nil })
	_, errClaim := manifest.Claim{Cluster: "prod"}.Open(f.ctx, f.store)
	for _, err := range []error{errUpdate, errCreate, errTopic, errClaim} {
		require.ErrorIs(t, err, manifest.ErrNewerFormat)
	}
	for _, key := range f.store.Keys("") {
		require.Equal(t, newer, f.store.Read(key))
	}
}

func TestAnObjectThatIsNotARecordIsDamaged(t *testing.T) {
	t.Parallel()
	for _, key := range golden(t).Keys("") {
		for _, text := range []string{"", "null", "{}", "[]", `{"format":1`, `{"format":"1"}`, "\x00\x00"} {
			s := golden(t)
			rewrite(s, key, []byte(text))
			if text == "" && strings.HasSuffix(key, layout.TxnSuffix) {
				continue // a size of 0 means that there is no such object
			}
			_, err := readAll(t.Context(), s)
			require.ErrorIs(t, err, manifest.ErrDamaged, "%s: %q", key, text)
			require.ErrorContains(t, err, key)
		}
	}
}

func TestARecordThatBreaksARuleIsDamaged(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ in, old, with, want string }{
		{"manifest", `"floor":15`, `"floor":61`, "cannot all be right"},
		{"manifest", `"floor":15,"end":60`, `"floor":15,"end":61`, "the entries end at 60"},
		{"manifest", `"first":10,"end":50`, `"first":10,"end":49`, "the one before it ends at 49"},
		{"manifest", `"first":10,"end":50`, `"first":50,"end":50`, "does not follow"},
		{"manifest", `"first":10,"end":50`, `"first":9,"end":50`, "an entry starts at 10"},
		{"manifest", `"first":60,"end":70`, `"first":60,"end":60`, "does not follow"},
		{"manifest", `"name":"page`, `"name":"../page`, "not the name of a page"},
		{"manifest", `"stem":"0`, `"stem":"../0`, "has stem"},
		{"manifest", `Z","pages":[`, `Z","other":[`, "has no page"},
		{"page", `"entries"`, `"other"`, "no entries"},
		{"txn", `"marker":43`, `"marker":41`, "aborted at 41"},
	} {
		s := golden(t)
		key := s.Keys(path.Dir(ordersManifest) + "/" + strings.Replace(test.in, "txn", "0", 1))[0]
		rewrite(s, key, replaced(t, s.Read(key), test.old, test.with))
		_, err := readAll(t.Context(), s)
		require.ErrorIs(t, err, manifest.ErrDamaged, test.with)
		require.ErrorContains(t, err, test.want)
	}
}

func TestEveryFlippedBitOfAPageOrTxnIsDamage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	u := f.upload(0, 10, begins(1, 2))
	f.commit(u.add)
	f.grow(40)
	for key, read := range map[string]func() error{
		f.Key(f.m.Pages[0].Name): func() error { _, err := f.ReadPage(f.ctx, f.m.Pages[0]); return err },
		f.Key(u.Stem + ".txn"):   func() error { _, err := f.ReadTransactions(f.ctx, u.Entry); return err },
	} {
		data := f.store.Read(key)
		for bit := range 8 * len(data) {
			flipped := bytes.Clone(data)
			flipped[bit/8] ^= 1 << (bit % 8)
			f.store.Write(key, flipped)
			require.ErrorIs(t, read(), manifest.ErrDamaged, "bit %d of %s", bit, key)
		}
	}
}

func TestAnUnreadablePageStopsEditsThatNeedIt(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[error]func(*mem.Store, string){
		manifest.ErrDamaged: func(s *mem.Store, key string) { s.Write(key, []byte("x")) },
		store.ErrNotFound:   func(s *mem.Store, key string) { s.Remove(key) },
	} {
		f := newFixture(t, 0)
		f.grow(200)
		key := f.Key(f.m.Pages[1].Name)
		spoil(f.store, key)
		keys := f.keys()
		for _, c := range []change{expire(150), cut(10)} {
			f.store.ResetCounts()
			_, err := f.try(f.m, c)
			require.ErrorIs(t, err, want)
			require.ErrorContains(t, err, key)
			require.Less(t, f.store.Count(), 5, "it does not keep trying")
		}
		require.Equal(t, keys, f.keys())
		f.grow(300)
	}
}

// FuzzDecode replaces one object of an archive. Whatever is then accepted can
// be edited without a panic, and what that commits is accepted too.
func FuzzDecode(f *testing.F) {
	pinned := golden(f)
	keys := pinned.Keys("")
	for i, key := range keys {
		f.Add(uint8(i), pinned.Read(key), int64(45))
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte, offset int64) {
		s := mem.New()
		for _, key := range keys {
			s.Write(key, pinned.Read(key))
		}
		rewrite(s, keys[int(which)%len(keys)], data)
		if _, err := readAll(t.Context(), s); err != nil {
			return
		}
		a, err := manifest.Open(t.Context(), s, "")
		require.NoError(t, err)
		x := fixture{Partition: a.Partition(orders), t: t, ctx: t.Context(), store: s}
		x.m = x.stored()
		for _, c := range []change{x.upload(20, 30, begins(9, 25)).add, noData(manifest.Empty, offset, offset+3).add, cut(offset), expire(offset - 20)} {
			if _, err := x.try(x.stored(), c); err == nil {
				_, err = readAll(t.Context(), s)
				require.NoError(t, err)
			}
		}
	})
}
