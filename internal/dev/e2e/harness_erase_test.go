package e2e

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"
)

// upgrade gives an archive format 2, without which no entry is replaced.
func (r *rig) upgrade() {
	r.t.Helper()
	r.read("upgrade", "--yes").ok(r.t)
	r.opened = nil
}

// erase runs an erasure of the whole topic to its end.
func (p *partition) erase(flags ...string) result {
	p.t.Helper()
	return p.rig.read(append([]string{"erase", "--topic", p.topic, "--yes"}, flags...)...)
}

// requireOffsets requires that a reader gets exactly these records as they were acknowledged, and that verify --deep passes.
func (p *partition) requireOffsets(want []int64, flags ...string) {
	p.t.Helper()
	offsets, values := p.consumed(flags...)
	require.Equal(p.t, want, offsets, "the records of %s", p)
	p.requireValues(values)
}

// withoutKey returns the offsets from first to end, less those at which it is a key's turn.
func (p *partition) withoutKey(key, first, end int64) []int64 {
	return slices.DeleteFunc(countUp(first, end), func(offset int64) bool { return offset%p.keys == key })
}

// waitSegmentsFrom waits until the first broker has unlinked the segments before the one that starts at base.
func (p *partition) waitSegmentsFrom(base int64) {
	p.t.Helper()
	waitFor(p.t, fmt.Sprint("the segments of ", p, " start at ", base), func() bool {
		files := glob(p.t, p.dir(), "*.log*")
		return len(files) > 0 && filepath.Base(files[0]) == fmt.Sprintf("%020d.log", base)
	})
}
