package segment

import (
	"errors"
	"fmt"
)

// cursor steps from batch to batch. A batch's checksum does not cover its
// offset, length or epoch, so the cursor checks that those make sense.
type cursor struct {
	file     *reader
	position int64 // of the next batch
	offset   int64 // where the previous batch ended
	epoch    int32
	previous batch // its size is 0 if there is none
	// earlierEpoch is that of the batch before the previous one.
	earlierEpoch int32

	// A corrupt offset or epoch that is too high shows only when the next batch
	// steps back from it. These name the previous batch if it stepped up.
	offsetJump, epochJump jump
}

type jump struct {
	made             bool
	position, offset int64
}

func newCursor(f *reader, position int64) cursor {
	return cursor{file: f, position: position, offset: f.Base, epoch: None, earlierEpoch: None}
}

func (c *cursor) atEnd() bool { return c.position >= c.file.Size }

// peek describes the next batch in b. known holds any bytes already read from
// the cursor's position on.
func (c *cursor) peek(b *batch, known []byte) error {
	head, err := c.file.peek(c.position, known)
	if err != nil {
		return err
	}
	if problem := b.parse(head, c.file.Size-c.position); problem != "" {
		return c.damage(jump{}, problem)
	}
	b.position = c.position
	if err := c.checkOrder(b); err != nil {
		return err
	}
	if b.wrapper {
		b.first, b.records = c.offset, b.end-c.offset
	}
	return nil
}

func (c *cursor) checkOrder(b *batch) error {
	switch f := c.file; {
	case b.first < c.offset:
		return c.damage(c.offsetJump, fmt.Sprintf("offsets step back from %d to %d", c.offset, b.first))
	case f.Limit > 0 && b.end > f.Limit:
		return c.damage(jump{}, fmt.Sprintf("offset %d lies in the next segment, which starts at %d", b.end-1, f.Limit))
	case b.epoch != None && b.epoch < c.epoch && !c.epochsRestart(b):
		return c.damage(c.epochJump, fmt.Sprintf("leader epochs step back from %d to %d", c.epoch, b.epoch))
	case f.EpochLimit > 0 && b.epoch >= f.EpochLimit && !c.epochPredates(b):
		return c.damage(jump{}, fmt.Sprintf("leader epoch %d is above the partition's, %d", b.epoch, f.EpochLimit-1))
	}
	return nil
}

// damage blames the next batch, or the previous one if that is the suspect.
func (c *cursor) damage(suspect jump, reason string) error {
	if suspect.made {
		return &DamageError{Position: suspect.position, Offset: suspect.offset, Reason: reason}
	}
	return &DamageError{Position: c.position, Offset: c.offset, Reason: reason}
}

// pass moves over the batch that peek returned.
func (c *cursor) pass(b *batch) {
	c.offsetJump = jump{b.first > c.offset || b.wrapper, c.position, c.offset}
	c.epochJump = jump{b.epoch > c.epoch, c.position, c.offset}
	c.position, c.offset = c.position+b.size, b.end
	if b.epoch != None {
		c.earlierEpoch, c.epoch = c.epoch, b.epoch
	}
	c.previous = *b
}

// Inside a scan, each batch is checked against the next. These checks do the
// same for its edges, where a corrupt header would otherwise pass for offsets
// that compaction has removed.

// checkJump returns damage if the previous batch stepped up, and a sound batch
// follows that steps back from it.
func (c *cursor) checkJump() error {
	if c.atEnd() || !c.offsetJump.made && !c.epochJump.made {
		return nil
	}
	var next batch
	err := c.peek(&next, nil)
	damage, damaged := errors.AsType[*DamageError](err)
	if damaged && damage.Position < c.position && c.file.checkCRC(&next) == nil {
		return err
	}
	return nil
}

// checkHole returns damage if b, which a scan stops at, only seems to follow a hole.
func (c *cursor) checkHole(b *batch) error {
	beyond := *c
	beyond.pass(b)
	beyond.epochJump = jump{} // b is not yielded, so its epoch does not matter
	return beyond.checkJump()
}

// checkPrevious returns damage if the previous batch fails its checksum. A seek
// believes headers, and a corrupt length or count of offsets makes it skip batches.
func (c *cursor) checkPrevious() error {
	b := &c.previous
	if b.size == 0 {
		return nil
	}
	err := c.file.checkCRC(b)
	if errors.Is(err, errChecksum) {
		return &DamageError{Position: b.position, Offset: c.offsetJump.offset, Reason: err.Error()}
	}
	return err
}

// Leader epochs start again from 0 when a cluster's metadata is rebuilt over its
// logs, so a sound log can step back, and can hold epochs that its partition has
// not reached. A flipped bit looks the same in one batch, but not in two.

// epochsRestart reports whether two batches on each side bear out a step back to b's epoch.
func (c *cursor) epochsRestart(b *batch) bool {
	return b.epoch < c.earlierEpoch && c.epochAfter(b) == b.epoch
}

// epochPredates reports whether a neighbour of b is above the partition's epoch too.
func (c *cursor) epochPredates(b *batch) bool {
	return c.epoch >= c.file.EpochLimit || c.epochAfter(b) >= c.file.EpochLimit
}

// epochAfter returns the epoch of the batch after b, or None if there is no sound one.
func (c *cursor) epochAfter(b *batch) int32 {
	position := b.position + b.size
	head, err := c.file.peek(position, nil)
	var next batch
	if err != nil || next.parse(head, c.file.Size-position) != "" {
		return None
	}
	return next.epoch
}
