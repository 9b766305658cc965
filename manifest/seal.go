package manifest

import (
	"context"
	"errors"
)

// ErrSealed means that a restore has adopted the topic, so its own cluster may no longer change it.
var ErrSealed = errors.New("a restore has adopted this topic, and sealed its archive")

// Seal marks the topic as adopted. Seal each of its manifests afterwards: only that stops a writer in mid-step.
func (t *Topic) Seal() { t.Format, t.Sealed = max(t.Format, Format2), true }

// Seal makes the manifest refuse entries, truncations, expiry and a purge.
func (e *Edit) Seal() error {
	if e.next.Tombstone {
		return ErrTombstone
	}
	if !e.next.Sealed {
		e.next.Format, e.next.Sealed, e.changed = max(e.next.Format, Format2), true, true
	}
	return nil
}

// Unseal takes back the seal of a restore that was cancelled.
func (e *Edit) Unseal() {
	if e.next.Sealed {
		e.next.Sealed, e.changed = false, true
	}
}

// ExpireSealed is [Edit.Expire] for those whom a seal does not stop: the topic's successor, and an operator.
func (e *Edit) ExpireSealed(ctx context.Context, floor int64) (Totals, error) {
	return e.expire(ctx, floor)
}

// checkWritable refuses a change to the entries of a partition that is purged or sealed.
func (e *Edit) checkWritable() error {
	switch {
	case e.next.Tombstone:
		return ErrTombstone
	case e.next.Sealed:
		return ErrSealed
	}
	return nil
}

// checkSealKept is for the changes that return no error of their own.
func (e *Edit) checkSealKept() error {
	was, is := e.base, &e.next
	if is.Sealed && (is.Tombstone || is.Floor < was.Floor) {
		return ErrSealed
	}
	return nil
}
