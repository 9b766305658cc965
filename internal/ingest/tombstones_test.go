package ingest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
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
