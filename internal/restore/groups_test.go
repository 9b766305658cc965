package restore

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/groups"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// savedAt returns a group's position in a topic, with an offset for each of its first partitions.
func savedAt(group string, topic layout.Partition, offsets ...int64) groups.Position {
	p := groups.Position{Group: group, Topic: topic.Topic, TopicID: topic.TopicID, Seen: time.Unix(0, 0)}
	for index, offset := range offsets {
		p.Offsets = append(p.Offsets, groups.Offset{Partition: int32(index), Offset: offset})
	}
	return p
}

func (f *fixture) saveGroups(cluster string, positions ...groups.Position) {
	data, err := json.Marshal(positions)
	require.NoError(f.t, err)
	f.store.Write(layout.GroupsKey(cluster, 1), fmt.Appendf(nil, `{"format":1,"positions":%s}`, data))
}

// committed returns a group's offset in partition 0, or -1.
func (l *live) committed(group, topic string) int64 {
	offsets, err := l.kafka.Admin.FetchOffsets(l.t.Context(), group)
	require.NoError(l.t, err)
	if o, has := offsets.Lookup(topic, 0); has {
		return o.At
	}
	return -1
}

func TestEachWayThatAGroupSkipsOrRepeatsIsStated(t *testing.T) {
	span := func(first, end int64) manifest.Range { return manifest.Range{First: first, End: end} }
	const outcome = `committed the offsets of group "g", as of 1970-01-01T00:00:00Z`
	for name, c := range map[string]struct {
		partition     Partition
		saved, to     int64
		found, starts map[int32]int64
		notes         []string
	}{
		"at the end": {saved: 200, to: 200, notes: []string{outcome + "$"}},
		"behind":     {saved: 150, to: 150, notes: []string{"its lag is 50 offsets .* repeats any"}},
		"before":     {saved: 70, to: 100, notes: []string{"lag is 100 ", `skips 30 offsets \(30 in partition 0\)`}},
		"beyond":     {saved: 201, to: 200, notes: []string{outcome, "had read 1 offset .* past what is restored"}},
		"gaps": {
			partition: Partition{Skipped: []manifest.Range{span(110, 120), span(140, 160)}}, saved: 150, to: 150,
			notes: []string{"lag is 40 ", "skips 10 offsets .* gaps or damage"},
		},
		"reset":   {saved: 150, to: 150, found: map[int32]int64{0: 200}, notes: []string{"already at", "already 50 offsets"}},
		"expired": {saved: 150, to: 150, starts: map[int32]int64{0: 170}, notes: []string{outcome, "skips 20 .* deleted"}},
		"linked": {
			partition: Partition{History: span(20, 200)}, saved: 70, to: 70,
			notes: []string{"lag is 130 ", "is 30 offsets .* must read through 'sediment serve'"},
		},
		"before the history": {
			partition: Partition{History: span(20, 200)}, saved: 5, to: 20,
			notes: []string{"lag is 180 ", "skips 15 offsets", "is 80 offsets .* below the brokers' start"},
		},
		"unsaved": {partition: Partition{Index: 1}, notes: []string{"", "no saved offset in partitions that hold 100 offsets"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.partition.Offsets = span(100, 200)
			topic := &Topic{Linked: c.partition.History.Len() > 0, Partitions: []Partition{c.partition}}
			m := newGroupMove(position{topic, "g", time.Unix(0, 0), map[int32]groups.Offset{0: {Offset: c.saved}}})
			m.found, m.starts = c.found, c.starts
			require.Equal(t, c.to, m.to[0])
			notes := m.notes(false)
			require.Len(t, notes, len(c.notes))
			for i, pattern := range c.notes {
				require.Regexp(t, pattern, notes[i])
			}
		})
	}
}

func TestPositionsFallBackAlongTheChain(t *testing.T) {
	f := newFixture(t)
	f.add(0, segmenttest.Records(0, 100))
	second, third := archivetest.Open(t, f.store, "second-cluster-id-0000"), archivetest.Open(t, f.store, "third-cluster-id-00000")
	renamed := layout.Partition{Topic: "renamed", TopicID: segmenttest.OtherTopicID}
	joint := func(offset int64) []manifest.Joint { return []manifest.Joint{{Offset: offset, Horizon: offset}} }
	archivetest.Restore{From: f.archive, To: second, Source: orders, Target: renamed, Joints: joint(60)}.Link(t)
	archivetest.Add(t, second, renamed, 60, segmenttest.Records(60, 200))
	last := layout.Partition{Topic: "orders", TopicID: segmenttest.OtherTopicID}
	source := archivetest.Restore{From: second, To: third, Source: renamed, Target: last, Joints: joint(150)}.Link(t)
	f.saveGroups("prod", savedAt("early", orders, 10, 7), savedAt("cut", orders, 90), savedAt("moved", orders, 1),
		savedAt("stranger", last, 3))
	f.saveGroups(second.Cluster(), savedAt("moved", renamed, 120), savedAt("late", renamed, 180), savedAt("own", renamed, 2))
	f.saveGroups(third.Cluster(), savedAt("own", last, 170))

	positions, err := loadPositions(t.Context(), third, []*Topic{{Source: source}})
	require.NoError(t, err)
	got := map[string]int64{}
	for _, p := range positions {
		require.Len(t, p.offsets, 1)
		got[p.group] = p.offsets[0].Offset
	}
	require.Equal(t, map[string]int64{"early": 10, "cut": 60, "moved": 120, "late": 150, "own": 170}, got)
}

func TestGroupsOfSeededTopicsGoOnPastOneThatFails(t *testing.T) {
	l := newLive(t)
	c, linked := l.connect(nil)
	linked.Linked = true
	linked.Partitions = []Partition{{Offsets: manifest.Range{First: 50, End: 90}, History: manifest.Range{End: 90}}}
	payments := layout.Partition{Topic: "payments", TopicID: orders.TopicID}
	read := &Topic{
		Name: l.name() + "-read", Source: manifest.Topic{Name: payments.Topic, ID: payments.TopicID},
		Partitions: []Partition{{Offsets: manifest.Range{End: 9}}},
	}
	topics := []*Topic{linked, read}
	for _, topic := range topics {
		require.NoError(t, l.kafka.CreateTopic(t.Context(), topic.Name, 1, nil))
	}
	ahead, busy, idle := l.name()+"-ahead", l.name()+"-busy", l.name()+"-idle"
	l.saveGroups("prod", savedAt(ahead, orders, 60), savedAt(busy, orders, 90), savedAt(idle, orders, 20), savedAt(idle, payments, 9))
	require.NoError(t, l.kafka.Client.ProduceSync(t.Context(), &kgo.Record{Topic: read.Name}).FirstErr())
	member := l.kafka.NewClient(t, kgo.ConsumerGroup(busy), kgo.ConsumeTopics(read.Name), kgo.DisableAutoCommit())
	require.NoError(t, member.PollFetches(t.Context()).Err())
	var further kadm.Offsets
	further.AddOffset(linked.Name, 0, 75, -1)
	require.NoError(t, l.kafka.Admin.CommitAllOffsets(t.Context(), ahead, further))

	_, err := c.restoreGroups(t.Context(), l.archive, topics, true)
	require.NoError(t, err)
	require.Contains(t, notesOf(linked), "is already 15 offsets")
	require.EqualValues(t, -1, l.committed(idle, linked.Name))

	unread, err := c.restoreGroups(t.Context(), l.archive, topics, false)
	require.EqualError(t, err,
		fmt.Sprintf("commit the offsets of group %q: it has running members; stop them, and run the restore again", busy))
	require.Equal(t, map[string]bool{linked.Name: true}, unread)
	require.Equal(t, []int64{75, -1, 20, 9}, []int64{
		l.committed(ahead, linked.Name), l.committed(busy, linked.Name),
		l.committed(idle, linked.Name), l.committed(idle, read.Name),
	})

	member.Close()
	_, err = c.restoreGroups(t.Context(), l.archive, topics, false)
	require.NoError(t, err)
	require.EqualValues(t, 90, l.committed(busy, linked.Name))
}

func TestAGroupBeforeFromTimeIsToldWhatItSkips(t *testing.T) {
	l := newLive(t)
	l.add(0, segmenttest.Run(0, 10, 1))
	early, late := l.name()+"-early", l.name()+"-late"
	l.saveGroups("prod", savedAt(early, orders, 1), savedAt(late, orders, 14))
	l.cluster.Groups, l.options.From = true, at(4)
	for _, l.options.DryRun = range []bool{true, false, true} {
		topics, err := l.produce()
		require.NoError(t, err)
		require.Contains(t, notesOf(topics[0]), fmt.Sprintf("group %q skips 3 offsets (3 in partition 0)", early))
		require.Contains(t, notesOf(topics[0]), fmt.Sprintf("group %q had read 4 offsets (4 in partition 0) past", late))
	}
	require.Equal(t, []int64{0, 6}, []int64{l.committed(early, l.name()), l.committed(late, l.name())})
}
