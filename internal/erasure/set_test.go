package erasure

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/segment"
)

func numberedKey(i int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(i)) }

// evenKeys has each of its keys twice.
func evenKeys(n int) *Set {
	var salt Salt
	digests := make([]Digest, 2*n)
	for i := range digests {
		digests[i] = salt.Key(numberedKey(i &^ 1))
	}
	return Keys(salt, digests)
}

func TestASetOfAnySizeMatchesExactlyItsKeys(t *testing.T) {
	for _, n := range []int{0, 1, 2, 3, 5, 9, 1000, 40_000} {
		set := evenKeys(n)
		require.Equal(t, n, set.Len())
		require.True(t, slices.IsSortedFunc(set.digests, func(a, b Digest) int { return slices.Compare(a[:], b[:]) }))
		filter, batch := set.Below([]Bound{{End: 1}}), segment.EmptyBatch(0, 1)
		for i := range 2*n + 10 {
			if want := i%2 == 0 && i < 2*n; filter.Drops(batch, &segment.Record{Key: numberedKey(i)}) != want {
				t.Fatalf("in a set of %d, the match of key %d should be %t", n, i, want)
			}
		}
	}
}

func BenchmarkAKeyThatIsNotAmongAMillion(b *testing.B) {
	filter, batch := evenKeys(1_000_000).Below([]Bound{{End: 1}}), segment.EmptyBatch(0, 1)
	for i := 1; b.Loop(); i += 2 {
		filter.Drops(batch, &segment.Record{Key: numberedKey(i)})
	}
}
