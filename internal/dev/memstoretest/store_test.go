package memstoretest_test

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/store"
	"github.com/sediment-kafka/sediment/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return memstoretest.New() })
}

func TestHooks(t *testing.T) {
	s := memstoretest.New()
	s.Before(memstoretest.Fail(memstoretest.PutIf, ".refused", store.ErrDenied))
	s.After(memstoretest.Once(memstoretest.PutIf, ".lost", func() error { return io.ErrClosedPipe }))
	for _, c := range []struct {
		key  string
		want error
	}{{"a.refused", store.ErrDenied}, {"b.lost", io.ErrClosedPipe}, {"c.lost", nil}} {
		_, err := s.PutIf(t.Context(), c.key, nil, store.Absent)
		require.ErrorIs(t, err, c.want)
	}
	require.Equal(t, []string{"b.lost", "c.lost"}, s.Keys(""))
	require.Equal(t, []int{3, 3, 0}, []int{s.Count(), s.Count(memstoretest.PutIf), s.Count(memstoretest.Get)})
	s.ResetCounts()
	require.Zero(t, s.Count())
}

func TestPlantedUploadsAndClock(t *testing.T) {
	s := memstoretest.New()
	aborted, left := s.Plant("a/1"), s.Plant("a/1")
	s.Plant("b/1")
	require.NoError(t, s.Abort(t.Context(), aborted))
	var uploads []store.Upload
	for upload, err := range s.Unfinished(t.Context(), "a/") {
		require.NoError(t, err)
		uploads = append(uploads, upload)
	}
	require.Equal(t, []store.Upload{left}, uploads)

	s.SetNow(time.Unix(7, 0))
	now, err := s.Now(t.Context())
	require.NoError(t, err)
	require.Equal(t, time.Unix(7, 0), now)
}
