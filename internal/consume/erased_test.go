package consume

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/dev/replacetest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
)

// pausingPrinter calls pause after the first record, as a slow reader of the output would hold it up.
type pausingPrinter struct {
	offsetPrinter
	pause func()
}

func (p *pausingPrinter) Print(r *Record) error {
	if len(p.offsets) == 0 {
		p.pause()
	}
	return p.offsetPrinter.Print(r)
}

func TestFollowPrintsNoErasedRecordThatItHadReadAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, options := archived(t, 2, st.Records(0, 2))
		orders := layout.Partition{Topic: "orders", TopicID: st.TopicID}
		archivetest.Add(t, options.Archive, orders, 2, st.Records(2, 5))
		archivetest.Add(t, options.Archive, orders, 5, st.Records(5, 8))
		printer := &pausingPrinter{pause: func() {
			time.Sleep(time.Second)
			replacetest.Erase(t, options.Archive, orders, 3, 8)
			time.Sleep(10 * time.Second)
		}}
		options.Follow, options.StopAtTruncation, options.Printer, options.Count = true, true, printer, 1<<63-1
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.ErrorIs(t, Run(ctx, &config.Settings{}, options), context.DeadlineExceeded)
		require.Equal(t, []int64{0, 1, 2}, printer.offsets)
	})
}
