package repair

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

var (
	errStillDamaged = errors.New("it is as an earlier repair found it")
	errChecksum     = errors.New("the checksum of the whole object does not match")
)

// handling is what a scan does with a .log object.
type handling int

const (
	// toScan has its batches read, which takes a key if it is encrypted.
	toScan handling = iota
	// known is described without that.
	known
	// redundant is left to a sweep. That may be deleting it, so the repair must not come to name it.
	redundant
)

// triage decides what to do with an object. It writes nothing to the store.
func (p *partitionRepair) triage(ctx context.Context, s *partitionScan, prover audit.Prover, object audit.Object) error {
	found, how, err := p.handlingOf(ctx, s, prover, object)
	var locked error
	if err == nil && isEncrypted(object) {
		locked, err = p.readLabel(ctx, s, object, how)
	}
	if err == nil && locked != nil {
		found, how, err = p.trustChecksums(ctx, s, object)
	}
	if err == nil && locked != nil && how == toScan && p.refill != nil && p.refill.damaged[object.Name] {
		found, how, err = p.leaveUnopened(ctx, object, locked)
	}
	if errors.Is(err, store.ErrNotFound) {
		p.advance(object.Size)
		return nil // it has been deleted since the listing
	}
	if err != nil {
		return err
	}
	if how != toScan && !p.refill.isSound(object.Name) { // that check has counted it
		p.advance(object.Size)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case how == known:
		s.logs[object.Name] = found
	case how == redundant:
	case locked != nil:
		s.locked[object.Name] = locked
	default:
		s.unread = append(s.unread, object)
	}
	return nil
}

func (p *partitionRepair) handlingOf(
	ctx context.Context, s *partitionScan, prover audit.Prover, object audit.Object,
) (scannedLog, handling, error) {
	vouched, isVouched := p.refill.vouchesFor(object.Name)
	switch recorded := s.before.recorded(object.Name); {
	case isVouched && s.before.isDamaged(object.Name):
		return p.trustCopy(ctx, object, vouched)
	case s.before.named[object.Name] == nil:
		verdict, err := prover.Judge(ctx, object)
		if err == nil && verdict.Worth == audit.Redundant {
			return scannedLog{}, redundant, nil
		}
		if isVouched {
			return p.trustCopy(ctx, object, vouched)
		}
		if !errors.Is(err, store.ErrNotFound) { // what is gone may be another object
			return scannedLog{}, toScan, err
		}
	case s.before.isDamaged(object.Name) && recorded.Size == object.Size && object.Encoding() != "":
		now, err := p.logOf(object, nil).Stored.Checksum(ctx)
		if err != nil || now == recorded.Object {
			return scannedLog{object: object, stored: recorded, damage: errStillDamaged}, known, err
		}
	case (p.Quick || p.refill.isSound(object.Name)) && s.isComplete(object):
		return p.trust(ctx, s, object)
	}
	return scannedLog{}, toScan, nil
}

// isComplete reports whether readable entries account for an object, and have all their objects at their sizes.
func (s *partitionScan) isComplete(object audit.Object) bool {
	return !s.before.isUnclaimed(object) && !s.before.isDamaged(object.Name) &&
		!slices.ContainsFunc(s.before.named[object.Name], func(e *manifest.Entry) bool { return !s.HasAll(*e) })
}

// trust takes an object to be what its entries say.
func (p *partitionRepair) trust(ctx context.Context, s *partitionScan, object audit.Object) (scannedLog, handling, error) {
	found := scannedLog{object: object, stored: s.before.recorded(object.Name)}
	for _, e := range s.before.named[object.Name] {
		recorded, err := p.rangeFromEntry(ctx, *e)
		if isLost(err) {
			return scannedLog{}, toScan, nil
		}
		if err != nil {
			return scannedLog{}, toScan, err
		}
		found.add(recorded)
	}
	return found, known, nil
}

// trustCopy takes an object to be what the copy's entry says, whose checksums it matches.
func (p *partitionRepair) trustCopy(ctx context.Context, object audit.Object, e manifest.Entry) (scannedLog, handling, error) {
	r, err := p.rangeFromCopy(ctx, e)
	return scannedLog{object: object, stored: e.Stored, ranges: []logRange{r}}, known, err
}

// leaveUnopened is for a damaged object that no key opens. The plan checks that the copy has all its offsets.
func (p *partitionRepair) leaveUnopened(ctx context.Context, object audit.Object, locked error) (scannedLog, handling, error) {
	now, err := p.logOf(object, nil).Stored.Checksum(ctx)
	p.refill.mu.Lock()
	defer p.refill.mu.Unlock()
	p.refill.unopened[object.Name] = locked
	return scannedLog{object: object, stored: manifest.Stored{Object: now}, damage: errChecksum}, known, err
}

// add takes in an entry of the object that was not read.
func (s *scannedLog) add(recorded logRange) {
	s.object = recorded.object
	if !isHead(recorded.Entry) {
		s.ranges = []logRange{recorded}
		return
	}
	if s.heads == nil {
		s.heads = map[string]logRange{}
	}
	s.heads[recorded.Stem] = recorded
}

// readLabel tells the topic of an encrypted object's recipients, and returns why the object cannot be scanned, if it must be.
func (p *partitionRepair) readLabel(
	ctx context.Context, s *partitionScan, object audit.Object, how handling,
) (locked, _ error) {
	keyring := p.Keyring
	if how != toScan {
		if len(p.topic.record.Recipients) > 0 && p.topic.failure == nil {
			return nil, nil
		}
		keyring = nil
	}
	recipients, err := p.logOf(object, keyring).TryKey(ctx, s.before.recorded(object.Name))
	p.topic.addRecipients(recipients)
	if _, isLocked := errors.AsType[*entry.LockedError](err); !isLocked {
		return nil, err
	}
	if how != toScan {
		return nil, nil
	}
	return err, nil
}

// trustChecksums is for an object that cannot be opened. It needs no scan if all is as its entries say.
func (p *partitionRepair) trustChecksums(
	ctx context.Context, s *partitionScan, object audit.Object,
) (scannedLog, handling, error) {
	if !s.isComplete(object) {
		return scannedLog{}, toScan, nil
	}
	for _, e := range s.before.named[object.Name] {
		for _, problem := range entry.VerifyChecksums(ctx, p.partition, *e) {
			if errors.Is(problem, manifest.ErrDamaged) {
				return scannedLog{}, toScan, nil
			}
			if !errors.Is(problem, store.ErrNotFound) { // it was listed, so its entry has just expired
				return scannedLog{}, toScan, problem
			}
		}
	}
	p.mu.Lock()
	p.summary.Locked++
	p.mu.Unlock()
	return p.trust(ctx, s, object)
}

// checkLocked fails if an object that must be scanned cannot be. It first
// lets a running writer commit what it has just uploaded, which then needs no scan.
func (p *partitionRepair) checkLocked(ctx context.Context, s *partitionScan) error {
	if slices.ContainsFunc(slices.Collect(maps.Keys(s.locked)), s.mayBeUnderWay) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(uploadWait):
		}
		m, err := p.partition.Rebuilder().Load(ctx)
		if err != nil {
			return err
		}
		for _, e := range m.Entries {
			if s.mayBeUnderWay(e.LogName()) {
				delete(s.locked, e.LogName())
			}
		}
	}
	names := slices.Sorted(maps.Keys(s.locked))
	switch len(names) {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("it is left as it is, since an object must be read and cannot be: %w", s.locked[names[0]])
	}
	return fmt.Errorf("it is left as it is, since %d objects must be read and cannot be; the first: %w",
		len(names), s.locked[names[0]])
}

// mayBeUnderWay reports whether a writer may be about to commit a .log object.
func (s *partitionScan) mayBeUnderWay(name string) bool {
	m := s.before.manifest
	return m != nil && s.before.named[name] == nil && generationOf(name) == m.Generation
}
