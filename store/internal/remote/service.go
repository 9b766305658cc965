// Package remote makes a [store.Store] of an object service that is reached
// over HTTP. A backend translates single requests; retries, time-outs, resumed
// reads, paging and memory are handled here, the same way for all.
package remote

import (
	"context"
	"io"

	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/internal/parts"
)

// Service is one bucket. Keys include the store's prefix. Except for
// WriteParts, a method makes one attempt, through a [Transport], and reports
// what the service answered as a [*StatusError].
type Service interface {
	CreateBucket(ctx context.Context) error
	Write(ctx context.Context, key string, data *parts.Part) error
	WriteIf(ctx context.Context, key string, data *parts.Part, expected store.Version) (store.Version, error)
	// WriteParts writes first and then rest as one object. It releases each
	// part as soon as it is sent, and cleans up after a failure.
	WriteParts(ctx context.Context, key string, first *parts.Part, rest *parts.Stream) error
	// Read returns the whole object for the zero span.
	Read(ctx context.Context, key string, span Span) (Content, error)
	List(ctx context.Context, query Query) (Page[store.Object], error)
	// Delete takes at most [Config.DeleteBatch] keys.
	Delete(ctx context.Context, keys []string) error
	Unfinished(ctx context.Context, query Query) (Page[store.Upload], error)
	Abort(ctx context.Context, upload store.Upload) error
}

// Span is a range of an object's bytes.
type Span struct{ Offset, Length int64 }

// Content is the answer to a read.
type Content struct {
	Body    io.ReadCloser
	Version store.Version
	// Span is what Body holds. Its length is negative if the service did not say.
	Span Span
}

// Query asks for one page of a listing.
type Query struct {
	Prefix string
	Token  string
	Limit  int32
	// Delimiter, if set, makes List fold the keys that have it after Prefix into
	// one item for each folder, whose key ends in it.
	Delimiter string
	// OnlyCold makes List leave out the objects whose class is known not to charge for early deletion.
	OnlyCold bool
}

// Page is a piece of a listing. It may be empty and still have a next one.
type Page[T store.Object | store.Upload] struct {
	Items []T
	Next  string
}
