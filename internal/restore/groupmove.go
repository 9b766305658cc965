package restore

import (
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sediment-kafka/sediment/manifest"
)

// unknownOffset stands for an offset of the target that a dry run cannot know, or that a group does not have.
const unknownOffset = -1

// groupMove puts one group at its saved position in one topic of the target.
type groupMove struct {
	position
	// to has the target's offsets by partition, and found those that the group already had there.
	to, found map[int32]int64
	// starts has the target's log starts, where they may have moved since the restore.
	starts map[int32]int64
	failed bool
}

// newGroupMove is for a target that keeps its source's offsets.
func newGroupMove(p position) *groupMove {
	m := &groupMove{position: p, to: map[int32]int64{}}
	for _, partition := range p.topic.Partitions {
		if o, saved := p.offsets[partition.Index]; saved {
			readable := partition.readable()
			m.to[partition.Index] = min(max(o.Offset, readable.First), readable.End)
		}
	}
	return m
}

// readable returns the offsets that a consumer of the target can get, from the brokers or through the link.
func (p Partition) readable() manifest.Range {
	if p.History.Len() > 0 {
		return manifest.Range{First: min(p.History.First, p.Offsets.First), End: p.Offsets.End}
	}
	return p.Offsets
}

// addCommits adds the offsets that move the group forward.
func (m *groupMove) addCommits(offsets *kadm.Offsets, current kadm.OffsetResponses) {
	m.found = map[int32]int64{}
	for index, now := range current[m.topic.Name] {
		if now.At >= 0 {
			m.found[index] = now.At
		}
	}
	for index, to := range m.to {
		if m.advances(index) {
			offsets.Add(kadm.Offset{
				Topic: m.topic.Name, Partition: index, At: to, LeaderEpoch: -1, Metadata: m.offsets[index].Metadata,
			})
		}
	}
}

func (m *groupMove) advances(index int32) bool {
	found, has := m.found[index]
	return !has || found < m.to[index] || m.to[index] == unknownOffset
}

// resumesAt returns where the group stands in a partition of the target after the move.
func (m *groupMove) resumesAt(index int32) int64 { return max(m.to[index], m.found[index]) }

func (m *groupMove) leavesUnread() bool {
	for _, p := range m.topic.Partitions {
		if _, saved := m.to[p.Index]; saved && p.Offsets.Len() > 0 && m.resumesAt(p.Index) < p.Offsets.End {
			return true
		}
	}
	return false
}

// tally counts offsets by partition.
type tally struct {
	total int64
	parts []string
}

func (t *tally) add(index int32, offsets int64) {
	if offsets > 0 {
		t.total += offsets
		t.parts = append(t.parts, fmt.Sprintf("%d in partition %d", offsets, index))
	}
}

func (t tally) String() string {
	const listed = 4
	text := fmt.Sprint(t.total, " offsets")
	if t.total == 1 {
		text = "1 offset"
	}
	switch {
	case len(t.parts) > listed:
		return fmt.Sprintf("%s (in %d partitions)", text, len(t.parts))
	case len(t.parts) == 0:
		return text
	}
	return fmt.Sprintf("%s (%s)", text, strings.Join(t.parts, ", "))
}

// discontinuity is each way in which a group does not go on with just the records that it had yet to read.
type discontinuity struct {
	// before lies before the restored offsets, and leftOut in their gaps. The group skips both.
	before, leftOut tally
	// expired was restored, and the target has deleted it since.
	expired tally
	// lag is what is restored and lies ahead of the saved offsets.
	lag tally
	// beyond was read, and is not restored.
	beyond tally
	// ahead is how far the group already is past its saved offsets on the target.
	ahead tally
	// archived lies below the brokers' start, in linked history.
	archived tally
	// unsaved is the partitions in which the group has no offset.
	unsaved tally
}

func (m *groupMove) discontinuity() (d discontinuity) {
	for _, p := range m.topic.Partitions {
		readable := p.readable()
		o, saved := m.offsets[p.Index]
		if !saved {
			if _, has := m.found[p.Index]; !has {
				d.unsaved.add(p.Index, readable.Len())
			}
			continue
		}
		toRead := readable.Intersect(manifest.Range{First: o.Offset, End: readable.End})
		var leftOut int64
		for _, r := range p.Skipped {
			leftOut += r.Intersect(toRead).Len()
		}
		d.before.add(p.Index, readable.First-o.Offset)
		d.leftOut.add(p.Index, leftOut)
		d.lag.add(p.Index, toRead.Len()-leftOut)
		d.beyond.add(p.Index, o.Offset-readable.End)
		if found, has := m.found[p.Index]; has && m.to[p.Index] != unknownOffset {
			d.ahead.add(p.Index, found-m.to[p.Index])
		}
		if start, known := m.starts[p.Index]; known {
			d.expired.add(p.Index, start-m.resumesAt(p.Index))
		}
		if m.topic.Linked {
			d.archived.add(p.Index, p.Offsets.First-m.resumesAt(p.Index))
		}
	}
	return d
}

// notes says what was done, and what the group skips or repeats.
func (m *groupMove) notes(dryRun bool) (notes []string) {
	if m.failed {
		return []string{fmt.Sprintf("the offsets of group %q are not committed", m.group)}
	}
	d := m.discontinuity()
	notes = append(notes, m.outcome(dryRun, d.lag))
	for _, way := range []struct {
		tally
		format string
	}{
		{d.before, "group %q skips %s that it had not read, which lie before the first that is restored"},
		{d.leftOut, "group %q skips %s that it had not read, which are left out as gaps or damage"},
		{d.expired, "group %q skips %s that it had not read, which the target has already deleted"},
		{d.beyond, "group %q had read %s past what is restored; it goes on from the end"},
		{d.ahead, "group %q is already %s past its saved offsets, and is not moved back; " +
			"if it got there by auto.offset.reset, it has skipped them"},
		{d.archived, "group %q is %s below the brokers' start, so it must read through 'sediment serve'; " +
			"on the brokers themselves, auto.offset.reset would make it skip them"},
		{d.unsaved, "group %q has no saved offset in partitions that hold %s; " +
			"its auto.offset.reset decides whether it reads or skips them"},
	} {
		if way.total > 0 {
			notes = append(notes, fmt.Sprintf(way.format, m.group, way.tally))
		}
	}
	return notes
}

func (m *groupMove) outcome(dryRun bool, lag tally) string {
	advances := false
	for index := range m.to {
		advances = advances || m.advances(index)
	}
	if !advances {
		return fmt.Sprintf("group %q is already at its saved offsets, or past them", m.group)
	}
	verb := "committed"
	if dryRun {
		verb = "would commit"
	}
	text := fmt.Sprintf("%s the offsets of group %q, as of %s", verb, m.group, m.seen.UTC().Format(time.RFC3339))
	if lag.total > 0 {
		text += fmt.Sprintf("; its lag is %s, of which it repeats any that it read after that time", lag)
	}
	return text
}
