package archive

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/shard"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// Verdict is the result of checking one partition.
type Verdict struct {
	layout.Partition
	// Archived is false if the partition has no manifest and no objects.
	Archived bool
	// Entries and Bytes were checked, diverged ones included.
	Entries, Bytes int64
	// ReadEntries and ReadBytes are those of them whose content was checked too.
	ReadEntries, ReadBytes int64
	Gaps                   []manifest.Range
	// Problems are damage, or reasons why the check could not be made.
	Problems []error
}

// VerifyOptions says how much [Verify] checks. The zero value checks every size, and reads no entry.
type VerifyOptions struct {
	// Deep also reads every byte of the entries in Sample, and rebuilds their indexes to compare them.
	Deep   bool
	Sample Sample
	Shard  shard.Shard
}

// Verify checks that each object that a manifest names exists at its size.
func Verify(ctx context.Context, a *manifest.Archive, topics []manifest.Topic, o VerifyOptions) iter.Seq[Verdict] {
	return surveyShard(ctx, a, topics, o.Shard, func(ctx context.Context, _ *manifest.Topic, place *manifest.Partition) Verdict {
		v := verifier{place: place, options: o, sound: map[string]bool{}}
		v.Partition = place.Partition
		err := withManifest(ctx, place, func(m *manifest.Manifest) error {
			v.Verdict = Verdict{Partition: place.Partition, Archived: true}
			if err := v.check(ctx, m); err != nil {
				v.Problems = append(v.Problems, err)
			}
			return errors.Join(v.Problems...)
		})
		if err == nil && !v.Archived {
			err = checkAbsence(ctx, place)
		}
		if err != nil && len(v.Problems) == 0 {
			v.Archived, v.Problems = true, []error{err}
		}
		return v.Verdict
	})
}

type verifier struct {
	Verdict
	place   *manifest.Partition
	options VerifyOptions
	sound   map[string]bool // stems that a reload need not read again
}

func (v *verifier) check(ctx context.Context, m *manifest.Manifest) error {
	history, diverged, err := allEntries(ctx, v.place, m)
	if err != nil {
		return err
	}
	if v.Gaps, err = v.place.Gaps(ctx, m, 0); err != nil {
		return err
	}
	sizes, err := v.sizes(ctx)
	if err != nil {
		return err
	}
	for _, e := range slices.Concat(history, diverged) {
		if e.Kind != manifest.Data {
			continue
		}
		v.Entries, v.Bytes = v.Entries+1, v.Bytes+e.Log.Size
		problems := v.checkSizes(e, sizes)
		if len(problems) == 0 && v.options.Deep && v.options.Sample.contains(v.place.Key(e.Stem)) {
			v.ReadEntries, v.ReadBytes = v.ReadEntries+1, v.ReadBytes+e.Log.Size
			if !v.sound[e.Stem] {
				problems = checkContent(ctx, v.place, e)
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		v.sound[e.Stem], v.Problems = len(problems) == 0, append(v.Problems, problems...)
	}
	return nil
}

func (v *verifier) sizes(ctx context.Context) (map[string]int64, error) {
	sizes := map[string]int64{}
	for object, err := range v.place.Store().List(ctx, v.place.Key("")) {
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", v.place.Key(""), err)
		}
		sizes[strings.TrimPrefix(object.Key, v.place.Key(""))] = object.Size
	}
	return sizes, nil
}

func (v *verifier) checkSizes(e manifest.Entry, sizes map[string]int64) (problems []error) {
	objects := e.Objects()
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		switch size, found := sizes[name]; {
		case !found:
			problems = append(problems, fmt.Errorf("%s is missing: %w", v.place.Key(name), store.ErrNotFound))
		case size != objects[name].Size:
			problems = append(problems, fmt.Errorf("%s is %w: it has %d bytes instead of %d", v.place.Key(name), manifest.ErrDamaged, size, objects[name].Size))
		}
	}
	return problems
}

// checkAbsence tells a partition that was never archived from one that lost its
// manifest, which is always written before any other object.
func checkAbsence(ctx context.Context, place *manifest.Partition) error {
	for object, err := range place.Store().List(ctx, place.Key("")) {
		if err != nil {
			return fmt.Errorf("list %s: %w", place.Key(""), err)
		}
		if _, ours := layout.Generation(strings.TrimPrefix(object.Key, place.Key(""))); !ours {
			continue
		}
		// It may have been created since it was found absent.
		if _, err := place.Load(ctx); !errors.Is(err, store.ErrNotFound) {
			return err
		}
		return fmt.Errorf("%s is missing, and the partition has other objects, so it is %w", place.Key(layout.ManifestName), manifest.ErrDamaged)
	}
	return nil
}
