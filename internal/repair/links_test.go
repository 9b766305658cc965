package repair

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive/archivetest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// adoptedBy links the same topic of another archive to the fixture's, and returns the fixture of that one.
func (f *fixture) adoptedBy(cluster string) *fixture {
	next := *f
	next.archive = archivetest.Open(f, f.store, cluster)
	next.partition = next.archive.Partition(f.partition.Partition)
	id := f.partition.Partition
	archivetest.Restore{From: f.archive, To: next.archive, Source: id, Target: id}.Link(f)
	return &next
}

func (f *fixture) topicKey() string { return layout.TopicKey(f.archive.Cluster(), "t", st.TopicID) }

func (f *fixture) repairOwn() string {
	return f.repair(func(o *Options) { o.Cluster = f.archive.Cluster() })
}

func withSuccessor(t *testing.T, test func(t *testing.T, source, next *fixture)) {
	t.Helper()
	withEncodings(t, []string{"plain", manifest.Age}, func(t *testing.T, source *fixture) {
		source.addRuns(3, 0, 100, 200)
		next := source.adoptedBy("next")
		source.store.Write(layout.CatalogPrefix+"_restores/next/state.json", []byte("{}"))
		test(t, source, next)
	})
}

func TestALinkComesBackFromTheRecordOrTheManifest(t *testing.T) {
	for name, c := range map[string]struct {
		own   []int64
		lose  func(*fixture, []manifest.Entry)
		shape string
	}{
		"an empty manifest": {[]int64{200}, func(f *fixture, _ []manifest.Entry) { f.store.Remove(f.manifestKey()) }, ""},
		"a manifest": {
			[]int64{200, 300}, func(f *fixture, _ []manifest.Entry) { f.store.Write(f.manifestKey(), []byte("{")) }, "200-300",
		},
		"a manifest and the first entry": {[]int64{200, 300, 400}, func(f *fixture, entries []manifest.Entry) {
			f.store.Remove(append(f.store.Keys(f.partition.Key(entries[0].Stem)), f.manifestKey())...)
		}, "gap:200-300 300-400"},
		"an object": {[]int64{200, 300, 400}, func(f *fixture, entries []manifest.Entry) {
			f.store.Remove(f.logKey(entries[0]))
		}, "gap:200-300 300-400"},
		"the record of an empty topic": {[]int64{200}, func(f *fixture, _ []manifest.Entry) { f.store.Remove(f.topicKey()) }, ""},
		"the archive's catalog": {[]int64{200, 300}, func(f *fixture, _ []manifest.Entry) {
			f.store.Remove(f.topicKey(), layout.ArchiveKey("next"))
		}, "200-300"},
	} {
		t.Run(name, func(t *testing.T) {
			withSuccessor(t, func(t *testing.T, _, f *fixture) {
				entries, link, record := f.addRuns(0, c.own...), f.manifest().Adopted, f.topic()
				c.lose(f, entries)
				require.NotContains(t, f.repairOwn(), "link is lost")
				require.Equal(t, c.shape, f.shape())
				rebuilt := f.topic()
				require.Equal(t, []manifest.Adopted{link, link}, []manifest.Adopted{f.manifest().Adopted, rebuilt.Adopted(0)})
				require.ElementsMatch(t, record.Recipients, rebuilt.Recipients)
				latest, err := manifest.Open(t.Context(), f.store, "")
				require.NoError(t, err)
				require.Equal(t, "next", latest.Cluster())
			})
		})
	}
}

func TestALinkThatIsLostTwiceOverIsReported(t *testing.T) {
	withSuccessor(t, func(t *testing.T, source, f *fixture) {
		f.addRuns(0, 200, 300)
		f.store.Remove(f.topicKey(), f.manifestKey())
		require.Contains(t, f.repairOwn(), "its link to topic t (id "+st.TopicID+") of archive c is lost")
		require.Equal(t, "200-300", f.shape())

		f.store.Remove(f.topicKey(), f.manifestKey(), source.topicKey())
		require.Contains(t, f.repairOwn(), "that link is lost")
	})
}

func TestASealComesBackFromWhateverIsLeft(t *testing.T) {
	for _, lost := range []string{
		"manifest", "record", "both", "older manifest", "older record", "the end", "all objects", "cancelled",
	} {
		t.Run(lost, func(t *testing.T) {
			withEncoding(t, "plain", func(t *testing.T, f *fixture) {
				entries := f.addRuns(3, 0, 100, 200)
				putBack, record := f.backUp(), f.store.Read(f.topicKey())
				next, shape := f.adoptedBy("next"), "0-100 100-200"
				switch lost {
				case "manifest":
					f.store.Remove(f.manifestKey())
				case "record":
					f.store.Remove(f.topicKey())
				case "both":
					f.store.Remove(f.manifestKey(), f.topicKey())
				case "older manifest":
					putBack()
				case "older record":
					f.store.Write(f.topicKey(), record)
				case "cancelled": // by another restore, just before this one named the successor
					putBack()
					_, err := f.archive.UpdateTopic(t.Context(), "t", st.TopicID, func(t *manifest.Topic) error {
						t.Sealed = false
						return nil
					})
					require.NoError(t, err)
				case "the end":
					f.store.Remove(append(f.store.Keys(f.partition.Key(entries[1].Stem)), f.manifestKey())...)
					shape = "0-100 gap:100-200"
				case "all objects":
					f.store.Remove(f.store.Keys(f.partition.Key(""))...)
					shape = ""
				}
				f.repairOwn()
				require.Equal(t, shape, f.shape())
				require.True(t, f.manifest().Sealed && f.topic().Sealed)
				require.Equal(t, next.archive.Ref(next.topic()), f.topic().Successor)
				_, err := next.partition.Ancestors(t.Context(), next.manifest(), (*manifest.Partition).Load)
				require.NoError(t, err)
			})
		})
	}
}

func TestTheLatestAdoptionGetsARebuiltRecordAndACloneNone(t *testing.T) {
	withSuccessor(t, func(t *testing.T, source, _ *fixture) {
		time.Sleep(time.Hour)
		later := source.adoptedBy("later")
		time.Sleep(time.Hour)
		id := source.partition.Partition
		clone := archivetest.Open(t, source.store, "clone")
		archivetest.Restore{From: source.archive, To: clone, Source: id, Target: id, Clone: true}.Link(t)
		source.store.Remove(source.topicKey())
		source.repairOwn()
		require.Equal(t, later.archive.Ref(later.topic()), source.topic().Successor)
	})
}

func TestAnUploadThatASealRefusedIsNotAppended(t *testing.T) {
	withSuccessor(t, func(t *testing.T, source, _ *fixture) {
		source.upload(200, st.Run(200, 300, 10).InEpoch(3))
		require.Contains(t, source.repairOwn(), "sealed")
		require.Equal(t, "0-100 100-200 | 200: 200-300", source.shape())
	})
}

func TestRepairTakesTheLatestArchiveAndNamesTheOthers(t *testing.T) {
	withSuccessor(t, func(t *testing.T, _, f *fixture) {
		summary, notes := f.run(t.Context(), Options{})
		require.Equal(t, Summary{Cluster: "next", Topics: 1, Partitions: 1}, summary)
		require.Contains(t, notes, "--cluster=c does that")
		require.NotContains(t, notes, "_restores")
	})
}
