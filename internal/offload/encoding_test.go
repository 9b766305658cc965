package offload_test

import (
	"testing"

	"github.com/sediment-kafka/sediment/internal/entry/entrytest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/offload"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func TestEncodedEntriesAreProvedWithNoKey(t *testing.T) {
	second := func(f *fixture) manifest.Entry { return f.manifest().Entries[1] }
	for name, c := range map[string]struct {
		encoding string
		fault    func(*fixture)
		logStart int64
		cause    offload.Cause
	}{
		"compressed": {manifest.Zstd, func(*fixture) {}, 300, ""},
		"encrypted":  {manifest.ZstdAge, func(*fixture) {}, 300, ""},
		"a log object is cut short": {manifest.ZstdAge, func(f *fixture) {
			key := f.archived().Key(second(f).LogName())
			f.store.Write(key, f.store.Read(key)[1:])
		}, 100, offload.Damage},
		"a table of batches is missing": {manifest.Age, func(f *fixture) {
			f.store.Remove(f.archived().Key(second(f).Stem + layout.BatchesSuffix))
		}, 100, offload.Damage},
		"the broker has other records in the same epoch": {manifest.Age, func(f *fixture) {
			other := segment(200)
			other[9].Time = st.BaseTime / 2
			f.log.Replace(200, other)
			f.retention = offload.Retention{Bytes: 1}
		}, 0, offload.OtherLineage},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.encoding = entrytest.Encoding(c.encoding, keystest.New(f).Recipients)
				f.archiveFourSegments()
				if got := second(f).Encoding; got != c.encoding {
					f.Fatalf("the entry has encoding %q", got)
				}
				c.fault(f)
				f.requireRound(c.logStart, c.cause)
			})
		})
	}
}
