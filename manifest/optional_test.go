package manifest_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/manifest"
)

// These fields came after the pinned archive, and earlier releases drop them.
func TestOptionalFieldsKeepTheirSpelling(t *testing.T) {
	t.Parallel()
	for spelling, d := range map[string]manifest.Deletions{
		"kept": manifest.DeletionsKept, "unneeded": manifest.DeletionsUnneeded, "missing": manifest.DeletionsMissing,
	} {
		require.Contains(t, asJSON(t, &manifest.Manifest{Entries: []manifest.Entry{{Deletions: d}}}), `"deletions":"`+spelling+`"`)
	}
	require.Contains(t, asJSON(t, &manifest.Manifest{Open: []manifest.OpenTransaction{{Abandoned: true}}}), `"abandoned":true`)
	topic, err := json.Marshal(manifest.Topic{Offloaded: true})
	require.NoError(t, err)
	require.Contains(t, string(topic), `"offloaded":true`)
}
