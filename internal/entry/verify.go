package entry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

var errMismatch = errors.New("it does not describe its .log")

// Verify scans an entry's .log as its writer did the segment, and compares what
// that gives with the entry and with its other objects. A problem is
// [manifest.ErrDamaged], or a reason why the check could not be made.
func Verify(ctx context.Context, partition *manifest.Partition, e manifest.Entry) (problems []error) {
	rebuilt, indexes, err := rescan(ctx, partition, e)
	if _, damaged := errors.AsType[*segment.DamageError](err); damaged {
		err = Log(partition, e).Damaged(err)
	}
	if err != nil {
		return []error{err}
	}
	if err := compare(rebuilt.Entry, e); err != nil {
		return []error{Log(partition, e).Damaged(err)}
	}
	for _, index := range []struct {
		Object
		suffix string
	}{{Index(partition, e), layout.IndexSuffix}, {TimeIndex(partition, e), layout.TimeIndexSuffix}} {
		stored, err := index.ReadAll(ctx)
		if err != nil {
			return append(problems, err)
		}
		if !index.Matches(stored) || !bytes.Equal(stored, indexes[e.Stem+index.suffix]) {
			problems = append(problems, index.Damaged(errMismatch))
		}
	}
	switch stored, err := partition.ReadTransactions(ctx, e); {
	case err != nil:
		problems = append(problems, err)
	case !sameTransactions(stored, rebuilt.Transactions):
		problems = append(problems, newObject(partition, e.Stem+layout.TxnSuffix, e.Txn).Damaged(errMismatch))
	}
	return problems
}

func rescan(ctx context.Context, partition *manifest.Partition, e manifest.Entry) (Written, Indexes, error) {
	file, done := OpenStream(ctx, partition, e)
	defer done()
	file.Limit = e.End
	batches, err := Scan(file, e.Range)
	if err == nil {
		err = batches.Discard(func(int64) {})
	}
	if err != nil {
		return Written{}, nil, err
	}
	return batches.Describe(e.Stem)
}

func compare(rebuilt, e manifest.Entry) error {
	switch {
	case rebuilt.End != e.End || rebuilt.Log.Size != e.Log.Size:
		return fmt.Errorf("its batches end at offset %d and byte %d, instead of %d and %d",
			rebuilt.End, rebuilt.Log.Size, e.End, e.Log.Size)
	case rebuilt.Log.CRC32C != e.Log.CRC32C:
		return errors.New("the checksum of the whole object does not match")
	case rebuilt.Records != e.Records, !slices.Equal(rebuilt.Epochs, e.Epochs),
		rebuilt.FirstTimestamp != e.FirstTimestamp, rebuilt.MaxTimestamp != e.MaxTimestamp:
		return errors.New("its records, timestamps or leader epochs are not those in the manifest")
	}
	return nil
}

// sameTransactions compares meaning. Unlike an index, whose bytes the format
// fixes, a .txn object is encoded by the release that wrote it, with its format number.
func sameTransactions(a, b manifest.Transactions) bool {
	return slices.Equal(a.Aborted, b.Aborted) && slices.Equal(a.FirstMarkers, b.FirstMarkers) && slices.Equal(a.Open, b.Open)
}
