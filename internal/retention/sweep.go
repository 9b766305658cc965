package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/store"
)

// reloads is how often a sweep starts again on a partition that changes under it.
const reloads = 3

// leftover is an object or an unfinished upload that may belong to nothing.
type leftover struct {
	// Object has no name in an upload.
	audit.Object
	key    string
	upload *store.Upload
}

func (l leftover) id() string {
	if l.upload != nil {
		return l.key + "\x00" + l.upload.ID
	}
	return l.key
}

// Sweep deletes the objects of a partition that its manifest does not name, and
// its unfinished uploads. It needs no clock: it first voids the uploads under
// way, whose writers then start them again. A .log object goes only with proof
// that its records are safe elsewhere or unwanted.
func (c *Collector) Sweep(ctx context.Context, topic manifest.Topic, index int32) error {
	_, err := c.SweepAndReport(ctx, topic, index)
	return err
}

// SweepAndReport is Sweep, and returns what it kept or missed. It does so under a hold too.
func (c *Collector) SweepAndReport(ctx context.Context, topic manifest.Topic, index int32) (Findings, error) {
	result, err := c.sweep(ctx, topic, index, anyLeftover)
	return result.Findings, err
}

// Recheck is SweepAndReport without voiding any upload, so it can be repeated often.
func (c *Collector) Recheck(ctx context.Context, topic manifest.Topic, index int32) (Findings, error) {
	result, err := c.sweep(ctx, topic, index, func(leftover) bool { return false })
	return result.Findings, err
}

type sweepResult struct {
	Findings
	// spared may yet be committed.
	spared []leftover
	// manifest is nil if the partition was never archived.
	manifest *manifest.Manifest
}

func anyLeftover(leftover) bool { return true }

// sweep voids uploads only for a leftover that abandoned selects.
func (c *Collector) sweep(ctx context.Context, topic manifest.Topic, index int32, abandoned func(leftover) bool) (sweepResult, error) {
	result, err := c.sweepOwn(ctx, topic, index, abandoned)
	if err == nil && result.manifest != nil {
		err = c.sweepPredecessors(ctx, topic, c.Archive.Partition(topic.Partition(index)), result.manifest)
	}
	return result, err
}

func (c *Collector) sweepOwn(
	ctx context.Context, topic manifest.Topic, index int32, abandoned func(leftover) bool,
) (sweepResult, error) {
	archived := c.Archive.Partition(topic.Partition(index))
	for attempt := 0; ; attempt++ {
		result, err := c.sweepOnce(ctx, topic, archived, abandoned)
		if errors.Is(err, manifest.ErrNeedsRepair) {
			result.Broken = err
		}
		if result.Broken != nil || !errors.Is(err, store.ErrNotFound) || attempt == reloads {
			return result, err
		}
	}
}

func (c *Collector) sweepOnce(
	ctx context.Context, topic manifest.Topic, archived *manifest.Partition, abandoned func(leftover) bool,
) (sweepResult, error) {
	result := sweepResult{Findings: Findings{Partition: archived.Partition, cluster: archived.Cluster()}}
	a, err := audit.Partition(ctx, archived)
	if err != nil || a.Manifest == nil {
		return result, err
	}
	result.Missing, result.manifest = a.Missing(), a.Manifest
	before := a.Manifest
	uploads, err := unfinished(ctx, archived, before.Generation)
	if err != nil || len(uploads)+len(a.Unnamed()) == 0 {
		return result, err
	}
	// refusal is why nothing may be deleted. What is kept is still reported.
	refusal := a.CheckCurrent()
	if refusal == nil {
		_, _, refusal = c.checkDeletable(ctx, topic)
	}
	if refusal != nil {
		result.Kept = unprovenLogs(a, before)
		return result, refusal
	}
	if err := c.voidUploads(ctx, a, uploads, abandoned); err != nil {
		return result, err
	}
	var doomed []leftover
	for _, l := range append(unnamed(a), uploads...) {
		if void(a.Manifest, l) {
			doomed = append(doomed, l)
		} else {
			result.spared = append(result.spared, l)
		}
	}
	if !a.Manifest.Tombstone {
		if doomed, result.Kept, err = keepNeeded(ctx, a, doomed, before); err != nil {
			return result, err
		}
	}
	return result, c.discard(ctx, archived, a.Manifest, doomed)
}

// voidUploads raises the generation past that of each abandoned leftover.
func (c *Collector) voidUploads(ctx context.Context, a *audit.Audit, uploads []leftover, abandoned func(leftover) bool) error {
	// The pages of a cut that failed are one generation ahead, hence twice.
	for range 2 {
		m := a.Manifest
		inFlight := func(l leftover) bool { return !void(m, l) && l.Generation <= m.Generation+1 && abandoned(l) }
		if !slices.ContainsFunc(append(unnamed(a), uploads...), inFlight) {
			return nil
		}
		raised, err := c.raise(ctx, a.Partition, m)
		if err == nil {
			err = a.Follow(ctx, raised)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// void reports whether no commit after m can add a leftover.
func void(m *manifest.Manifest, l leftover) bool { return m.Tombstone || l.Generation < m.Generation }

func (c *Collector) raise(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest) (*manifest.Manifest, error) {
	if c.DryRun {
		raised := *m
		raised.Generation++
		return &raised, nil
	}
	return archived.Update(ctx, m, func(edit *manifest.Edit) error {
		edit.RaiseGeneration()
		return nil
	})
}

// keepNeeded takes from doomed each .log object that is not proved redundant,
// and its indexes. before is the manifest as the sweep found it.
func keepNeeded(
	ctx context.Context, a *audit.Audit, doomed []leftover, before *manifest.Manifest,
) (rest []leftover, kept []Kept, _ error) {
	stems := map[string]bool{}
	for _, l := range doomed {
		if !l.IsLog() {
			continue
		}
		verdict, err := a.Prover().Judge(ctx, l.Object)
		if err != nil {
			return nil, nil, err
		}
		if verdict.Worth != audit.Redundant {
			stems[l.Stem()] = true
			kept = append(kept, Kept{verdict, l.key, !void(before, l)})
		}
	}
	return slices.DeleteFunc(doomed, func(l leftover) bool { return l.upload == nil && stems[l.Stem()] }), kept, nil
}

// unprovenLogs returns the objects that would be kept, as far as their names show.
// Where nothing may be deleted, a proof would be paid for again at every sweep.
func unprovenLogs(a *audit.Audit, before *manifest.Manifest) (kept []Kept) {
	for _, l := range unnamed(a) {
		if !l.IsLog() || a.Manifest.Tombstone {
			continue
		}
		if verdict, _ := a.Prover().JudgeByName(l.Object); verdict.Worth == audit.Needed {
			kept = append(kept, Kept{verdict, l.key, l.Generation == before.Generation})
		}
	}
	return kept
}

func unnamed(a *audit.Audit) (found []leftover) {
	for _, object := range a.Unnamed() {
		found = append(found, leftover{Object: object, key: a.Partition.Key(object.Name)})
	}
	return found
}

// unfinished returns the uploads that Sediment has begun directly under the
// partition's prefix. Any other key is someone else's.
func unfinished(ctx context.Context, archived *manifest.Partition, current int64) (found []leftover, _ error) {
	prefix := archived.Key("")
	for upload, err := range archived.Store().Unfinished(ctx, prefix) {
		if err != nil {
			return nil, fmt.Errorf("list the unfinished uploads under %s: %w", prefix, err)
		}
		name := strings.TrimPrefix(upload.Key, prefix)
		generation, ours := layout.Generation(name)
		if name == layout.ManifestName { // a commit that died, or that raising the generation will refuse
			generation, ours = current, true
		}
		if ours {
			found = append(found, leftover{Object: audit.Object{Generation: generation}, key: upload.Key, upload: &upload})
		}
	}
	return found, nil
}

func (c *Collector) discard(ctx context.Context, archived *manifest.Partition, m *manifest.Manifest, leftovers []leftover) error {
	if len(leftovers) == 0 {
		return nil
	}
	d := Deletion{Partition: archived.Partition, Reason: Orphaned, Why: "no manifest names them", Objects: int64(len(leftovers))}
	if m.Tombstone {
		d.Reason, d.Why = Purged, "Kafka has deleted the topic"
	}
	for _, l := range leftovers {
		d.Bytes += l.Size
	}
	if err := c.delete(ctx, leftovers); err != nil {
		return fmt.Errorf("delete under %s: %w", archived.Key(""), err)
	}
	c.report(d)
	return nil
}

func (c *Collector) delete(ctx context.Context, leftovers []leftover) error {
	if c.DryRun {
		return nil
	}
	var keys []string
	for _, l := range leftovers {
		if l.upload == nil {
			keys = append(keys, l.key)
		} else if err := c.Archive.Store().Abort(ctx, *l.upload); err != nil {
			return err
		}
	}
	return c.Archive.Store().Delete(ctx, keys...)
}
