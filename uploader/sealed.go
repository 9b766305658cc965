package uploader

import (
	"context"
	"errors"
	"fmt"

	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// sealState is what a leader has seen of a seal on its partition's archive.
type sealState struct {
	sealed bool
	// refused is the committed offsets past the archive's end.
	refused manifest.Range
}

func (s sealState) problem() error {
	if s.refused.Len() == 0 {
		return nil
	}
	return fmt.Errorf("%w, so offsets [%d, %d) are not archived, and no later ones will be. Move the producers "+
		"to the restored topic, or give these agents a new --cluster", manifest.ErrSealed, s.refused.First, s.refused.End)
}

// giveUpSealed counts all that is committed as done, so that no segment is held for an archive that takes none.
// The next sync reads the manifest again, and starts over if a cancelled restore has taken the seal back.
func (j *syncJob) giveUpSealed(ctx context.Context) error {
	archived, committed := j.conn.engine.Archive.Partition(j.replica.ID), j.position.HighWatermark
	refused := manifest.Range{First: max(j.firstReadable, 0), End: committed}
	switch m, err := archived.Load(ctx); {
	case err == nil:
		refused.First = m.End
		j.archive.update(ctx, archived, m, false)
	case !errors.Is(err, store.ErrNotFound):
		return err
	}
	before := j.seal
	j.seal, j.archive.transaction = sealState{true, refused}, transactionWatch{}
	j.sync.known, j.sync.doneOffset, j.sync.stable = j.state == leading, committed, committed
	switch {
	case j.seal.problem() != nil && before.problem() == nil:
		j.log.Error().Err(j.seal.problem()).Msg("no longer archiving this partition")
	case !before.sealed:
		j.log.Info().Msg("a restore has adopted this partition's archive, which takes no more records")
	}
	return nil
}
