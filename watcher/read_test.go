package watcher

import (
	"os"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/iotimeout"
)

func TestAReadThatTimedOutNeverWritesToTheCallersBuffer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := make(chan struct{})
		hanging := func(*os.File, []byte, int64) (int, diskReader) {
			return 0, func(_ *os.File, p []byte, _ int64) (int, error) { <-disk; return copy(p, "late"), nil }
		}
		p := []byte("mine")
		n, err := timedFile{guard: new(iotimeout.Guard)}.readSparingCache(p, 0, hanging)
		require.ErrorIs(t, err, iotimeout.ErrTimeout)
		require.Zero(t, n)
		close(disk)
		synctest.Wait()
		require.Equal(t, "mine", string(p))
	})
}
