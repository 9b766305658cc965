package failure

import (
	"errors"
	"fmt"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// maxRereads bounds how often RetryMissing follows an archive that keeps changing.
const maxRereads = 5

// ErrRewriting means that another writer keeps replacing the objects that were being read. It is a [manifest.ErrStale].
var ErrRewriting = fmt.Errorf("%w: a repack or an erasure is replacing its entries", manifest.ErrStale)

// RetryMissing calls read, which loads its manifests afresh, and calls it again after [store.ErrNotFound].
// A commit to any of them deletes objects that an earlier one named. Names are never used twice, so
// an object is lost only if it is missed twice running. The error is [ErrRewriting] if it is always another.
func RetryMissing(read func() error) error {
	var missed string
	for range 1 + maxRereads {
		err := read()
		if !errors.Is(err, store.ErrNotFound) || err.Error() == missed {
			return err
		}
		missed = err.Error()
	}
	return ErrRewriting
}
