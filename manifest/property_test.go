package manifest_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/manifest"
)

var seeds = flag.Uint64("seeds", 20, "how many histories the property test plays")

func TestRandomEditsAgreeWithTheModel(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := history{fixture: fixtureOfFormat(t, 80, manifest.Format2), random: rand.New(rand.NewPCG(seed, 0))}
			h.model = model{first: 80, end: 80, generation: 1}
			h.SetPaging(2+h.random.IntN(3), h.random.IntN(3), 1+h.random.IntN(5))
			h.rewriteLog(0, 0)
			snapshots := map[*manifest.Manifest]string{}
			for range 45 {
				snapshots[h.m] = asJSON(t, h.m)
				h.edit()
				h.replace()
				h.checkEntries()
				h.checkTransactions()
				h.checkObjects()
			}
			for m, was := range snapshots {
				require.Equal(t, was, asJSON(t, m), "a later edit changed a snapshot")
			}
		})
	}
}

// history makes the same random edits to a partition and to the model.
type history struct {
	*fixture
	model  model
	random *rand.Rand
}

func (h *history) between(low, high int64) int64 {
	low, high = min(max(low, 0), modelOffsets-20), min(max(high, 0), modelOffsets-20)
	return low + h.random.Int64N(max(high-low, 0)+1)
}

// rewriteLog gives Kafka new content from an offset on. Markers are rare, so transactions span entries.
func (h *history) rewriteLog(from int64, epoch int32) {
	for offset := from; offset < modelOffsets; offset++ {
		epoch += h.random.Int32N(20) / 19
		h.model.log[offset] = event{epoch: epoch}
		if h.random.IntN(5) == 0 {
			h.model.log[offset] = event{1 + h.random.Int64N(3), h.random.IntN(5) < 2, epoch}
		}
	}
}

func (h *history) edit() {
	before, keys := h.model, h.keys()
	var want error
	next, err := h.Update(h.ctx, h.m, func(edit *manifest.Edit) (err error) {
		for steps := 1 + h.random.IntN(3)*h.random.IntN(3); steps > 0 && err == nil && want == nil; steps-- {
			want, err = h.step(edit)
		}
		return err
	})
	require.ErrorIs(h.t, err, want)
	if err == nil {
		h.m = next
		return
	}
	h.model = before
	h.store.Remove(slices.DeleteFunc(h.keys(), func(key string) bool { return slices.Contains(keys, key) })...)
}

// step makes one change, and returns the model's verdict and the edit's.
func (h *history) step(edit *manifest.Edit) (want, got error) {
	m, size := &h.model, h.between(1, 8)
	switch dice, gaps := h.random.IntN(200), m.gaps(); {
	case dice < 60 && len(gaps) > 0: // fill the start, the end or all of a gap
		gap := gaps[h.random.IntN(len(gaps))]
		size = min(size, gap.Len())
		first := []int64{gap.First, gap.End - size, h.between(gap.First, gap.End-size)}[dice%3]
		return h.add(edit, min(first, modelOffsets-20), size)
	case dice < 120:
		return h.add(edit, h.between(m.end, m.end), size)
	case dice < 135:
		return h.add(edit, h.between(m.end, m.end+10), size)
	case dice < 155:
		return h.add(edit, h.between(m.first-size-int64(dice%2)*5, m.first-size), size)
	case dice < 162:
		return h.add(edit, h.between(m.first-5, m.end), size)
	case dice < 184:
		return h.cut(edit, h.between(m.end-int64(dice-161)*2, m.end+1))
	case dice < 193:
		floor := h.between(m.first-10, []int64{m.first + 10, m.first + 25, m.end + 5}[dice%3])
		h.t.Log("expire", floor)
		if m.buried {
			return manifest.ErrTombstone, expire(floor)(edit)
		}
		m.expire(floor)
		return nil, expire(floor)(edit)
	case dice == 199 && h.m.Revision > 25 && !m.buried:
		h.t.Log("bury")
		m.bury()
		edit.MarkPurged()
	default:
		edit.RaiseGeneration()
	}
	m.generation = h.m.Generation + 1
	return nil, nil
}

func (h *history) add(edit *manifest.Edit, first, size int64) (want, got error) {
	var u upload
	switch dice := h.random.IntN(10); {
	case dice == 0:
		u = noData(manifest.Gap, first, first+size)
	case dice == 1 && h.model.cells[first+size-1].kind != manifest.Empty: // a repeat may pass or not
		u = noData(manifest.Empty, first, first+size)
	default:
		u = h.copyOf(first, first+size)
	}
	if u.Kind != manifest.Gap && h.random.IntN(15) == 0 {
		u.Abandoned = []int64{1 + h.random.Int64N(3)}
	}
	h.t.Log("add", u.Kind, u.Range, u.Abandoned)
	return h.model.add(u.Entry), u.add(edit)
}

func (h *history) copyOf(first, end int64) upload {
	u := h.upload(first, end, func(r *manifest.TransactionRecorder) {
		for offset := first; offset < end; offset++ {
			if e := h.model.log[offset]; e.marker {
				r.Marker(e.producer, offset, offset%2 == 0)
			} else if e.producer != 0 {
				r.Data(e.producer, 0, offset)
			}
		}
	})
	u.Epochs = []manifest.Epoch{{Epoch: h.model.log[end-1].epoch, First: first}}
	return u
}

func (h *history) cut(edit *manifest.Edit, offset int64) (want, got error) {
	h.t.Log("cut", offset)
	m := &h.model
	if got = cut(offset)(edit); m.buried {
		return manifest.ErrTombstone, got
	}
	if offset >= m.end {
		return nil, got
	}
	first := m.startOf(offset)
	m.cut(offset)
	m.generation = h.m.Generation + 1
	h.rewriteLog(offset, m.log[modelOffsets-1].epoch+1)
	if got != nil || first == offset || offset <= m.floor {
		return nil, got
	}
	head := h.copyOf(first, offset)
	return m.add(head.Entry), head.add(edit)
}

// replace sometimes merges a run, rewrites a diverged entry or marks an erasure.
func (h *history) replace() {
	m := &h.model
	switch dice := h.random.IntN(12); {
	case m.buried || dice > 4:
		return
	case dice == 0:
		h.commit(markErased(m.end))
	case dice == 1 && len(m.diverged) > 0:
		i := h.random.IntN(len(m.diverged))
		entries := slices.DeleteFunc(h.diverged(h.m.Diverged[i]), func(e manifest.Entry) bool { return e.Kind != manifest.Data })
		j := h.random.IntN(len(entries))
		with := h.upload(entries[j].First, entries[j].End)
		h.t.Log("replace the diverged", with.Range)
		h.commit(replaceDiverged(entries[j], with))
		m.diverged[i][j] = with.Stem
	default:
		run := h.mergeable()
		if len(run) == 0 {
			return
		}
		with := h.copyOf(run[0].First, run[len(run)-1].End)
		h.t.Log("replace", with.Range)
		h.commit(replace(run, with))
		for offset := with.First; offset < with.End; offset++ {
			m.cells[offset].stem = with.Stem
		}
	}
	m.generation++
}

// mergeable returns up to five neighbouring data entries.
func (h *history) mergeable() (run []manifest.Entry) {
	entries := h.entries(h.m)
	for _, e := range entries[h.random.IntN(len(entries)+1):] {
		if e.Kind != manifest.Data || len(run) == 5 || len(run) > 0 && len(e.Abandoned) > 0 {
			break
		}
		run = append(run, e)
	}
	return run
}

func (h *history) checkEntries() {
	t, want, got := h.t, &h.model, h.stored()
	require.Equal(t, asJSON(t, h.m), asJSON(t, got))
	require.Equal(t, []int64{want.floor, max(want.first, want.floor), want.end, want.generation}, []int64{got.Floor, got.Start(), got.End, got.Generation})
	require.Equal(t, want.buried, got.Tombstone)
	require.LessOrEqual(t, len(got.Entries), 4)

	totals, next := manifest.Totals{MaxTimestamp: -1}, want.first
	for _, e := range h.entries(got) {
		for offset := e.First; offset < e.End; offset++ {
			if c := want.cells[offset]; offset != next || c.kind != e.Kind || c.stem != e.Stem {
				t.Fatalf("offset %d is in %+v, and the model has %+v at %d", offset, e, c, next)
			}
			next++
		}
		if e.Kind == manifest.Gap {
			totals.Gaps++
		}
	}
	require.Equal(t, want.end, next)
	totals.Entries = int64(len(want.stems(0)))
	epoch := got.EndEpoch // where all data has expired, the model does not know it
	for offset, c := range want.cells {
		if c.kind == manifest.Data {
			totals.Bytes, totals.Records, totals.MaxTimestamp = totals.Bytes+10, totals.Records+1, int64(1001+offset)
			epoch = want.log[offset].epoch
		}
	}
	require.Equal(t, totals, got.Totals())
	require.Equal(t, epoch, got.EndEpoch)
	gaps, err := h.Gaps(h.ctx, got, 0)
	require.NoError(t, err)
	require.Equal(t, want.gaps(), gaps)
}

func (h *history) checkTransactions() {
	// The model forgets expired offsets. It takes the manifest's word for a
	// transaction that began among them, unless a later offset ends it.
	got, expired, stable := map[int64]int64{}, map[int64]int64{}, h.model.end
	for _, o := range h.m.Open {
		if got[o.Producer] = o.First; o.First < h.model.first {
			expired[o.Producer] = o.First
		}
	}
	want := h.model.open(expired)
	require.Equal(h.t, want, got)
	require.Len(h.t, h.m.Open, len(want))
	for _, first := range want {
		stable = min(stable, max(first, h.model.first, h.model.floor))
	}
	require.Equal(h.t, stable, h.m.StableOffset())
}

func (h *history) checkObjects() {
	var diverged [][]string
	for _, d := range h.m.Diverged {
		var stems []string
		for _, e := range h.diverged(d) {
			if e.Kind == manifest.Data {
				stems = append(stems, e.Stem)
			}
		}
		diverged = append(diverged, stems)
	}
	require.Equal(h.t, h.model.diverged, diverged)
	if !h.model.buried {
		require.Equal(h.t, h.named(h.m), h.keys(), "the store has exactly what the manifest names")
	}
}
