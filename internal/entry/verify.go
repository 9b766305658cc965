package entry

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

var (
	errMismatch = errors.New("it does not describe its .log")
	errChecksum = errors.New("the checksum of the whole object does not match")
)

// Verify scans an entry's .log as its writer did the segment, and compares what
// that gives with the entry and with its other objects. A problem is
// [manifest.ErrDamaged], or a reason why the check could not be made, such as [ErrNoKey].
func Verify(ctx context.Context, partition *manifest.Partition, e manifest.Entry, keyring *keys.Keyring) (problems []error) {
	checked, err := NewLog(partition, e, keyring).openChecked(ctx, e.Encrypted())
	if err != nil {
		return []error{err}
	}
	defer checked.Close()
	if _, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, checked, make([]byte, min(e.Log.Size, streamBuffer))); err != nil {
		return []error{err}
	}
	rebuilt, indexes := checked.rebuilt, checked.indexes
	for _, name := range slices.Sorted(maps.Keys(indexes)) {
		if name == e.Stem+layout.TxnSuffix {
			continue
		}
		index := NewObject(partition, name, e.Objects()[name])
		stored, err := index.ReadAll(ctx)
		if err != nil {
			return append(problems, err)
		}
		if !index.Matches(stored) || !bytes.Equal(stored, indexes[name]) {
			problems = append(problems, index.Damaged(errMismatch))
		}
	}
	switch stored, err := partition.ReadTransactions(ctx, e); {
	case err != nil:
		problems = append(problems, err)
	case !sameTransactions(stored, rebuilt.Transactions):
		problems = append(problems, NewObject(partition, e.Stem+layout.TxnSuffix, e.Txn).Damaged(errMismatch))
	}
	return problems
}

// VerifyChecksums holds each of an entry's objects against its recorded checksum. That needs no key.
func VerifyChecksums(ctx context.Context, partition *manifest.Partition, e manifest.Entry) (problems []error) {
	objects := e.Objects()
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		if err := NewObject(partition, name, objects[name]).VerifyChecksum(ctx); err != nil {
			problems = append(problems, err)
		}
	}
	return problems
}

// VerifyChecksum downloads the object, and holds it against its recorded checksum.
func (o Object) VerifyChecksum(ctx context.Context) error {
	found, err := o.Checksum(ctx)
	if err == nil && found != o.Object {
		return o.Damaged(errChecksum)
	}
	return err
}

// sameTransactions compares meaning. Unlike an index, whose bytes the format
// fixes, a .txn object is encoded by the release that wrote it, with its format number.
func sameTransactions(a, b manifest.Transactions) bool {
	return slices.Equal(a.Aborted, b.Aborted) && slices.Equal(a.FirstMarkers, b.FirstMarkers) && slices.Equal(a.Open, b.Open)
}
