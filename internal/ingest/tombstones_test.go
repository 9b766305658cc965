package ingest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestWhetherAnEntryMayLackATombstone(t *testing.T) {
	thinned := func(first int64) st.Piece {
		return st.Batch{First: first, End: first + 10, Keep: []int64{first + 9}, Time: 1}
	}
	ago := func(d time.Duration) time.Time { return time.Now().Add(-d) }
	for name, c := range map[string]struct {
		rest   []st.Piece
		change func(*Job)
		want   manifest.Deletions
	}{
		"it is whole":           {[]st.Piece{st.Records(10, 20)}, nil, ""},
		"it only has markers":   {[]st.Piece{st.Txn(7, 10, 14), st.Marker(7, 14, st.Commit), st.Txn(7, 15, 19), st.Marker(7, 19, st.Abort)}, nil, manifest.DeletionsKept},
		"it was compacted":      {[]st.Piece{thinned(10)}, nil, manifest.DeletionsMissing},
		"all of it has gone":    {nil, nil, manifest.DeletionsMissing},
		"it was lately active":  {[]st.Piece{thinned(10)}, func(j *Job) { j.Uncleaned = Uncleaned{ago(time.Minute), 10} }, manifest.DeletionsKept},
		"that was too long ago": {[]st.Piece{thinned(10)}, func(j *Job) { j.Uncleaned = Uncleaned{ago(2 * time.Hour), 10} }, manifest.DeletionsMissing},
		"the copy has just begun": {
			[]st.Piece{thinned(10)}, func(j *Job) { j.CopyingSince = ago(time.Minute) }, manifest.DeletionsUnneeded,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.log.Append(0, st.Batch{End: 10, Time: 1})
			f.archive()
			f.log.Replace(0, thinned(0))
			f.log.Append(10, c.rest...)
			f.log.Append(20)

			f.compacted, f.deleteRetention = true, time.Hour
			p := f.leaderJob()
			p.job.CopyingSince = ago(-time.Minute)
			if c.change != nil {
				c.change(&p.job)
			}
			require.NoError(t, f.upload(p, 20))
			require.Equal(t, c.want, f.manifest().Entries[1].Deletions)
		})
	}
}

func TestAdoptedEntriesAreEarlierEntries(t *testing.T) {
	thinned := func(first int64) st.Piece {
		return st.Batch{First: first, End: first + 10, Keep: []int64{first + 9}, Time: 1}
	}
	whole := st.Batch{End: 10, Time: 1}
	for name, c := range map[string]struct {
		tail st.Piece
		age  time.Duration
		lost bool
		want manifest.Deletions
	}{
		"the restore is recent":           {thinned(0), time.Minute, false, manifest.DeletionsKept},
		"the tail has been compacted":     {thinned(0), 2 * time.Hour, false, manifest.DeletionsMissing},
		"the tail is as it was archived":  {whole, 2 * time.Hour, false, manifest.DeletionsUnneeded},
		"the predecessor cannot be known": {whole, 2 * time.Hour, true, manifest.DeletionsMissing},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t)
				lost := archivetest.Open(t, f.store, "lost")
				archivetest.Add(t, lost, testPartition, 0, whole)
				to := f.leaderJob().engine.Archive
				f.store.Remove(to.Partition(testPartition).Key(layout.ManifestName))
				archivetest.Restore{
					From: lost, To: to, Source: testPartition, Target: testPartition, Joints: []manifest.Joint{{Offset: 10, Horizon: 10}},
				}.Link(t)
				time.Sleep(c.age)
				if c.lost {
					f.store.Remove(lost.Partition(testPartition).Key(layout.ManifestName))
				}
				f.log.Append(0, c.tail)
				f.log.Append(10, thinned(10))
				f.log.Append(20)
				f.compacted, f.deleteRetention = true, time.Hour
				require.NoError(t, f.upload(f.leaderJob(), 20))
				require.Equal(t, c.want, f.manifest().Entries[0].Deletions)
			})
		})
	}
}
