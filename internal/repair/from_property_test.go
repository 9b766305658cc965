package repair

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/erasure/erasuretest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

// lifetime archives a log in which each record is a batch, and has its offset and leader epoch as its key.
type lifetime struct {
	*fixture
	p      erasuretest.Partition
	random *rand.Rand
	// log has the cluster's keys by offset, and epochs theirs.
	log    []string
	epochs []int32
	epoch  int32
	erased []string
	floor  int64
	// elected means that the last unclean election came after the last run of the copying.
	elected, everElected bool
}

func (l *lifetime) archiveRest() {
	first := l.manifest().End
	var batches []st.Piece
	for offset := first; offset < int64(len(l.log)); offset++ {
		word := l.log[offset]
		if slices.Contains(l.erased, word) { // a writer would leave it out
			word = "filler"
		}
		batches = append(batches, keyedIn(l.epochs[offset], offset, word))
	}
	l.add(first, batches...)
}

func (l *lifetime) produce() {
	for range 1 + l.random.IntN(4) {
		l.log, l.epochs = append(l.log, fmt.Sprintf("%d@%d;", len(l.log), l.epoch)), append(l.epochs, l.epoch)
	}
	l.archiveRest()
}

func (l *lifetime) eraseOne() error {
	key := l.log[l.random.IntN(len(l.log))]
	l.erased = append(l.erased, key)
	return l.erase(key, true)
}

func (l *lifetime) step() {
	time.Sleep(time.Second)
	history := l.audit().History
	switch dice := l.random.IntN(20); {
	case dice < 2 && int64(len(l.log)) > l.floor+1:
		kept := max(l.floor+1, int64(len(l.log)-1-l.random.IntN(6)))
		l.truncate(kept)
		time.Sleep(time.Second)
		l.log, l.epochs, l.epoch = l.log[:kept], l.epochs[:kept], l.epoch+1
		l.elected, l.everElected = true, true
		l.produce()
	case dice < 4:
		l.epoch++
	case dice < 8 && len(history) > 1:
		from := l.random.IntN(len(history) - 1)
		l.merge(from, min(from+2+l.random.IntN(3), len(history)))
	case dice < 11:
		require.NoError(l, l.eraseOne())
	case dice < 12:
		l.floor = min(l.floor+l.random.Int64N(4), int64(len(l.log)-1))
		l.trim(l.floor)
	default:
		l.produce()
	}
}

// spoil loses or damages some objects, and sometimes the manifest.
func (l *lifetime) spoil(manifestToo bool) {
	for _, key := range l.store.Keys(l.partition.Key("")) {
		switch data, dice := l.store.Read(key), l.random.IntN(12); {
		case key == l.manifestKey():
			if manifestToo {
				l.store.Remove(key)
			}
		case dice < 2:
			l.store.Remove(key)
		case dice == 2 && len(data) > 0:
			l.flip(key, -1)
		case dice == 3:
			l.store.Write(key, data[:len(data)*4/7])
		}
	}
}

// eraseDespiteLosses erases a key, and may fail. It returns the key if the archive's own objects may still have it.
func (l *lifetime) eraseDespiteLosses(entries []manifest.Entry) (unreached string) {
	records := layout.ErasuresPrefix("c", "t", st.TopicID)
	before, err := len(l.store.Keys(records)), l.eraseOne()
	key := l.erased[len(l.erased)-1]
	if err != nil && (len(l.store.Keys(records)) == before || slices.Contains(l.readable(entries), key)) {
		return key
	}
	return ""
}

// readable returns the keys of those of some entries whose .log is intact.
func (f *fixture) readable(entries []manifest.Entry) (found []string) {
	p := erasuretest.Partition{T: f.T, Archived: f.partition, Keyring: f.key.Keyring}
	for _, e := range entries {
		if e.Kind == manifest.Data && entry.StoredLog(f.partition, e).VerifyChecksum(f.Context()) == nil {
			found = append(found, strings.Fields(p.KeysOf(e))...)
		}
	}
	return found
}

func TestARefillGivesAllThatTheCopyHasAndNothingErased(t *testing.T) {
	for seed := range seeds(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withEncoding(t, allEncodings[seed%4], func(t *testing.T, f *fixture) {
				l := &lifetime{fixture: f, p: f.erasable(), random: rand.New(rand.NewPCG(seed, 1))}
				l.produce()
				c, steps := f.copied(), 8+l.random.IntN(16)
				for lastCopy := l.random.IntN(steps); steps > 0; steps-- {
					l.step()
					if steps-1 == lastCopy || steps > lastCopy && l.random.IntN(6) == 0 {
						require.NoError(t, f.copyTo(c))
						l.elected = false
					}
				}
				history, losesManifest := f.audit().History, l.random.IntN(4) == 0
				entries := slices.Concat(history, f.audit().Diverged)
				l.spoil(losesManifest)
				available, exact := slices.Concat(f.readable(history), c.readable(c.audit().History)), !losesManifest
				var unreached string
				dice := l.random.IntN(4)
				repairedFirst := dice == 0
				switch {
				case repairedFirst:
					f.run(t.Context(), Options{})
					exact = false // a gap has no leader epochs
				case dice == 1 && !losesManifest:
					unreached = l.eraseDespiteLosses(entries)
				}

				notes, verifyDeep := f.refill(c), archive.VerifyOptions{Deep: true, Keyring: f.key.Keyring}
				got := strings.Fields(l.p.Keys())
				for _, key := range slices.Concat(got, strings.Fields(l.p.DivergedKeys())) {
					require.True(t, !slices.Contains(l.erased, key) || key == unreached, "%s was erased\n%s", key, notes)
				}
				for verdict := range archive.Verify(t.Context(), f.archive, []manifest.Topic{f.topic()}, verifyDeep) {
					require.Empty(t, verdict.Problems, notes)
				}
				if l.elected && !exact || l.everElected && losesManifest && repairedFirst { // nothing that is left may tell which log is the cluster's
					return
				}
				for _, key := range got {
					require.True(t, key == "filler" || slices.Contains(l.log, key) || losesManifest, "%s has diverged\n%s", key, notes)
				}
				for _, key := range l.log[l.floor:] {
					wanted := slices.Contains(available, key) && !slices.Contains(l.erased, key)
					require.True(t, !wanted || slices.Contains(got, key), "%s is lacking from %s\n%s", key, f.shape(), notes)
				}
				require.True(t, losesManifest || f.manifest().Floor == l.floor)
			})
		})
	}
}
