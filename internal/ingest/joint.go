package ingest

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/sediment-kafka/sediment/manifest"
)

// ErrWrongOffsets means that a restored partition's log does not go on from its adopted history.
var ErrWrongOffsets = errors.New("the broker has lost the restored log, and gives new records the wrong offsets")

// CheckJoint returns [ErrWrongOffsets] if the source cannot be the log that a restore has seeded. It goes by
// the files, since a high watermark can lie below the joint for a moment. It writes nothing.
func (p *Partition) CheckJoint() error {
	joint, segments := p.current.Adopted.Joint, p.job.Source.Segments()
	if joint.Offset == 0 || len(segments) == 0 {
		return nil
	}
	evidence, err := segments.contradict(joint)
	if evidence == "" {
		return err
	}
	return fmt.Errorf("%w: %s. Nothing of this log is archived. Stop the producers, and move the leadership "+
		"to a replica that has the restored log; if none has, delete the topic and restore it again", ErrWrongOffsets, evidence)
}

// contradict says how the log differs from one that goes on from a joint, or returns "".
func (segments Segments) contradict(joint manifest.Joint) (string, error) {
	// A follower that started empty has dropped that segment to copy the leader's.
	live := max(slices.IndexFunc(segments, func(s Segment) bool { return !s.Dropped }), 0)
	if start := segments[live].First; start < joint.Tail {
		return fmt.Sprintf("it starts at offset %d, and the restore started it at %d", start, joint.Tail), nil
	}
	s, found := segments[live:].At(joint.Offset - 1)
	if !found {
		return "", nil
	}
	batch, err := s.Find(joint.Offset - 1)
	switch {
	case AsDamage(err) != nil: // the upload reports it, if it matters
		return "", nil
	case err != nil:
		return "", err
	case s.End == math.MaxInt64 && batch.End < joint.Offset:
		return fmt.Sprintf("it ends at offset %d, and the adopted history at %d", batch.End, joint.Offset), nil
	case batch.First < min(batch.End, joint.Offset) && (batch.Epoch > 0 || batch.End > joint.Offset):
		// It has started again at 0, and grown past the joint. Every restored batch has epoch 0.
		return fmt.Sprintf("it has new records at offset %d, and the adopted history ends at %d", batch.First, joint.Offset), nil
	}
	return "", nil
}
