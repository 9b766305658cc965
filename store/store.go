// Package store keeps bytes by key, and knows nothing of Kafka. Its
// subpackages hold one backend each, and storetest holds the suite that every
// backend passes.
package store

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"
)

// Errors that callers tell apart with [errors.Is].
var (
	// ErrNotFound means that the bucket exists and the key does not.
	ErrNotFound = errors.New("no such object")
	// ErrConflict means that the condition of a conditional write did not hold.
	ErrConflict = errors.New("the object was changed by another writer")
	// ErrNoBucket means that the bucket, container or directory does not exist.
	ErrNoBucket = errors.New("no such bucket")
	// ErrDenied means that the credentials are wrong, or lack a permission.
	ErrDenied = errors.New("access denied")
	// ErrUnavailable means that the store gave no answer, or only errors that may pass, for as long as it was tried.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrFull means that the store has no space for a write, or that its quota is used up.
	ErrFull = errors.New("the store is full")
	// ErrAborted means that a write was aborted while under way, as by [Store.Abort]. It can be made again.
	ErrAborted = errors.New("the upload was aborted")
)

// Version identifies one content of one key. It is opaque.
type Version string

// Absent is the version of a key that does not exist.
const Absent Version = ""

// Object is one line of a listing.
type Object struct {
	Key  string
	Size int64
}

// Upload is a Put that neither finished nor was cleaned up.
type Upload struct {
	Key string
	ID  string
}

// Store is a flat space of objects, safe for concurrent use. Keys are
// slash-separated and relative to the store's own prefix. An object appears
// whole or not at all, and is durable and visible once its write returns.
//
// A write that returns an error may still land, even later.
type Store interface {
	// Put writes all of body under key. It reads body once, in order, and limit
	// is the most that body will yield. If body fails, no object appears and
	// the error wraps body's. A wrapper passes body on as it is, so that one
	// that limits its rate can do so where it is sent.
	Put(ctx context.Context, key string, body io.Reader, limit int64) error

	// PutIf writes data only if key is at the expected version, and returns the
	// new one. Otherwise the error is [ErrConflict]. A retried request can
	// conflict with its own first attempt, so ErrConflict does not prove that
	// data was not written.
	PutIf(ctx context.Context, key string, data []byte, expected Version) (Version, error)

	// Get returns a whole, small object and its version.
	Get(ctx context.Context, key string) ([]byte, Version, error)

	// GetRange streams length bytes from offset. If the object ends sooner, the
	// call or a read fails with [io.ErrUnexpectedEOF].
	GetRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)

	// List yields the objects whose keys start with prefix, in byte order of
	// their keys. It ends at the first error.
	List(ctx context.Context, prefix string) iter.Seq2[Object, error]

	// Delete removes any number of keys. A missing key is not an error.
	Delete(ctx context.Context, keys ...string) error

	// Unfinished yields the uploads under prefix that hold space until they are
	// aborted. It ends at the first error.
	Unfinished(ctx context.Context, prefix string) iter.Seq2[Upload, error]

	// Abort frees an unfinished upload. One that is gone is not an error.
	Abort(ctx context.Context, upload Upload) error

	// Now returns the time by the store's clock, to about a second.
	Now(ctx context.Context) (time.Time, error)
}

// FolderLister is a [Store] that can list one level of its keys, at a cost that
// does not depend on how much lies deeper. Every store of this module is one.
type FolderLister interface {
	// ListFolder yields, in any order, the objects directly under prefix, and each
	// sub-folder once, as an Object whose Key is whole and ends in a slash. prefix
	// is empty or ends in a slash. A sub-folder may turn out to hold no object.
	// It ends at the first error.
	ListFolder(ctx context.Context, prefix string) iter.Seq2[Object, error]
}
