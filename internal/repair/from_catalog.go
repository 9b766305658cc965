package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/mirror"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// A record of the catalog that is lost takes what the copy's says.
// One that is sound is never replaced, since the copy may be stale.

// rebuildArchiveFromCopy is [run.rebuildArchive] for what the copy's record knows.
// claim has what the archive's own objects tell.
func (r *run) rebuildArchiveFromCopy(ctx context.Context, claim manifest.Claim, folders []folder, result *Result) (err error) {
	theirs := r.from.record
	result.note(Refilled, "its record is missing or damaged, and takes its cluster id, format and %d entropy bits "+
		"from the copy; a mark that the cluster was rewound is lost if it is newer than the copy", theirs.EntropyBits)
	claim.Format = max(claim.Format, theirs.Format)
	if r.archive, err = claim.Rebuild(ctx, r.archiveStore(), true); err != nil {
		return err
	}
	wasCopy, err := r.hasOnlyCopiedManifests(ctx, folders)
	if err != nil {
		return err
	}
	known := manifest.ArchiveRecord{Rewound: theirs.Rewound, Succession: theirs.Succession}
	if wasCopy {
		known.Copy = &manifest.CopyRecord{Of: originOf(theirs), ExpiryDelayMs: mirror.DefaultExpiryDelay.Milliseconds()}
		result.note(Doubtful, "it is a copy, and its expiry delay is lost; give that to the next 'sediment copy'")
	}
	r.archive, err = claim.RebuildWith(ctx, r.archiveStore(), known, r.DryRun)
	return err
}

// hasOnlyCopiedManifests reports whether `sediment copy` has written each manifest that is left, and there is one.
func (r *run) hasOnlyCopiedManifests(ctx context.Context, folders []folder) (found bool, _ error) {
	for _, f := range folders {
		switch m, err := r.archive.Partition(f.Partition).Load(ctx); {
		case isLost(err):
		case err != nil || m.Copy == nil:
			return false, err
		default:
			found = true
		}
	}
	return found, nil
}

// readCopiedRecord starts a lost record from the copy's, and puts back the topic's erasure records.
func (t *topicRepair) readCopiedRecord(ctx context.Context) error {
	if t.from == nil {
		return nil
	}
	record, err := t.from.Topic(ctx, t.record.Name, t.record.ID)
	if err != nil && !isLost(err) {
		return fmt.Errorf("--from: %w", err)
	}
	t.copied = record
	if t.failure != nil && err == nil {
		t.record = record
	}
	if t.record.State == manifest.Purged {
		return nil
	}
	if !t.isCopying() {
		t.addRecipients(record.Recipients)
	}
	for object, err := range t.From.List(ctx, layout.ErasuresPrefix(t.archive.Cluster(), t.record.Name, t.record.ID)) {
		if err == nil && strings.HasSuffix(object.Key, ".json") {
			err = t.refillErasure(ctx, object.Key)
		}
		if err != nil {
			return fmt.Errorf("compare the erasure records of %s with the copy's: %w", t.record.Name, err)
		}
	}
	return nil
}

func readErasure(ctx context.Context, s store.Store, key string) (_ []byte, _ store.Version, d erasure.Description, _ error) {
	data, version, err := s.Get(ctx, key)
	if err != nil {
		return nil, store.Absent, d, err
	}
	d, err = erasure.Describe(key, data)
	return data, version, d, err
}

func (t *topicRepair) refillErasure(ctx context.Context, key string) error {
	_, version, _, failure := readErasure(ctx, t.Store, key)
	if !isLost(failure) {
		return failure
	}
	data, _, record, err := readErasure(ctx, t.From, key)
	if isLost(err) { // A search that needs it says so.
		return nil
	}
	if err != nil {
		return err
	}
	if isAbsent(failure) {
		if ours, err := t.wasOurErasure(ctx, record); err != nil || !ours {
			t.refilled.note(Doubtful, "only --from has the erasure record %s, so it applies only to what is taken from there",
				key)
			return err
		}
	}
	t.refilled.Changed = true
	t.refilled.note(Refilled, "the erasure record %s was missing or damaged, and is put back from the copy", key)
	if !record.Encrypted && len(t.record.Recipients) > 0 {
		t.refilled.note(Doubtful, "%s is from before the topic was encrypted; 'sediment repack' encrypts it", key)
	}
	if t.DryRun {
		t.overlay.lend(key, int64(len(data)))
		return nil
	}
	if _, err = t.Store.PutIf(ctx, key, data, version); errors.Is(err, store.ErrConflict) {
		_, _, _, err = readErasure(ctx, t.Store, key) // another repair, or this request's own first attempt
	}
	return err
}

// wasOurErasure tells a record that the archive has lost from one that it never had. To take in the second kind would
// erase records here that were erased only there, or let `sediment copy` believe that it has passed that erasure on.
func (t *topicRepair) wasOurErasure(ctx context.Context, record erasure.Description) (bool, error) {
	if !t.isCopying() && (record.Salt != erasure.SaltOf(t.from.record, t.record) || t.from.ID() == t.archive.ID()) {
		return true, nil
	}
	// It was made there. Before a move, or an earlier run of the copying, a manifest here may have been marked with it.
	bounds := slices.DeleteFunc(record.Bounds, func(b erasure.Bound) bool { return b.End == 0 })
	for _, bound := range bounds {
		partition := t.archive.Partition(t.record.Partition(bound.Partition))
		m, err := partition.Load(ctx)
		if isLost(err) {
			if t.archive.WasCopy() && !t.isCopying() {
				return true, nil
			}
			continue
		}
		if err != nil {
			return false, err
		}
		survey, err := erasure.SurveyOf(ctx, partition)
		if err != nil {
			return false, err
		}
		if m.ErasedBelow >= bound.End && (survey.End < m.ErasedBelow || t.archive.WasCopy() && !t.isCopying()) {
			return true, nil
		}
	}
	return false, nil
}
