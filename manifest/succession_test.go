package manifest_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	mem "github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

func succeed(t *testing.T, a *manifest.Archive, s manifest.Succession) {
	_, err := a.Update(t.Context(), func(r *manifest.ArchiveRecord) error {
		r.Succession = &s
		return nil
	})
	require.NoError(t, err)
}

// storeOf makes archives from a text in which "b>a" continues a, and "b=a" clones it. Each name is a cluster id too.
func storeOf(t *testing.T, archives string) *mem.Store {
	s := mem.New()
	for text := range strings.FieldsSeq(archives) {
		a, err := manifest.Claim{ClusterID: text[:1], Format: manifest.Format2}.Open(t.Context(), s)
		require.NoError(t, err)
		if _, sources, ok := strings.Cut(text, ">"); ok {
			succeed(t, a, manifest.Succession{Continues: strings.Split(sources, ",")})
		}
		if _, sources, ok := strings.Cut(text, "="); ok {
			succeed(t, a, manifest.Succession{Clones: strings.Split(sources, ",")})
		}
	}
	return s
}

func TestWithNoNameTheArchiveThatContinuesAllOthersIsOpened(t *testing.T) {
	t.Parallel()
	for archives, want := range map[string]string{
		"a b>a": "b", "c a>b b>c": "a", "a b c>a,b": "c", "a b>a,b": "b", "a b>a,x": "b", "a>b b>a c>a": "c",
		"a b": "", "a b=a": "", "a b>a c": "", "a b>a c>a": "", "a b>a c=b": "", "a>b b>a": "", "a>b b>a c": "",
	} {
		a, err := manifest.Open(t.Context(), storeOf(t, archives), "")
		if want == "" {
			require.ErrorIs(t, err, manifest.ErrWhichArchive, archives)
			continue
		}
		require.NoError(t, err, archives)
		require.Equal(t, want, a.Cluster(), archives)
	}
}

func TestARestoredArchiveStandsInForTheNameInTheSettings(t *testing.T) {
	t.Parallel()
	s := storeOf(t, "a>b b>a c>b d=c e f>e")
	for _, claim := range []manifest.Claim{
		{ClusterID: "c"},
		{Cluster: "b", ClusterID: "c"},
		{Cluster: "a", ClusterID: "c"},
		{Cluster: "a", ClusterID: "d"},
		{Cluster: "b", ClusterID: "a"},
		{Cluster: "unused", ClusterID: "c"},
	} {
		a, err := claim.Open(t.Context(), s)
		require.NoError(t, err, claim)
		require.Equal(t, claim.ClusterID, a.Cluster(), claim)
	}
	for _, claim := range []manifest.Claim{
		{Cluster: "e", ClusterID: "c"}, {Cluster: "c", ClusterID: "b"}, {Cluster: "a", ClusterID: "stranger"},
	} {
		_, err := claim.Find(t.Context(), s)
		require.ErrorIs(t, err, manifest.ErrOtherCluster, claim)
	}
	_, err := manifest.Claim{Cluster: "unused", ClusterID: "e"}.Find(t.Context(), s)
	require.ErrorIs(t, err, manifest.ErrNoArchive, "no restore made that one")

	s.Before(func(_ context.Context, _ mem.Op, key string) error {
		if strings.Contains(key, "/e/") {
			return store.ErrDenied
		}
		return nil
	})
	_, err = manifest.Claim{Cluster: "a", ClusterID: "c"}.Find(t.Context(), s)
	require.NoError(t, err, "a stranger's archive need not be readable")
}

func TestTheNewClusterDoesNotTakeOverALostArchiveThatHasNoClusterID(t *testing.T) {
	t.Parallel()
	s := storeOf(t, "b>prod")
	_, err := manifest.Claim{Cluster: "prod"}.Open(t.Context(), s)
	require.NoError(t, err)
	a, err := manifest.Claim{Cluster: "prod", ClusterID: "b"}.Open(t.Context(), s)
	require.NoError(t, err)
	require.Equal(t, "b", a.Cluster())
}

func TestANewNameLeavesARestoredArchiveThatIsRewound(t *testing.T) {
	t.Parallel()
	s := storeOf(t, "a b>a")
	a, err := manifest.Open(t.Context(), s, "b")
	require.NoError(t, err)
	_, err = a.Update(t.Context(), func(r *manifest.ArchiveRecord) error {
		r.Rewound = "epoch 0 after 3"
		return nil
	})
	require.NoError(t, err)
	a, err = manifest.Claim{Cluster: "fresh", ClusterID: "b"}.Open(t.Context(), s)
	require.NoError(t, err)
	require.Equal(t, "fresh", a.Cluster())
}
