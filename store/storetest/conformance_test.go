package storetest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/storetest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, bucket := range map[string]func(testing.TB) testenv.Bucket{
		"file": testenv.Directory, "s3": testenv.MinIO, "azure": testenv.Azurite, "gcs": testenv.GCS,
		"versitygw": testenv.VersityGW,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			require.Implements(t, (*store.FolderLister)(nil), bucket(t).Open(t))
			storetest.Run(t, func(t *testing.T) store.Store { return bucket(t).Open(t) })
		})
	}
}
