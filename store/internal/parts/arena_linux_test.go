package parts

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
)

// filler touches every page that it is given.
type filler struct{}

func (filler) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func residentMiB(tb testing.TB) float64 {
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(tb, err)
	var size, resident int
	_, err = fmt.Sscan(string(statm), &size, &resident)
	require.NoError(tb, err)
	return float64(resident*os.Getpagesize()) / (1 << 20)
}

// BenchmarkArena reports how much resident memory the upload of 8 GiB adds, at the default
// max_memory. Each part leaves about as much garbage as its indexes and its request do.
func BenchmarkArena(b *testing.B) {
	const parts, garbagePerPart = 1024, 64 << 10
	for _, where := range []string{"heap", "mmap"} {
		b.Run(where, func(b *testing.B) {
			pool, err := NewPool(0)
			require.NoError(b, err)
			if where == "heap" {
				pool.arena = &arena{}
			}
			debug.FreeOSMemory()
			before, peak := residentMiB(b), 0.0
			for b.Loop() {
				var inFlight [defaultMemory / 2 / Size]*Part
				for i := range parts + len(inFlight) {
					if oldest := inFlight[i%len(inFlight)]; oldest != nil {
						oldest.Release()
					}
					if i < parts {
						inFlight[i%len(inFlight)], err = pool.Stream("key", filler{}, 2*Size).Next(b.Context())
						require.NoError(b, err)
					}
					garbage := make([]byte, garbagePerPart)
					_, _ = filler{}.Read(garbage)
					escaped = garbage
					peak = max(peak, residentMiB(b))
				}
			}
			b.ReportMetric(peak-before, "peak-MiB")
			pool.arena.releaseIfUnused()
			runtime.KeepAlive(escaped)
		})
	}
}

// escaped puts the garbage in the heap.
var escaped []byte
