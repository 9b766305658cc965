package repair

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// writer writes a log with transactions and elections, and archives it as agents would.
type writer struct {
	*fixture
	random *rand.Rand
	log    st.Batches
	epoch  int32
	// archived counts the batches of log that the archive has.
	archived int
	// backups put each version of the manifest back.
	backups []func()
}

func (c *writer) end() int64 { return c.offsetOf(len(c.log)) }

func (c *writer) offsetOf(batch int) int64 {
	if batch == 0 {
		return 0
	}
	return max(c.log[batch-1].End, c.log[batch-1].First+1)
}

func (c *writer) produce() {
	for range 1 + c.random.IntN(6) {
		first, producer := c.end(), 1+c.random.Int64N(3)
		batch := []st.Batch{
			st.Records(first, first+1+c.random.Int64N(5)), st.Txn(producer, first, first+2),
			st.Marker(producer, first, st.Abort), st.Marker(producer, first, st.Commit),
		}[c.random.IntN(4)]
		c.log = append(c.log, batch.InEpoch(c.epoch))
	}
	c.add(c.offsetOf(c.archived), c.log[c.archived:])
	c.archived = len(c.log)
}

// loseARace uploads some archived batches again, as another replica has them.
func (c *writer) loseARace() {
	from := c.random.IntN(len(c.log))
	c.upload(c.offsetOf(from), c.log[from:min(from+1+c.random.IntN(10), len(c.log))])
}

func (c *writer) electUncleanly() {
	kept := len(c.log) - 1 - c.random.IntN(min(len(c.log), 8))
	c.truncate(c.offsetOf(kept))
	c.log, c.epoch = c.log[:kept], c.epoch+1
	c.archived = 0
	for c.archived < kept && c.offsetOf(c.archived) < c.manifest().End {
		c.archived++
	}
	c.produce()
}

// written returns a writer that has taken up to so many steps.
func written(f *fixture, seed uint64, steps int) *writer {
	c := &writer{fixture: f, random: rand.New(rand.NewPCG(seed, 0))}
	c.produce()
	for range steps/5 + c.random.IntN(steps*4/5) {
		c.backups = append(c.backups, f.backUp())
		switch dice := c.random.IntN(20); {
		case dice < 1:
			c.electUncleanly()
		case dice < 3:
			c.epoch++
		case dice < 6:
			c.loseARace()
		default:
			c.produce()
		}
	}
	return c
}

func (c *writer) loseMetadata(seed uint64) {
	switch seed % 4 {
	case 0:
		c.keepOnlyLogs()
	case 1:
		c.backups[c.random.IntN(len(c.backups))]()
	case 2:
		c.store.Remove(c.store.Keys(c.partition.Key("page-"))...)
	case 3:
		for _, key := range c.store.Keys("") {
			if !isLog(key) && c.random.IntN(3) == 0 {
				c.store.Remove(key)
			}
		}
	}
}

// seeds returns how many random cases to run.
func seeds(all uint64) uint64 {
	if testing.Short() {
		return 10
	}
	return all
}

func TestDamageCostsOnlyTheOffsetsThatItTouches(t *testing.T) {
	for seed := range seeds(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withEncoding(t, allEncodings[seed%5], func(t *testing.T, f *fixture) {
				c := written(f, seed, 30)
				untouched := f.audit().History
				for _, key := range f.store.Keys(f.partition.Key("")) {
					data := f.store.Read(key)
					if !isLog(key) || c.random.IntN(5) > 0 {
						continue
					}
					untouched = slices.DeleteFunc(untouched, func(e manifest.Entry) bool { return f.logKey(e) == key })
					switch c.random.IntN(3) {
					case 0:
						f.store.Remove(key)
					case 1:
						f.store.Write(key, data[:c.random.IntN(len(data))])
					case 2:
						f.store.Write(key, st.Flip(st.Raw(data)))
					}
				}
				c.loseMetadata(seed)
				f.repair()
				history := f.audit().History
				for _, e := range untouched {
					lacks := func(got manifest.Entry) bool { return got.Kind != manifest.Data && got.Intersect(e.Range).Len() > 0 }
					require.False(t, slices.ContainsFunc(history, lacks), "offsets %v are in a sound object: %s", e.Range, f.shape())
				}
			})
		})
	}
}

func TestAnyLossOfMetadataIsRepairedToTheSameHistory(t *testing.T) {
	for seed := range seeds(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withEncoding(t, allEncodings[seed%5], func(t *testing.T, f *fixture) {
				c := written(f, seed, 100)
				before := f.manifest()
				c.loseMetadata(seed)
				f.repair(func(o *Options) { o.Quick = seed%8 < 4 })
				f.requireBytes(c.log)
				after := f.manifest()
				require.Equal(t, []int64{before.End, int64(before.EndEpoch), before.StableOffset()}, []int64{after.End, int64(after.EndEpoch), after.StableOffset()})
				require.Len(t, after.Open, len(before.Open))
			})
		})
	}
}

func FuzzAnyLogObjectIsRepairedAround(f *testing.F) {
	f.Add(st.Join(st.Run(100, 130, 10)), true)
	f.Add(st.Join(st.Records(100, 110), st.Flip(st.Records(110, 120)), st.Txn(1, 120, 230)), false)
	f.Add(st.Join(st.Legacy{Magic: 1, First: 100, End: 120, Gzip: true}, st.Raw("tail")), true)
	f.Fuzz(func(t *testing.T, data []byte, withManifest bool) {
		withEncodings(t, allEncodings[:2], func(t *testing.T, f *fixture) {
			first := f.addRuns(0, 0, 100)[0]
			f.addRuns(0, 200, 300)
			f.store.Write(f.partition.Key(layout.LogName(layout.Stem(100, 1, 1), first.Encoding)), data)
			if !withManifest {
				f.store.Remove(f.manifestKey())
			}
			f.repair()
			require.Equal(t, first.Log, f.audit().History[0].Log)
		})
	})
}
