package archivebroker

import (
	"time"

	"github.com/sediment-kafka/sediment/internal/wire"
)

// docs/reading.md states these limits.
const (
	maxRequest = 2 << 20
	// smallRequest is the most that a client may send before it has signed in.
	// Larger requests share largeRequestBudget, so that they cannot crowd out the usual ones.
	smallRequest       = 64 << 10
	largeRequestBudget = 32 << 20

	maxFetch = 8 << 20
	// While responses of unsentBudget wait for slow clients, fetches shrink to smallFetch.
	unsentBudget = 128 << 20
	smallFetch   = 64 << 10

	// stallTimeout is the time to sign in, to finish a request, and to take a piece of a response.
	stallTimeout = wire.StallTimeout
	idleTimeout  = 10 * time.Minute

	// lookupTimeout bounds the store's part in requests other than Fetch. Clients give up after 30s.
	lookupTimeout = 20 * time.Second
)
