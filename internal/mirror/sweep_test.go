package mirror_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAKilledRunLeavesNothingOfWhatWasMergedOrHasExpired(t *testing.T) {
	t.Parallel()
	t.Run("expiry", func(t *testing.T) { testKilledRunLeavesNothing(t, false) })
	t.Run("merge", func(t *testing.T) { testKilledRunLeavesNothing(t, true) })
}

func testKilledRunLeavesNothing(t *testing.T, merge bool) {
	for requests, finished := int64(0), false; !finished; requests++ {
		p := newPair(t)
		p.options.ExpiryDelay = new(time.Duration(0))
		p.add(4)
		p.killedAfter(requests)
		p.expire(2)
		if merge {
			p.merge(p.audit(p.source()).History[:2]...)
		}
		finished = p.killedAfter(requests)
		p.copy()
		require.Empty(t, p.audit(p.target()).Unnamed(), "after %d requests", requests)
		require.Equal(t, offsets(2, 8), p.shownInCopy())
	}
}
