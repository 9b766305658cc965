package archive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	"github.com/sediment-kafka/sediment/internal/shard"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Verdict is the result of checking one partition.
type Verdict struct {
	layout.Partition
	// Cluster names the partition's archive. AdoptedBy is zero, unless a link of that partition led here.
	Cluster   string
	AdoptedBy layout.Partition
	// Archived is false if the partition has no manifest and no objects.
	Archived bool
	// Entries and Bytes were checked, diverged ones included.
	Entries, Bytes int64
	// ReadEntries and ReadBytes are those of them whose content was checked too.
	ReadEntries, ReadBytes int64
	// LockedEntries are those of the read ones that no key opens, and that were only held against their checksums.
	LockedEntries int64
	Gaps          []manifest.Range
	// Problems are damage, or reasons why the check could not be made.
	Problems []error
	Kept     []Kept
}

// Kept is a .log object that no manifest names, and that has records which the archive lacks.
type Kept struct {
	Key  string
	Size int64
	Why  string
	// Stranded means that it is among the problems too.
	Stranded bool
}

// VerifyOptions says how much [Verify] checks. The zero value checks every size, and reads no entry.
type VerifyOptions struct {
	// Deep also reads every byte of the entries in Sample, and rebuilds their indexes to compare them.
	Deep   bool
	Sample Sample
	Shard  shard.Shard
	// Keyring opens encrypted entries. If it has identities, an entry that they do not open is a problem.
	// So is one whose key in KMS is disabled or deleted.
	Keyring *keys.Keyring
}

// Verify checks that each object that a manifest names exists at its size, and that no other holds records which
// the archive lacks. A partition's predecessors come before it, unless they are checked elsewhere in the same run.
func Verify(ctx context.Context, a *manifest.Archive, topics []manifest.Topic, o VerifyOptions) iter.Seq[Verdict] {
	links := newLinkVerifier(a, topics, o)
	verify := func(ctx context.Context, topic *manifest.Topic, partition *manifest.Partition) []Verdict {
		v := newVerifier(a.Cluster(), partition, o)
		v.run(ctx)
		predecessors := links.follow(ctx, topic, v)
		return append(predecessors, v.Verdict)
	}
	return func(yield func(Verdict) bool) {
		for verdicts := range mapShard(ctx, a, topics, o.Shard, verify) {
			for _, verdict := range verdicts {
				if !yield(verdict) {
					return
				}
			}
		}
	}
}

type verifier struct {
	Verdict
	partition *manifest.Partition
	options   VerifyOptions
	// An entry is checked if it has an offset within the one, and none of the others.
	within  manifest.Range
	without []manifest.Range
	// manifest is the last that was read, or nil.
	manifest *manifest.Manifest
	sound    map[string]bool // stems that a reload need not read again
	locked   map[string]bool
	// suspects are the unnamed objects that an earlier attempt could not account for.
	suspects map[string]bool
}

func newVerifier(cluster string, partition *manifest.Partition, o VerifyOptions) *verifier {
	return &verifier{
		Verdict: Verdict{Cluster: cluster}, partition: partition, options: o, within: everyOffset(),
		sound: map[string]bool{}, locked: map[string]bool{}, suspects: map[string]bool{},
	}
}

func (v *verifier) run(ctx context.Context) {
	for attempt := 0; ; attempt++ {
		v.Verdict = Verdict{Partition: v.partition.Partition, Cluster: v.Cluster, Archived: true}
		changed, err := v.check(ctx)
		if err != nil {
			v.Problems = append(v.Problems, err)
		}
		if !changed || attempt == reloads {
			return
		}
	}
}

// check reports true if a commit has overtaken it. It leaves out the problems that such a commit explains.
func (v *verifier) check(ctx context.Context) (changed bool, _ error) {
	a, err := audit.Partition(ctx, v.partition)
	if err != nil {
		return false, err
	}
	v.manifest, v.Archived = a.Manifest, a.Manifest != nil
	if !v.Archived {
		return false, nil
	}
	entries := slices.DeleteFunc(slices.Clone(a.History), v.leavesOut)
	v.Problems = v.missing(a, entries)
	v.Gaps = gapsAmong(a.History)
	if v.within == everyOffset() {
		entries = append(entries, a.Diverged...)
		if changed, err = v.checkUnnamed(ctx, a); err != nil {
			return false, err
		}
	}
	gone := map[string][]error{} // by stem
	for _, e := range entries {
		if e.Kind != manifest.Data {
			continue
		}
		if problems := v.checkEntry(ctx, a, e); errors.Is(errors.Join(problems...), store.ErrNotFound) {
			gone[e.Stem] = problems
		} else {
			v.Problems = append(v.Problems, problems...)
		}
		if err := ctx.Err(); err != nil {
			return false, err
		}
	}
	replaced, err := v.reportStillNamed(ctx, a, gone)
	return changed || replaced, err
}

// reportStillNamed takes the entries whose objects went while they were
// being read. It reports whether a commit has taken any of them out meanwhile.
func (v *verifier) reportStillNamed(ctx context.Context, a *audit.Audit, gone map[string][]error) (replaced bool, _ error) {
	if len(gone) == 0 {
		return false, nil
	}
	later, err := v.partition.Load(ctx)
	if err == nil {
		err = a.Follow(ctx, later)
	}
	for _, e := range slices.Concat(a.History, a.Diverged) {
		v.Problems = append(v.Problems, gone[e.Stem]...)
		delete(gone, e.Stem)
	}
	return len(gone) > 0, err
}

func gapsAmong(entries []manifest.Entry) (gaps []manifest.Range) {
	for _, e := range entries {
		switch n := len(gaps); {
		case e.Kind != manifest.Gap:
		case n > 0 && gaps[n-1].End == e.First:
			gaps[n-1].End = e.End
		default:
			gaps = append(gaps, e.Range)
		}
	}
	return gaps
}

func (v *verifier) leavesOut(e manifest.Entry) bool {
	meets := func(r manifest.Range) bool { return e.Intersect(r).Len() > 0 }
	return !meets(v.within) || slices.ContainsFunc(v.without, meets)
}

// missing returns an error for each object that is absent, or has another size.
func (v *verifier) missing(a *audit.Audit, entries []manifest.Entry) (problems []error) {
	if v.within == everyOffset() {
		return a.Missing()
	}
	for _, e := range entries {
		for _, name := range slices.Sorted(maps.Keys(e.Objects())) {
			if err := a.Check(name); err != nil {
				problems = append(problems, err)
			}
		}
	}
	return problems
}

// checkEntry counts an entry, and reads it if it is in the sample and has all its objects.
func (v *verifier) checkEntry(ctx context.Context, a *audit.Audit, e manifest.Entry) (problems []error) {
	v.Entries, v.Bytes = v.Entries+1, v.Bytes+e.Log.Size
	for name := range e.Objects() {
		if a.Check(name) != nil {
			return nil
		}
	}
	if !v.options.Deep || !v.options.Sample.contains(v.partition.Key(e.Stem)) {
		return nil
	}
	v.ReadEntries, v.ReadBytes = v.ReadEntries+1, v.ReadBytes+e.Log.Size
	if !v.sound[e.Stem] {
		problems = v.readEntry(ctx, e)
		v.sound[e.Stem] = len(problems) == 0
	}
	if v.locked[e.Stem] {
		v.LockedEntries++
	}
	return problems
}

func (v *verifier) readEntry(ctx context.Context, e manifest.Entry) (problems []error) {
	problems = entry.Verify(ctx, v.partition, e, v.options.Keyring)
	if !errors.Is(errors.Join(problems...), ErrNoKey) {
		return problems
	}
	v.locked[e.Stem] = true
	if !v.options.Keyring.HasIdentities() && !errors.Is(errors.Join(problems...), keys.ErrKeyGone) {
		problems = nil
	}
	return append(problems, entry.VerifyChecksums(ctx, v.partition, e)...)
}

// checkUnnamed finds the .log objects that a sweep has to keep. One of the
// manifest's own generation may be an upload under way, so it is no problem yet.
//
// An entry that is replaced during the listing can look stranded, so that takes a second look, which it asks for.
func (v *verifier) checkUnnamed(ctx context.Context, a *audit.Audit) (again bool, _ error) {
	if err := a.CheckCurrent(); err != nil {
		v.Problems = append(v.Problems, err)
	}
	prover := a.Prover() // with no key, as a sweep judges
	for _, object := range a.Unnamed() {
		if !object.IsLog() || a.Manifest.Tombstone {
			continue
		}
		if a.Manifest.Copy != nil { // a copy uploads objects of any generation
			v.Kept = append(v.Kept, Kept{Key: v.partition.Key(object.Name), Size: object.Size, Why: "a copy has yet to commit or delete it"})
			continue
		}
		verdict, err := prover.Judge(ctx, object)
		if errors.Is(err, store.ErrNotFound) && !v.suspects[object.Name] {
			again, v.suspects[object.Name] = true, true
			continue
		}
		if err != nil {
			return false, err
		}
		if verdict.Worth == audit.Redundant {
			continue
		}
		kept := Kept{Key: v.partition.Key(object.Name), Size: object.Size, Why: verdict.Why}
		kept.Stranded = verdict.Worth == audit.Needed && object.Generation != a.Manifest.Generation
		if kept.Stranded && !v.suspects[object.Name] {
			again, v.suspects[object.Name] = true, true
			continue
		}
		if kept.Stranded {
			v.Problems = append(v.Problems, fmt.Errorf("no manifest names %s, and it is kept because %s; %w",
				kept.Key, kept.Why, manifest.NeedsRepair(v.partition.Cluster())))
		}
		v.Kept = append(v.Kept, kept)
	}
	return again, nil
}
