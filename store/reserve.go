package store

import "context"

type reserveKey struct{}

// WithReserve marks the writes of a caller that is making room, such as the
// commit that must precede a deletion. A store that holds some space back for
// when it is full lets them use it. Their objects must be small.
func WithReserve(ctx context.Context) context.Context {
	return context.WithValue(ctx, reserveKey{}, true)
}

// MayUseReserve says whether ctx comes from [WithReserve].
func MayUseReserve(ctx context.Context) bool { return ctx.Value(reserveKey{}) != nil }
