// Package manifest defines the records of an archive: the catalog, each
// partition's manifest, and its pages. It has the rules by which they change,
// and it loads them and commits them by conditional write.
// docs/format.md specifies what it stores.
package manifest

import (
	"errors"

	"github.com/sediment-kafka/sediment/internal/versioned"
)

// format is the newest archive format that this release reads and writes.
const format = 1

var (
	// ErrNewerFormat means that a later release wrote the record.
	ErrNewerFormat = versioned.ErrNewerFormat
	// ErrDamaged means that an object is not what was written.
	ErrDamaged = versioned.ErrDamaged
	// ErrNeedsRepair means that some of an archive's objects are lost or
	// damaged, in a way that a repair deals with.
	ErrNeedsRepair = errors.New("run 'sediment repair'")
)

// header is the part that every JSON object of an archive shares.
type header struct {
	Format int `json:"format"`
}

var (
	archiveCodec      = newCodec((*ArchiveRecord).check)
	topicCodec        = newCodec((*Topic).check)
	manifestCodec     = newCodec((*Manifest).check)
	pageCodec         = newCodec((*pageBody).check)
	transactionsCodec = newCodec((*Transactions).check)
)

func newCodec[R any](check func(*R) error) versioned.Codec[R] {
	return versioned.Codec[R]{Format: format, Check: check, Remedy: ErrNeedsRepair}
}
