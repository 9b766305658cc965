package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// heapAllowance is what Go may use beside the read cache. With the program's own code, that stays within 128 MiB.
const heapAllowance = 80 << 20

// ownsProcess marks the context of a command that has the process to itself.
type ownsProcess struct{}

// limitMemory makes Go collect garbage before a reader outgrows its cache, where it
// would otherwise let the heap double. A GOMEMLIMIT of the user's stands.
func limitMemory(ctx context.Context, readCache int64) (stop func()) {
	if ctx.Value(ownsProcess{}) == nil || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	following.Go(func() {
		inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
		for ctx.Err() == nil {
			metrics.Read(inUse)
			debug.SetMemoryLimit(memoryLimit(readCache, int64(inUse[0].Value.Uint64()+inUse[1].Value.Uint64())))
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	})
	return func() {
		cancel()
		following.Wait()
	}
}

// memoryLimit gives way where more is really in use, as for huge records or very many
// connections. Under a limit that it cannot keep, Go would do little else than collect.
func memoryLimit(readCache, inUse int64) int64 {
	const leastGarbage = 32 << 20
	return max(readCache+heapAllowance, inUse+max(leastGarbage, (inUse-readCache)/2))
}
