package file

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store"
)

// unwantedReserve is that of a store with much free space.
func unwantedReserve(t *testing.T) reserve {
	root, err := os.OpenRoot(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return reserve{root: root, sliceSize: minSliceSize}
}

func (r reserve) slices() (n int) {
	for n < reserveSlices && r.hasSlice(n) {
		n++
	}
	return n
}

func TestAQuotaThatRefusesAWriteCreatesTheReserve(t *testing.T) {
	r := unwantedReserve(t)
	require.NoError(t, r.writeWithout(t.Context(), func() error { return nil }))
	requireNoFiles(t, r.root.Name())

	require.ErrorIs(t, r.writeWithout(t.Context(), func() error { return syscall.EDQUOT }), store.ErrFull)
	require.Equal(t, reserveSlices, r.slices())

	least := reserveSlices
	require.NoError(t, r.writeWith(t.Context(), func() error {
		least = min(least, r.slices())
		if least > reserveSlices-3 {
			return syscall.EDQUOT
		}
		return nil
	}))
	require.Equal(t, reserveSlices-3, least, "no more is released than the write needs")
	require.Equal(t, reserveSlices, r.slices())
}

func TestOnlyALackOfSpaceSpendsTheReserve(t *testing.T) {
	r, writes := unwantedReserve(t), 0
	require.NoError(t, r.fill(t.Context()))
	err := r.writeWith(t.Context(), func() error { writes++; return syscall.EIO })
	require.ErrorIs(t, err, syscall.EIO)
	require.NotErrorIs(t, err, store.ErrFull)
	require.Equal(t, 1, writes)
}

// An earlier release's upload knows no reserve. It takes what is released, fails, and gives it back.
func TestAWriteOutlastsAnUploadThatTakesTheWholeReserve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := unwantedReserve(t)
		require.NoError(t, r.fill(t.Context()))
		for failures, want := range map[int]error{reserveSlices + 5: nil, 1000: store.ErrFull} {
			err := r.writeWith(t.Context(), func() error {
				failures--
				if failures >= 0 {
					return syscall.ENOSPC
				}
				return nil
			})
			require.ErrorIs(t, err, want)
			require.Equal(t, reserveSlices, r.slices())
		}
	})
}

func TestTheReserveIsNoObject(t *testing.T) {
	r := unwantedReserve(t)
	require.NoError(t, r.fill(t.Context()))
	s := openAt(t, r.root.Name())
	for object := range s.List(t.Context(), "") {
		t.Errorf("listed %q", object.Key)
	}
	for object := range s.(store.FolderLister).ListFolder(t.Context(), "") {
		t.Errorf("listed %q", object.Key)
	}
	require.ErrorContains(t, s.Delete(t.Context(), sliceName(0)), "reserved")
	require.FileExists(t, filepath.Join(r.root.Name(), sliceName(0)))
}
