package mirror_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/mirror"
	"github.com/sediment-kafka/sediment/manifest"
)

var seeds = flag.Uint64("seeds", 10, "how many random histories the property test plays")

// model is what a copy must, and must not, have.
type model struct {
	*pair
	random   *rand.Rand
	follower *mirror.Copier
	// log has the leader epoch of each offset that Kafka has kept.
	log map[int64]int32
	// owed are the offsets that a finished run has left in the copy.
	owed map[int64]bool
	// expired has when each offset left the source, and seen when a finished run first saw that.
	expired, seen map[int64]time.Time
	// erased are the offsets that had expired at an erasure.
	erased []int64
	// undelayed means that an erasure may have passed over entries of the copy's, so that expiry has no delay.
	undelayed bool
	lossy     bool
}

func TestACopyIsAlwaysSoundDelaysExpiryAndPassesOnNoLoss(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			m := &model{
				pair: newPair(t), random: rand.New(rand.NewPCG(seed, 0)), log: map[int64]int32{}, owed: map[int64]bool{},
				expired: map[int64]time.Time{}, seen: map[int64]time.Time{}, lossy: seed%2 == 1,
			}
			m.follower = mirror.New(m.options)
			m.grow(3)
			for range 40 {
				m.step()
			}
			m.finishRun()
			m.wait(8 * day)
			m.finishRun()
			if !m.lossy {
				require.Equal(t, m.audit(m.source()).History, m.audit(m.target()).History)
				require.Equal(t, m.load(m.source()).Diverged, m.load(m.target()).Diverged)
			}
		})
	}
}

func (m *model) grow(entries int) {
	m.t.Log("add", entries)
	m.add(entries)
	maps.Copy(m.log, m.shown(m.source()))
}

func (m *model) step() {
	a := m.audit(m.source())
	source, history := a.Manifest, a.History
	at := m.random.IntN(max(len(history), 1))
	switch dice := m.random.IntN(24); {
	case dice < 4 || len(history) == 0:
		m.grow([]int{1, 2, 5, 5, 70}[m.random.IntN(5)])
	case dice < 7:
		floor := source.Start() + m.random.Int64N((source.End-source.Start())/(1+m.random.Int64N(3))+1)
		m.t.Log("expire", floor)
		m.expire(floor)
		for offset := source.Floor; offset < floor; offset++ {
			m.expired[offset] = m.now
		}
	case dice < 10:
		at *= m.random.IntN(2)
		run := history[at:min(at+2+m.random.IntN(4), len(history))]
		if !slices.ContainsFunc(run, func(e manifest.Entry) bool { return e.Kind != manifest.Data }) {
			m.t.Log("merge", run[0].First, run[len(run)-1].End)
			m.merge(run...)
		}
	case dice < 11:
		m.cutBack(history[max(at, len(history)-4)].First, source)
	case dice < 12:
		m.t.Log("erasure")
		m.noteErasure()
		m.erased, m.undelayed = offsets(0, source.Floor), true
	case dice < 14 && m.lossy:
		m.lose(history[at], len(history))
	case dice < 17:
		m.wait(time.Duration(m.random.Int64N(int64(4 * day))))
	case dice < 20:
		m.t.Log("killed run")
		m.killedAfter(m.random.Int64N(40))
		m.verify()
	default:
		m.finishRun()
	}
}

func (m *model) cutBack(offset int64, source *manifest.Manifest) {
	// A cut leaves its proof in the entries that it takes back.
	if offset < source.Floor || m.lossy && m.hasLost(offset) {
		return
	}
	m.t.Log("cut", offset)
	m.cut(offset)
	maps.DeleteFunc(m.log, func(o int64, _ int32) bool { return o >= offset })
	maps.DeleteFunc(m.owed, func(o int64, _ bool) bool { return o >= offset })
}

func (m *model) hasLost(from int64) bool {
	shown := m.shown(m.source())
	for offset := range m.log {
		if _, has := shown[offset]; offset >= from && !has {
			return true
		}
	}
	return false
}

func (m *model) lose(e manifest.Entry, entries int) {
	if e.Kind != manifest.Data || entries < 3 {
		return
	}
	m.t.Log("lose", e.Range)
	if key := m.source().Key(e.LogName()); m.random.IntN(2) == 0 {
		m.from.Remove(key)
	} else {
		m.from.Write(key, make([]byte, e.Log.Size/2))
	}
	if m.random.IntN(2) == 0 {
		_ = m.try()
		m.verify()
	}
	m.repair()
}

func (m *model) finishRun() {
	m.t.Log("run at", m.now)
	copier := m.follower
	if m.random.IntN(3) == 0 {
		copier = mirror.New(m.options)
	}
	report, err := copier.Run(m.ctx)
	require.NoError(m.t, err)
	require.True(m.t, report.Partitions[0].Current, "%v", report.Err())
	if !m.lossy {
		require.NoError(m.t, report.Err())
	}
	m.verify()

	shown, target := m.shown(m.target()), m.audit(m.target())
	aside := epochsOf(target.Diverged)
	for offset := range m.shown(m.source()) {
		require.Contains(m.t, shown, offset)
	}
	for offset, epoch := range shown {
		require.Contains(m.t, m.log, offset, "it was cut")
		require.Equal(m.t, m.log[offset], epoch, "offset %d", offset)
	}
	for offset := range m.owed {
		_, isShown := shown[offset]
		_, isAside := aside[offset]
		left, hasExpired := m.expired[offset]
		waived := hasExpired && (m.now.Sub(left) >= mirror.DefaultExpiryDelay || m.undelayed)
		require.True(m.t, isShown || isAside || waived, "offset %d has left the copy", offset)
		if !isShown && !isAside {
			delete(m.owed, offset)
		}
	}
	for offset := range m.expired {
		if _, ok := m.seen[offset]; !ok {
			m.seen[offset] = m.now
		}
		if m.now.Sub(m.seen[offset]) > mirror.DefaultExpiryDelay+3*time.Hour {
			require.NotContains(m.t, shown, offset)
		}
	}
	for _, offset := range m.erased {
		require.NotContains(m.t, shown, offset)
	}
	for offset := range shown {
		m.owed[offset] = true
	}
	m.undelayed = target.Manifest.Copy.Unsearched
}
