package webhdfs

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/keys"
)

func listed(t *testing.T, s store.Store, prefix string) (found []string) {
	t.Helper()
	for object, err := range s.List(t.Context(), prefix) {
		require.NoError(t, err)
		found = append(found, object.Key)
	}
	return found
}

func TestAListingIsInByteOrderWhereverItsPagesEnd(t *testing.T) {
	t.Parallel()
	pieces := []string{"a", "a", "/", "/", "-", ".", "0", " ", "!", "%", ":", "~", "é", "日", ".snapshot", tempSuffix}
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newModel(1+random.IntN(4)).connect(t, reliable)
		var all []string
		for len(all) < 40 {
			var key string
			for range 1 + random.IntN(4) {
				key += pieces[random.IntN(len(pieces))]
			}
			clashes := func(other string) bool {
				return strings.HasPrefix(other+"/", key+"/") || strings.HasPrefix(key, other+"/")
			}
			if keys.Check(key) == nil && !slices.ContainsFunc(all, clashes) {
				require.NoError(t, s.Put(t.Context(), key, strings.NewReader(""), 0))
				all = append(all, key)
			}
		}
		slices.Sort(all)
		require.Equal(t, all, listed(t, s, ""), "seed %d", seed)
		for _, key := range all[:20] {
			prefix := string([]rune(key)[:1+random.IntN(len([]rune(key)))])
			want := slices.DeleteFunc(slices.Clone(all), func(key string) bool { return !strings.HasPrefix(key, prefix) })
			require.Equal(t, want, listed(t, s, prefix), "seed %d, prefix %q", seed, prefix)
		}
	}
}

func TestAListingReadsOnlyThePagesThatItNeeds(t *testing.T) {
	t.Parallel()
	m := newModel(100)
	for i := range 5000 {
		m.add(fmt.Sprintf("dir/%04d.log", i), false)
	}
	requests := 0
	s := m.connect(t, func(_ string, apply func() error) error {
		requests++
		return apply()
	})
	for range s.List(t.Context(), "") {
		break
	}
	require.Equal(t, 2, requests, "one for each level, before the first result")
	require.Len(t, listed(t, s, "dir/321"), 10)
	require.Equal(t, 3, requests)
}

func FuzzNames(f *testing.F) {
	for _, seed := range []string{"0.log", "a:b", "%3A", "%", ".snapshot", ".snapshot%", tempOf("a", newTempID(conditional))} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if target, id, ok := parseTemp(text); ok {
			require.Equal(t, text, tempOf(target, id))
		}
		if keys.Check(text) != nil || strings.Contains(text, "/") {
			return
		}
		name := nameOf(text)
		require.NotContains(t, name, ":")
		stored, ok := childOf("", file{name: name})
		require.True(t, ok)
		require.Equal(t, child{Object: store.Object{Key: text}}, stored)
		id := newTempID(unconditional)
		temp, ok := childOf("", file{name: tempOf(name, id)})
		require.True(t, ok)
		require.Equal(t, child{Object: store.Object{Key: text}, uploadID: id}, temp)
	})
}
