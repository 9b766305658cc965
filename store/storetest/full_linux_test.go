package storetest_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/store"
)

// fullDirectory has the object p/manifest, and what before adds.
func fullDirectory(t *testing.T, before func(store.Store)) (s store.Store, disk string) {
	disk = testenv.SmallDisk(t, 8<<20, 1000)
	s = testenv.Bucket{URL: disk}.Open(t)
	_, err := s.PutIf(t.Context(), "p/manifest", []byte("0"), store.Absent)
	require.NoError(t, err)
	before(s)
	testenv.FillBytes(t, disk)
	return s, disk
}

func TestOnAFullDiskOnlyWritesThatMakeRoomPass(t *testing.T) {
	s, _ := fullDirectory(t, func(store.Store) {})
	page := random(100_000)
	require.ErrorIs(t, s.Put(t.Context(), "p/page", bytes.NewReader(page), 1<<20), store.ErrFull)
	require.NoError(t, store.Probe(t.Context(), s, "probe/"))
	require.NoError(t, s.Put(store.WithReserve(t.Context()), "p/page", bytes.NewReader(page), 1<<20))
	stored, _, err := s.Get(t.Context(), "p/page")
	require.NoError(t, err)
	require.Equal(t, page, stored)

	// New records would use up the reserve one by one, even empty ones.
	_, err = s.PutIf(t.Context(), "q/manifest", nil, store.Absent)
	require.ErrorIs(t, err, store.ErrFull)
	require.NoError(t, s.Delete(t.Context(), "p/page"))
	_, err = s.PutIf(t.Context(), "q/manifest", nil, store.Absent)
	require.NoError(t, err)
}

func TestAnUploadUnderWayDoesNotKeepReleasedSpace(t *testing.T) {
	disk := testenv.SmallDisk(t, 8<<20, 1000)
	s := testenv.Bucket{URL: disk}.Open(t)
	release := readerFunc(func([]byte) (int, error) {
		testenv.FillBytes(t, disk)
		assert.NoError(t, os.Remove(filepath.Join(disk, "reserved+space", "15"))) // as another process's commit does
		return 0, io.EOF
	})
	require.ErrorIs(t, s.Put(t.Context(), "p/log", io.MultiReader(release, bytes.NewReader(random(small))), small), store.ErrFull)
	require.FileExists(t, filepath.Join(disk, "reserved+space", "15"))
}

func TestCommitsPassWhileUploadsRaceForTheSpace(t *testing.T) {
	const rounds = 40
	data := random(50_000)
	s, disk := fullDirectory(t, func(s store.Store) {
		for i := range rounds {
			require.NoError(t, s.Put(t.Context(), fmt.Sprint("p/old-", i), bytes.NewReader(data), 1<<20))
		}
	})
	var uploaders sync.WaitGroup
	stop := make(chan struct{})
	defer uploaders.Wait()
	defer close(stop)
	for id, size := range []int{1000, 10_000, 50_000} {
		other := testenv.Bucket{URL: disk}.Open(t)
		uploaders.Go(func() {
			for n := 0; ; n++ {
				select {
				case <-stop:
					return
				default:
				}
				err := other.Put(t.Context(), fmt.Sprint("p/new-", id, "-", n), bytes.NewReader(data[:size]), 1<<20)
				if err != nil {
					assert.ErrorIs(t, err, store.ErrFull)
				}
			}
		})
	}
	for i := range rounds {
		_, version, err := s.Get(t.Context(), "p/manifest")
		require.NoError(t, err)
		_, err = s.PutIf(t.Context(), "p/manifest", random(40_000), version)
		require.NoError(t, err)
		require.NoError(t, s.Delete(t.Context(), fmt.Sprint("p/old-", i)))
	}
}
