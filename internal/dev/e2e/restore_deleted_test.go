package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/groups"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestATopicDeletedByMistakeComesBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	p, group := r.newPartition("orders", nil), r.prefix+"billing"
	only := []topicPartition{{p.topic, 0}}
	p.produce(250)
	p.pin()
	var offsets kadm.Offsets
	offsets.AddOffset(p.topic, 0, 42, -1)
	waitFor(t, "the group commits", func() bool { return r.kafka.Admin.CommitAllOffsets(t.Context(), group, offsets) == nil })
	want := readPartitions(t, r.kafka, only, kgo.ReadCommitted())

	flags := []string{"--on-topic-delete", "delete", "--delete-grace", "1s", "--max-upload-interval", "1s", "--groups-interval", "1s"}
	agent := r.startAgent(flags...)
	p.waitEnd(p.end)
	waitFor(t, "the group is saved", func() bool {
		positions, err := groups.Load(t.Context(), r.archive())
		require.NoError(t, err)
		return slices.ContainsFunc(positions, func(saved groups.Position) bool { return saved.Group == group })
	})
	agent.stop()
	restore := []string{"restore", "--topic", p.topic, "--to-brokers", r.kafka.Bootstrap()[0], "--groups"}
	r.read(restore...).failed(t, 1, "is the archived topic itself")

	p.deleteTopic()
	r.gc().ok(t)
	waitFor(t, "the purge is due", func() bool { return strings.Contains(r.gc("--dry-run").ok(t), "Would delete") })
	r.read(restore...).ok(t)
	r.gc()
	require.Equal(t, manifest.Deleted, p.record().State)
	require.Equal(t, want, readPartitions(t, r.kafka, only, kgo.ReadCommitted()))
	require.EqualValues(t, 42, committedOffset(t, r.kafka, group, only[0]))

	// The target is now the newest topic of the name, and a second run still means the same source.
	restored := r.partition(p.topic, 0)
	restored.pin()
	agent = r.startAgent(flags...)
	restored.waitEnd(p.end)
	agent.stop()
	require.Contains(t, r.read(restore...).ok(t), p.id)

	r.read("hold", "--release", "--topic", p.topic, "--topic-id", p.id).ok(t)
	r.gc().ok(t)
	require.Equal(t, manifest.Purged, p.record().State)
}
