package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/manifest"
)

// swapLinks changes a file as Kubernetes does in a mounted ConfigMap. The path
// is a link that stays, through a link to a directory that is replaced.
func swapLinks(t *testing.T, path, text string) {
	dir, name, version := filepath.Dir(path), filepath.Base(path), t.TempDir()
	overwrite(t, filepath.Join(version, name), text)
	require.NoError(t, os.Symlink(version, filepath.Join(dir, "..data_tmp")))
	require.NoError(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	if _, err := os.Lstat(path); err != nil {
		require.NoError(t, os.Symlink(filepath.Join("..data", name), path))
	}
}

func TestBadReloadKeepsTheOldRules(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(*testing.T, string, string){"in place": overwrite, "by a swap of links": swapLinks} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testenv.Directory(t))
			on, off := r.newPartition("on", nil), r.newPartition("off", nil)
			path := filepath.Join(t.TempDir(), "sediment.yaml")
			set := func(match, retention string) {
				write(t, path, fmt.Sprintf("store: %q\ntopics:\n  - {match: %q, retention: %s}\n  - {match: \"*\", upload: false}\n", r.storeURL, match, retention))
			}
			set(on.topic, "30d")
			agent := r.startRetentionAgent("--config", path)
			on.waitEnd(0)
			agent.waitStatus("/healthz", http.StatusOK)

			set(off.topic, "6m")
			problem := agent.waitStatus("/healthz", http.StatusServiceUnavailable)
			require.Contains(t, problem, "sediment.yaml:3")
			require.Contains(t, problem, "minutes or months")
			agent.waitLog("the old ones stay")
			off.produce(250)
			on.produce(250)
			on.waitRange(0, on.rolled())
			require.Empty(t, off.ls())
			require.Equal(t, manifest.Milliseconds(30*86_400_000), on.record().Policy.MaxAge)
			status, _ := agent.get("/healthz")
			require.Equal(t, http.StatusServiceUnavailable, status)
			agent.waitStatus("/readyz", http.StatusOK)

			set(r.prefix+"*", "180d")
			agent.waitStatus("/healthz", http.StatusOK)
			off.waitRange(0, off.rolled())
			agent.waitFor("the catalog has the new policy", func() bool { return on.record().Policy.MaxAge == 180*86_400_000 })
		})
	}
}
