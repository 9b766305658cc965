package uploader

import (
	"bytes"
	"context"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/repair"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// accident loses or rolls back some metadata. It never touches a .log object.
func (w *world) accident() {
	f := w.replicas[w.random.IntN(2)][0]
	archived := w.archive.Partition(f.id)
	key := archived.Key(layout.ManifestName)
	kinds := []string{"manifest lost", "manifest put back", "manifest put back", "pages lost", "topic lost", "archive lost", "only logs left"}
	kind := kinds[w.accidents%len(kinds)]
	w.accidents++
	w.seen[kind]++
	switch versions := w.versions[key]; kind {
	case "manifest lost":
		w.store.Remove(key)
	case "manifest put back":
		if len(versions) > 0 {
			w.store.Write(key, versions[w.random.IntN(len(versions))])
		}
	case "pages lost":
		w.store.Remove(w.store.Keys(archived.Key("page-"))...)
	case "topic lost":
		w.store.Remove(layout.TopicKey(st.ClusterID, f.id.Topic, f.id.TopicID))
	case "archive lost":
		w.store.Remove(layout.ArchiveKey(st.ClusterID))
	case "only logs left":
		w.forgetErasures(0)
		w.forgetErasures(1)
		for _, key := range w.store.Keys("") {
			if !isLog(key) {
				w.store.Remove(key)
			}
		}
	}
}

// backUp keeps each version of the manifests, as a bucket with versioning does.
func (w *world) backUp() {
	for _, topic := range w.replicas {
		key := w.archive.Partition(topic[0].id).Key(layout.ManifestName)
		versions := w.versions[key]
		if data := w.store.Read(key); data != nil && (len(versions) == 0 || !bytes.Equal(data, versions[len(versions)-1])) {
			w.versions[key] = append(versions, data)
		}
	}
}

func (w *world) repair(ctx context.Context) (repair.Summary, error) {
	report := func(r repair.Result) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, note := range r.Notes {
			w.seen[string(note.Kind)]++
		}
	}
	return repair.Run(ctx, repair.Options{
		Store: w.store, Quick: true, Report: report,
		Keyring: w.key.Keyring, EncryptTo: func(string) Recipients { return w.key.Recipients },
	})
}

// release is the operator, who ends the holds some time after a repair, and the
// agents, which write the policies again. By then no deleter from before it is left.
func (w *world) release() {
	ctx := w.t.Context()
	// An archive that lost everything before it had a record has rightly been begun again.
	if opened, err := (manifest.Claim{ClusterID: st.ClusterID, Format: manifest.Format2}).Open(ctx, w.store); err == nil {
		w.archive = opened
	}
	if _, err := w.archive.Update(ctx, func(r *manifest.ArchiveRecord) error { r.Hold = false; return nil }); err != nil {
		return
	}
	require.NoError(w.t, w.archive.Upgrade(ctx)) // Plain .log objects alone do not show the format.
	for _, topic := range w.replicas {
		id := topic[0].id
		_, _ = w.archive.UpdateTopic(ctx, id.Topic, id.TopicID, func(t *manifest.Topic) error {
			isNew := t.Partitions == 0
			t.Partitions, t.Hold, t.Policy = 1, false, modelPolicy
			if isNew {
				return w.archive.CheckTopicAbsence(ctx, *t)
			}
			return nil
		})
	}
}
