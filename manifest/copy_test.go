package manifest_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

const (
	copiedRecord = `{"format":1,"id":"copy-b","cluster_id":"k","entropy_bits":5,` +
		`"copy":{"of":"a","expiry_delay_ms":1000,"inherited_holds":[""],"as_of":"2026-01-02T00:00:00Z"}}`
	copiedManifest = `{"format":2,"revision":1,"generation":1,"leader_epoch":-1,"floor":0,"last_erasure":"2026-01-01T00:00:00Z",` +
		`"end":0,"end_epoch":-1,"copy":{"source":{"size":1,"crc32c":2},"floors":[{"floor":3,"seen":"2026-01-01T00:00:00Z"}],` +
		`"extra":[{"page":"p","seen":"2026-01-01T00:00:00Z"},{"page":"q","until":4}],"unsearched":true,"unswept":true}}`
	copyFields = copiedRecord + copiedManifest
)

func TestACopysFieldsKeepTheirSpelling(t *testing.T) {
	t.Parallel()
	for stored, record := range map[string]any{copiedRecord: &manifest.ArchiveRecord{}, copiedManifest: &manifest.Manifest{}} {
		require.NoError(t, json.Unmarshal([]byte(stored), record))
		written, err := json.Marshal(record)
		require.NoError(t, err)
		require.JSONEq(t, stored, string(written))
	}
}

func TestAnyOtherWriterDropsTheMarkOfACopy(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), memstoretest.New()
	s.Write(layout.ArchiveKey("k"), []byte(copiedRecord))
	a, err := manifest.Claim{ClusterID: "k"}.Open(ctx, s)
	require.NoError(t, err)
	require.Nil(t, a.CopyRecord())
	require.True(t, a.WasCopy())

	p := a.Partition(layout.Partition{Topic: "t", TopicID: layout.ZeroTopicID})
	s.Write(p.Key(layout.ManifestName), []byte(copiedManifest))
	copied, err := p.Load(ctx)
	require.NoError(t, err)
	edited, err := p.Update(ctx, copied, func(e *manifest.Edit) error {
		e.NoteErasure(time.Unix(0, 0))
		return nil
	})
	require.NoError(t, err)
	require.Nil(t, edited.Copy)
	require.True(t, edited.LastErasure.After(copied.LastErasure), "whatever the clock says")
	_, err = p.SaveCopy(ctx, edited, *copied)
	require.ErrorIs(t, err, manifest.ErrNotACopy)
	_, err = p.SaveCopy(ctx, copied, *copied)
	require.ErrorIs(t, err, store.ErrConflict)

	s.Write(p.Key(layout.ManifestName), []byte(copiedManifest))
	rebuilder := p.Rebuilder()
	_, err = rebuilder.Load(ctx)
	require.NoError(t, err)
	rebuilt, err := rebuilder.Commit(ctx, manifest.Blueprint{Generation: 2})
	require.NoError(t, err)
	require.Nil(t, rebuilt.Copy)
}
