package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/sediment-kafka/sediment/internal/repack"
	"github.com/sediment-kafka/sediment/internal/shard"
	"github.com/sediment-kafka/sediment/manifest"
)

type repackPrinter struct {
	stdout, stderr io.Writer
	job            *repack.Job
	// finished means that the job has looked at every chosen topic.
	finished bool
	// stopped means that the job has ended early, and so may have left work in any topic.
	stopped bool
}

type repackJSON struct {
	Cluster   string            `json:"cluster"`
	Topic     string            `json:"topic"`
	TopicID   string            `json:"topic_id"`
	AdoptedBy manifest.TopicRef `json:"adopted_by,omitzero"`
	OK        bool              `json:"ok"`
	// DryRun also means that After is an estimate.
	DryRun bool           `json:"dry_run"`
	Before repackSizeJSON `json:"before"`
	After  repackSizeJSON `json:"after"`

	Merged         int64 `json:"merged_entries"`
	Rewritten      int64 `json:"rewritten_entries"`
	ErasureRecords int   `json:"encrypted_erasure_records"`

	Held        bool     `json:"held"`
	LeftAlone   string   `json:"left_alone,omitzero"`
	Cold        int64    `json:"cold_entries"`
	Locked      int64    `json:"locked_entries"`
	Damaged     int64    `json:"damaged_entries"`
	StillNeeded []string `json:"old_keys_needed"`
	Problems    []string `json:"problems"`
}

type repackSizeJSON struct {
	Entries int64 `json:"entries"`
	Objects int64 `json:"objects"`
	Bytes   int64 `json:"bytes"`
}

func (p repackPrinter) printJSON(reports []repack.Report) error {
	for _, r := range reports {
		line := repackJSON{
			Cluster: r.Cluster, Topic: r.Topic.Name, TopicID: r.Topic.ID, AdoptedBy: r.AdoptedBy,
			OK: !r.Failed() && !p.stopped, DryRun: p.job.DryRun,
			Before: repackSizeJSON(r.Total.Before), After: repackSizeJSON(r.Total.After),
			Merged: r.Merged, Rewritten: r.Rewritten, ErasureRecords: r.ErasureRecords,
			Held: r.Held, LeftAlone: r.LeftAlone, Cold: r.Cold, Locked: r.Locked, Damaged: r.Damaged,
			StillNeeded: append([]string{}, r.StillNeeded()...), Problems: []string{},
		}
		for _, err := range slices.Concat(r.Examples, r.Errors) {
			line.Problems = append(line.Problems, err.Error())
		}
		if p.stopped {
			line.Problems = append(line.Problems, "the run has stopped before its end; run it again")
		}
		if err := json.NewEncoder(p.stdout).Encode(line); err != nil {
			return err
		}
		p.warnOfAgents(r)
	}
	return nil
}

func (p repackPrinter) print(reports []repack.Report) {
	var total repack.Report
	rows := newTable(p.stdout, "TOPIC", "MERGED", "REWRITTEN", "OBJECTS", "AFTER", "SIZE", "AFTER")
	for _, r := range reports {
		if r.Changed() {
			rows.add(repackedName(r), number(r.Merged), number(r.Rewritten),
				number(r.Total.Before.Objects), p.about(number(r.Total.After.Objects)),
				size(r.Total.Before.Bytes), p.about(size(r.Total.After.Bytes)))
		}
		total.Total.Add(r.Total)
		total.Merged, total.Rewritten = total.Merged+r.Merged, total.Rewritten+r.Rewritten
		total.ErasureRecords += r.ErasureRecords
	}
	rows.flush()
	for _, r := range reports {
		for _, note := range p.notes(r) {
			fmt.Fprintf(p.stdout, "%s: %s\n", repackedName(r), note)
		}
		for _, err := range slices.Concat(r.Examples, r.Errors) {
			fmt.Fprintln(p.stderr, err)
		}
		p.warnOfAgents(r)
	}
	p.summarize(total, !slices.ContainsFunc(reports, func(r repack.Report) bool { return r.Failed() || r.Held || r.Cold > 0 }))
	p.noteRetiredKeys(reports)
}

// about marks an estimate.
func (p repackPrinter) about(text string) string {
	if p.job.DryRun {
		return "~" + text
	}
	return text
}

func repackedName(r repack.Report) string {
	switch {
	case r.AdoptedBy.Topic != "":
		return fmt.Sprintf("%s (history of %s, in archive %s)", r.Topic.Name, r.AdoptedBy.Topic, r.Cluster)
	case r.Topic.State != manifest.Live || r.Topic.Sealed:
		return fmt.Sprintf("%s (%s)", r.Topic.Name, r.Topic.ID)
	}
	return r.Topic.Name
}

func (p repackPrinter) notes(r repack.Report) (notes []string) {
	if r.Changed() && !r.Encoding.EncryptTo.IsZero() {
		notes = append(notes, "encrypted to "+formatRecipients(r.Encoding.EncryptTo.Names()))
	}
	if r.ErasureRecords > 0 {
		notes = append(notes, "that covers "+count(int64(r.ErasureRecords), "erasure record"))
	}
	if r.LeftAlone != "" {
		notes = append(notes, "left alone: "+r.LeftAlone)
	}
	if r.Cold > 0 {
		notes = append(notes, fmt.Sprintf("left alone: %s in a storage class that charges for early deletion; "+
			"add --include-cold to pay that", count(r.Cold, "entry")))
	}
	if r.SetAside > 0 {
		notes = append(notes, fmt.Sprintf("left alone: %s that a repair has set aside as damaged", count(r.SetAside, "entry")))
	}
	if needed := r.StillNeeded(); len(needed) > 0 {
		notes = append(notes, "what stays may still need the key of "+formatRecipients(needed))
	}
	return notes
}

// warnOfAgents is for a topic that this run is the first to encrypt.
func (p repackPrinter) warnOfAgents(r repack.Report) {
	first := r.Changed() && !r.Encoding.EncryptTo.IsZero() && len(r.Topic.Recipients) == 0
	if first && r.Topic.State == manifest.Live && !r.Topic.Sealed {
		fmt.Fprintf(p.stderr, "%s: once it is encrypted, an agent with no encrypt_to for it stops uploading it\n", r.Topic.Name)
	}
}

func (p repackPrinter) summarize(total repack.Report, nothingLeft bool) {
	before, after := total.Total.Before, total.Total.After
	var where string
	if p.job.Shard != (shard.Shard{}) {
		where = " in shard " + p.job.Shard.String()
	}
	was := fmt.Sprintf("%s (%s)%s", count(before.Objects, "object"), size(before.Bytes), where)
	switch {
	case !total.Changed() && nothingLeft && p.finished:
		fmt.Fprintf(p.stdout, "Nothing to repack among %s.\n", was)
	case !total.Changed():
		fmt.Fprintf(p.stdout, "Nothing changes%s.\n", where)
	case p.job.DryRun:
		fmt.Fprintf(p.stdout, "Would turn %s into about %d (%s). Add --yes to do that.\n", was, after.Objects, size(after.Bytes))
	default:
		fmt.Fprintf(p.stdout, "Turned %s into %d (%s).\n", was, after.Objects, size(after.Bytes))
	}
}

// noteRetiredKeys names the former recipients that no topic of this run still needs.
func (p repackPrinter) noteRetiredKeys(reports []repack.Report) {
	var former, needed []string
	for _, r := range reports {
		former, needed = append(former, r.FormerRecipients()...), append(needed, r.StillNeeded()...)
		if len(r.Errors) > 0 || r.Encoding.EncryptTo.IsZero() {
			needed = append(needed, r.Topic.Recipients...)
		}
		needed = append(needed, r.Encoding.EncryptTo.Names()...)
	}
	slices.Sort(former)
	former = slices.DeleteFunc(slices.Compact(former), func(name string) bool { return slices.Contains(needed, name) })
	failed := slices.ContainsFunc(reports, func(r repack.Report) bool { return r.Failed() })
	if p.job.DryRun || !p.finished || failed || len(former) == 0 {
		return
	}
	fmt.Fprintf(p.stdout, "No entry that this run has covered needs the key of %s any more. "+
		"Other topics and shards may, and so may new uploads of agents that still encrypt to it, "+
		"objects that no manifest names, old versions in a versioned bucket, and copies.\n",
		formatRecipients(former))
}
