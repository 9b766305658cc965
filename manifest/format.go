// Package manifest defines the records of an archive: the catalog, each
// partition's manifest, and its pages. It has the rules by which they change,
// and it loads them and commits them by conditional write.
// docs/format.md specifies what it stores.
package manifest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sediment-kafka/sediment/internal/versioned"
)

// The archive formats. An archive keeps its format until [Archive.Upgrade].
const (
	// Format1 is what every release reads.
	Format1 = 1
	// Format2 adds compression, encryption, links between topics, and the replacing of entries.
	Format2 = 2
	// NewestFormat is the newest that this release reads and writes.
	NewestFormat = Format2
)

var (
	// ErrNewerFormat means that a later release wrote the record.
	ErrNewerFormat = versioned.ErrNewerFormat
	// ErrNeedsUpgrade means that a setting needs a newer format than the archive's.
	ErrNeedsUpgrade = errors.New("run 'sediment upgrade' once every agent and reader is of this release")
	// ErrDamaged means that an object is not what was written.
	ErrDamaged = versioned.ErrDamaged
	// ErrNeedsRepair means that some of an archive's objects are lost or
	// damaged, in a way that a repair deals with.
	ErrNeedsRepair = errors.New("run 'sediment repair'")
)

// NeedsRepair returns [ErrNeedsRepair] with a command that names the archive.
// In a store that has several, a command with no name fails, or takes another.
func NeedsRepair(cluster string) error { return remedy{ErrNeedsRepair, cluster} }

// remedy is an error that gives a command in quotes, and the archive that the command is for.
type remedy struct {
	err     error
	cluster string
}

func (r remedy) Error() string {
	text := r.err.Error()
	end := strings.LastIndex(text, "'")
	return text[:end] + " --cluster=" + r.cluster + text[end:]
}

func (r remedy) Unwrap() error { return r.err }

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
	return versioned.Codec[R]{Format: NewestFormat, Check: check, Remedy: ErrNeedsRepair}
}

// inArchive returns a codec whose errors name the archive to repair.
func inArchive[R any](codec versioned.Codec[R], cluster string) versioned.Codec[R] {
	codec.Remedy = NeedsRepair(cluster)
	return codec
}

// Format returns the archive's format, as it was when its record was last read.
func (a *Archive) Format() int { return int(a.format.Load()) }

// RequireFormat returns [ErrNeedsUpgrade] unless the archive has at least this format by now.
func (a *Archive) RequireFormat(ctx context.Context, format int) error {
	if a.Format() >= format {
		return nil
	}
	record, err := a.Record(ctx)
	if err != nil {
		return err
	}
	return record.checkFormat(a.cluster, format)
}

// RequireFormatFor is [Archive.RequireFormat] for a command, which the error names.
func (a *Archive) RequireFormatFor(ctx context.Context, format int, command string) error {
	err := a.RequireFormat(ctx, format)
	if errors.Is(err, ErrNeedsUpgrade) {
		return fmt.Errorf("archive %q has format %d, and %s needs format %d; %w",
			a.cluster, a.Format(), command, format, remedy{ErrNeedsUpgrade, a.cluster})
	}
	return err
}

func (r ArchiveRecord) checkFormat(name string, needed int) error {
	if r.Format >= needed {
		return nil
	}
	return fmt.Errorf("archive %q has format %d, and compression and encrypt_to need format %d; %w",
		name, r.Format, needed, remedy{ErrNeedsUpgrade, name})
}

// Upgrade moves the archive to [NewestFormat], after which earlier releases refuse it.
// That is one conditional write. Each manifest follows when it is next written.
func (a *Archive) Upgrade(ctx context.Context) error {
	_, err := a.Update(ctx, func(r *ArchiveRecord) error {
		r.Format = NewestFormat
		return nil
	})
	return err
}
