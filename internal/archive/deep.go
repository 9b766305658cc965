package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/sediment-kafka/sediment/internal/segment"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// readSize is how much of a .log object one request fetches.
const readSize = 8 << 20

var errMismatch = errors.New("it does not describe its .log")

// checkContent scans an entry's .log as the uploader did its segment, and
// compares what that gives with the entry and with its other objects.
func checkContent(ctx context.Context, place *manifest.Partition, e manifest.Entry) (problems []error) {
	damaged := func(suffix string, cause error) {
		problems = append(problems, fmt.Errorf("%s is %w: %w", place.Key(e.Stem+suffix), manifest.ErrDamaged, cause))
	}
	summary, txn, err := rescan(ctx, place, e)
	if _, isDamage := errors.AsType[*segment.DamageError](err); isDamage {
		damaged(layout.LogSuffix, err)
		return problems
	}
	if err != nil {
		return []error{err}
	}
	if err := compare(summary, e); err != nil {
		damaged(layout.LogSuffix, err)
		return problems
	}
	for _, side := range []struct {
		suffix   string
		recorded manifest.Object
		rebuilt  []byte
	}{{layout.IndexSuffix, e.Index, summary.Index}, {layout.TimeIndexSuffix, e.TimeIndex, summary.TimeIndex}} {
		var stored []byte
		if side.recorded.Size > 0 {
			if stored, _, err = place.Store().Get(ctx, place.Key(e.Stem+side.suffix)); err != nil {
				return append(problems, fmt.Errorf("read %s: %w", place.Key(e.Stem+side.suffix), err))
			}
		}
		if manifest.Describe(stored) != side.recorded || !slices.Equal(stored, side.rebuilt) {
			damaged(side.suffix, errMismatch)
		}
	}
	switch stored, err := place.ReadTransactions(ctx, e); {
	case err != nil:
		problems = append(problems, err)
	case !sameTransactions(stored, txn):
		damaged(layout.TxnSuffix, errMismatch)
	}
	return problems
}

// sameTransactions compares meaning. Unlike an index, whose bytes the format
// fixes, a .txn object is spelled by the release that wrote it, with its format number.
func sameTransactions(a, b manifest.Transactions) bool {
	return slices.Equal(a.Aborted, b.Aborted) && slices.Equal(a.FirstMarkers, b.FirstMarkers) && slices.Equal(a.Open, b.Open)
}

func rescan(ctx context.Context, place *manifest.Partition, e manifest.Entry) (segment.Summary, manifest.Transactions, error) {
	var recorder manifest.TransactionRecorder
	file := segment.File{Data: place.OpenObject(ctx, e.Stem+layout.LogSuffix), Size: e.Log.Size, Base: e.First, Limit: e.End}
	scanner, err := file.Scan(e.First, e.End, &recorder)
	for buffer := make([]byte, min(e.Log.Size, readSize)); err == nil; {
		_, err = scanner.Read(buffer)
	}
	if !errors.Is(err, io.EOF) {
		return segment.Summary{}, manifest.Transactions{}, err
	}
	summary, _ := scanner.Result()
	return summary, recorder.Transactions(), nil
}

func compare(s segment.Summary, e manifest.Entry) error {
	sameEpoch := func(a segment.Epoch, b manifest.Epoch) bool { return manifest.Epoch(a) == b }
	switch {
	case s.End != e.End || s.Size != e.Log.Size:
		return fmt.Errorf("its batches end at offset %d and byte %d, instead of %d and %d", s.End, s.Size, e.End, e.Log.Size)
	case s.CRC32C != e.Log.CRC32C:
		return errors.New("the checksum of the whole object does not match")
	case s.Records != e.Records || s.FirstTime != e.FirstTimestamp || s.MaxTime != e.MaxTimestamp || !slices.EqualFunc(s.Epochs, e.Epochs, sameEpoch):
		return errors.New("its records, timestamps or leader epochs are not those in the manifest")
	}
	return nil
}
