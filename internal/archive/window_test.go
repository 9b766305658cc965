package archive

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWindowIsTheLeastOfShareEarningsAndPace(t *testing.T) {
	const kib, mib = 1 << 10, 1 << 20
	for what, test := range map[string]struct {
		change func(*windowInputs)
		want   window
	}{
		"a fast client alone": {func(*windowInputs) {}, window{72 * mib, 72 * mib, 6 * mib}},
		"a new one":           {func(in *windowInputs) { in.read, in.recent = 0, 0 }, window{8 * mib, 0, 256 * kib}},
		"a slow one":          {func(in *windowInputs) { in.recent = mib }, window{8 * mib, 4 * mib, mib}},
		"one of two":          {func(in *windowInputs) { in.clients = 2 }, window{36 * mib, 36 * mib, 3 * mib}},
		"one of a few that has read a little": {
			func(in *windowInputs) { in.clients, in.read = 4, 4*mib }, window{16 * mib, 16 * mib, 16 * mib / 12},
		},
		"one of many that has read a little": {
			func(in *windowInputs) { in.clients, in.read = 6, 4*mib }, window{8 * mib, 512 * kib, 512 * kib},
		},
		"one of very many":       {func(in *windowInputs) { in.clients = 1152 }, window{64 * kib, 64 * kib, 64 * kib}},
		"a nearly full cache":    {func(in *windowInputs) { in.free = mib }, window{72 * mib, 72 * mib, 256 * kib}},
		"a cache that is full":   {func(in *windowInputs) { in.free = -1 }, window{72 * mib, 72 * mib, minBlockSize}},
		"a low rate of download": {func(in *windowInputs) { in.largestWindow, in.largestBlock = mib, 256*kib }, window{8 * mib, mib, 256 * kib}},
	} {
		in := windowInputs{
			room: 96 * mib, free: 96 * mib, clients: 1, read: 1 << 30, recent: 1 << 30,
			largestBlock: maxBlockSize, largestWindow: math.MaxInt64,
		}
		test.change(&in)
		require.Equal(t, test.want, in.window(), what)
	}
}
