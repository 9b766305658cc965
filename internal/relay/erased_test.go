package relay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sediment-kafka/sediment/internal/dev/replacetest"
)

func TestAdoptedRecordsAreNotServedAfterTheirErasureEvenInAnOutage(t *testing.T) {
	inModes(t, func(t *testing.T, r *fixture) {
		restore := r.loseCluster()
		r.link(restore)
		require.Equal(t, archived(0), r.fetch(0).RecordBatches)
		replacetest.Erase(t, restore.From, restore.Source, 0, 10)
		r.down.Store(true)
		time.Sleep(10 * time.Second)
		got := r.fetch(0)
		require.Equal(t, kerr.KafkaStorageError.Code, got.ErrorCode)
		require.Empty(t, got.RecordBatches)

		r.down.Store(false)
		require.EqualValues(t, 10, batchOffset(r.fetch(0).RecordBatches))
	}, everyMode()...)
}
