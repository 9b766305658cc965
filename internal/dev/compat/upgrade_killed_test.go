package compat

import (
	"bytes"
	"maps"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

func TestAnUpgradeThatIsKilledAtAnyRequestCanBeRunAgain(t *testing.T) {
	t.Parallel()
	bucket := testenv.MinIO(t)
	s, objects := unpackInstallation(t, format1Release, testenv.Program(t)), bucket.Open(t)
	recorded := s.openArchive().Store()
	before := digests(t, recorded)
	for key := range before {
		copyObject(t, recorded, objects, key)
	}
	s.editSettings("./store", bucket.URL)
	format := func() int {
		archive, err := manifest.Open(t.Context(), objects, "prod")
		require.NoError(t, err)
		return archive.Format()
	}

	recordKey, leftAt := layout.ArchiveKey("prod"), map[int]int{}
	for request, killed := 1, true; killed; request++ {
		for _, carriedOut := range []bool{false, true} {
			copyObject(t, recorded, objects, recordKey)
			killed = s.killUpgrade(bucket, request, carriedOut)
			if killed {
				leftAt[format()]++
			}
			s.run("upgrade", "--yes")
			require.Equal(t, manifest.Format2, format(), "after a kill at request %d", request)
		}
	}
	require.Len(t, leftAt, 2, "kills should fall on both sides of the write")

	after := digests(t, objects)
	// A sweep removes what a killed probe of the store leaves.
	maps.DeleteFunc(after, func(key, _ string) bool { return strings.HasPrefix(key, layout.ProbePrefix) })
	before[recordKey] = after[recordKey]
	require.Equal(t, before, after)
	s.run("verify", "--deep")
	today := s.records()
	for name, lines := range format1Release.readings(t, recordsPrefix) {
		assertStartsWith(t, name, lines, today[name])
	}
}

func copyObject(t *testing.T, from, to store.Store, key string) {
	t.Helper()
	data, _, err := from.Get(t.Context(), key)
	require.NoError(t, err)
	require.NoError(t, to.Put(t.Context(), key, bytes.NewReader(data), int64(len(data))))
}

// killUpgrade kills an upgrade while it waits for the answer to its nth request, which
// the store has carried out or has never seen. It returns false if the upgrade makes fewer.
func (s *installation) killUpgrade(bucket testenv.Bucket, n int, carriedOut bool) (killed bool) {
	s.t.Helper()
	var requests atomic.Int64
	var held atomic.Bool
	proxy := testenv.NewProxy(s.t, bucket)
	proxy.Inject(testenv.Rule{
		Match: func(testenv.Request) bool { return requests.Add(1) == int64(n) },
		Fault: func(e *testenv.Exchange) {
			if carriedOut {
				e.Forward()
			}
			held.Store(true)
			testenv.Silence(e)
		},
	})
	cmd := s.command(s.t.Context(), "upgrade", "--yes", "--store", proxy.Bucket.URL)
	child, err := testenv.StartChild(cmd, filepath.Join(s.t.TempDir(), "log"))
	require.NoError(s.t, err)
	defer child.Kill()
	s.waitFor("the upgrade waits or has ended", func() bool { return held.Load() || child.Ended() != nil })
	if !held.Load() {
		require.True(s.t, child.Ended().Success(), child.Ended())
	}
	return held.Load()
}
