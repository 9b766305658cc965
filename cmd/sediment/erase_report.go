package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/erase"
	"github.com/sediment-kafka/sediment/internal/erasure"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/manifest"
)

const (
	// serveStopsWithin is how long a running serve may go on serving erased records from its cache.
	serveStopsWithin = time.Minute
	identityAdvice   = "give a recipient's key with --identity-file, or access to its KMS key"
)

// eraseReport is what can be filed of an erasure. It has no key and no header.
type eraseReport struct {
	erase.Report
	err      error
	job      erase.Job
	match    eraseMatch
	settings *config.Settings
	// set is nil for --deleted-keys.
	set *erasure.Set
}

type eraseReportJSON struct {
	Complete bool      `json:"complete"`
	DryRun   bool      `json:"dry_run"`
	Began    time.Time `json:"began"`
	Ended    time.Time `json:"ended"`
	Release  string    `json:"release"`
	Store    string    `json:"store"`
	manifest.TopicRef
	Shard string `json:"shard,omitzero"`
	// MatchBy is keys, headers or deleted_keys, and MatchCount how many different ones there are.
	MatchBy    string `json:"match_by"`
	MatchCount int64  `json:"match_count"`
	eraseCountsJSON
	Partitions     []erasePartitionJSON `json:"partitions"`
	ErasureRecords []string             `json:"erasure_records"`
	// Remains is empty if the erasure is complete.
	Remains                 []string            `json:"remains"`
	NotReached              []string            `json:"not_reached"`
	OtherTopics             []manifest.TopicRef `json:"other_topics"`
	OtherArchives           []string            `json:"other_archives"`
	ServeStopsWithinSeconds int64               `json:"serve_stops_within_seconds"`
}

type eraseCountsJSON struct {
	SearchedEntries  int64 `json:"searched_entries"`
	SearchedBytes    int64 `json:"searched_bytes"`
	SearchedRecords  int64 `json:"searched_records"`
	ErasedRecords    int64 `json:"erased_records"`
	RewrittenEntries int64 `json:"rewritten_entries"`

	SearchedUnnamedObjects int64 `json:"searched_unnamed_objects"`
	ErasedUnnamedRecords   int64 `json:"erased_unnamed_records"`
}

func newEraseCountsJSON(c erase.Counts) eraseCountsJSON {
	return eraseCountsJSON{c.Entries, c.Bytes, c.Records, c.Matched, c.Rewritten, c.Unnamed, c.UnnamedMatched}
}

type erasePartitionJSON struct {
	partitionJSON
	Role     erase.Role `json:"role"`
	Complete bool       `json:"complete"`
	Offsets  [2]int64   `json:"offsets"`
	Gaps     [][2]int64 `json:"gaps"`
	eraseCountsJSON
	// SourceMatches are the matching records that a clone's source keeps.
	SourceMatches int64 `json:"source_matches,omitzero"`
}

func (r eraseReport) write(w io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(r.toJSON())
	}
	if r.refused() {
		return nil
	}
	var text bytes.Buffer
	r.printSummary(&text)
	r.printPartitions(&text)
	printList(&text, "What remains", r.remains())
	printList(&text, "What an erasure does not reach", r.notReached())
	r.printEnd(&text)
	_, err := text.WriteTo(w)
	return err
}

// refused reports whether the erasure stopped before it had searched anything.
func (r eraseReport) refused() bool { return r.err != nil && len(r.Results) == 0 }

func (r eraseReport) toJSON() eraseReportJSON {
	out := eraseReportJSON{
		Complete: r.err == nil && !r.job.DryRun, DryRun: r.job.DryRun, Began: r.Began.UTC(), Ended: r.Ended.UTC(),
		Release: version(), Store: storeurl.Redact(r.settings.Store), TopicRef: r.job.Archive.Ref(r.job.Topic),
		Shard: r.job.Shard.String(), eraseCountsJSON: newEraseCountsJSON(r.Total()),
		Partitions: []erasePartitionJSON{}, ErasureRecords: append([]string{}, r.RecordKeys...),
		Remains: append([]string{}, r.remains()...), NotReached: r.notReached(),
		OtherTopics:             append([]manifest.TopicRef{}, r.Elsewhere.Topics...),
		OtherArchives:           append([]string{}, r.Elsewhere.Archives...),
		ServeStopsWithinSeconds: int64(serveStopsWithin / time.Second),
	}
	out.MatchBy, out.MatchCount, _ = r.matched()
	for _, result := range r.Results {
		p := erasePartitionJSON{
			partitionJSON: partitionJSON{result.Cluster, result.Topic, result.TopicID, result.Index},
			Role:          result.Role, Complete: result.Err == nil && !r.job.DryRun,
			Offsets: [2]int64{result.Offsets.First, result.Offsets.End}, Gaps: pairs(result.Gaps),
			eraseCountsJSON: newEraseCountsJSON(result.Counts),
		}
		if result.Role == erase.CloneSource {
			p.SourceMatches, p.ErasedRecords = result.Matched, 0
		}
		out.Partitions = append(out.Partitions, p)
	}
	return out
}

func (r eraseReport) matched() (by string, n int64, text string) {
	switch {
	case r.set == nil && len(r.settings.Brokers) > 0:
		return "deleted_keys", r.DeletedKeys, count(r.DeletedKeys, "deleted key") + ", by tombstones and by the live topic"
	case r.set == nil:
		return "deleted_keys", r.DeletedKeys, count(r.DeletedKeys, "deleted key") + ", by the archive's tombstones alone"
	case len(r.match.headers) > 0:
		return "headers", int64(r.set.Len()), count(int64(r.set.Len()), "header")
	}
	return "keys", int64(r.set.Len()), count(int64(r.set.Len()), "key")
}

func (r eraseReport) printSummary(w io.Writer) {
	total, erased := r.Total(), "Erased:"
	if r.job.DryRun {
		erased = "Would erase:"
	}
	_, _, matched := r.matched()
	t := newTable(w)
	t.add("Time:", date(r.Began)+" to "+date(r.Ended))
	t.add("Release:", "sediment "+version())
	t.add("Archive:", r.job.Archive.Cluster()+" in "+storeurl.Redact(r.settings.Store))
	t.add("Topic:", r.job.Topic.Name+", with id "+r.job.Topic.ID)
	if shard := r.job.Shard.String(); shard != "" {
		t.add("Shard:", shard)
	}
	t.add("Looked for:", matched)
	t.add("Searched:", fmt.Sprintf("%s in %s, %s", count(total.Records, "record"), count(total.Entries, "entry"), size(total.Bytes)))
	t.add(erased, fmt.Sprintf("%s, by rewriting %s", count(total.Matched, "record"), count(total.Rewritten, "entry")))
	if total.Unnamed > 0 {
		t.add("Also:", fmt.Sprintf("%s in %s that no manifest names", count(total.UnnamedMatched, "record"), count(total.Unnamed, "object")))
	}
	for _, key := range r.RecordKeys {
		t.add("Recorded in:", key)
	}
	t.flush()
	fmt.Fprintln(w)
}

func (r eraseReport) printPartitions(w io.Writer) {
	t := newTable(w, "PARTITION", "OFFSETS", "GAPS", "ENTRIES", "SIZE", "RECORDS", "MATCHED", "REWRITTEN", "STATE")
	for _, result := range r.Results {
		state := "done"
		switch {
		case result.Err != nil:
			state = "NOT COMPLETE"
		case r.job.DryRun, result.Role == erase.CloneSource:
			state = "searched"
		}
		t.add(describeResult(result), span(result.Offsets), spans(result.Gaps), number(result.Entries), size(result.Bytes),
			number(result.Records), number(result.Matched), number(result.Rewritten), state)
	}
	t.flush()
}

func describeResult(result erase.Result) string {
	switch result.Role {
	case erase.Adopted:
		return fmt.Sprintf("%s (adopted from %s, id %s)", result.Partition, result.Cluster, result.TopicID)
	case erase.CloneSource:
		return fmt.Sprintf("%s (cloned from %s, id %s)", result.Partition, result.Cluster, result.TopicID)
	default:
		return result.String()
	}
}

func printList(w io.Writer, title string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(w, "\n%s:\n- %s\n", title, strings.Join(items, "\n- "))
	}
}

func (r eraseReport) printEnd(w io.Writer) {
	fmt.Fprintln(w)
	if r.err == nil && r.set != nil && r.Total().Matched == 0 {
		fmt.Fprintln(w, "No record matches. A match is byte for byte: quotes, letter case and a schema's prefix all count.")
	}
	switch {
	case r.job.DryRun && r.err != nil:
		fmt.Fprintln(w, "Nothing was changed. With --yes, the erasure would not be complete.")
	case r.job.DryRun:
		fmt.Fprintf(w, "Nothing was changed. Add --yes to erase this from topic %s with id %s.\n", r.job.Topic.Name, r.job.Topic.ID)
	case r.err != nil:
		fmt.Fprintln(w, "The erasure is NOT COMPLETE. Mend what remains, and run the same command again.")
	case r.job.Shard.String() != "":
		fmt.Fprintf(w, "The erasure is complete in shard %s. Each other shard needs a run of its own.\n", r.job.Shard)
	default:
		fmt.Fprintln(w, "The erasure is complete.")
	}
	if !r.job.DryRun {
		fmt.Fprintf(w, "A running 'sediment serve' stops serving the erased records within %d seconds.\n", serveStopsWithin/time.Second)
	}
}

// remains says where matching records are left, or may be, and what to do.
func (r eraseReport) remains() (items []string) {
	if r.refused() {
		return []string{config.HideSecretKeys(r.err.Error())}
	}
	for _, result := range r.Results {
		if result.Err == nil {
			continue
		}
		text, ref := printable(result.Err.Error()), manifest.TopicRef{Cluster: result.Cluster, Topic: result.Topic, TopicID: result.TopicID}
		damaged, isDamaged := errors.AsType[*erase.DamagedError](result.Err)
		switch {
		case errors.Is(result.Err, context.Canceled):
			text = "interrupted before it was all searched"
		case errors.Is(result.Err, erase.ErrInSource):
			text += ". " + r.adviceForSource(ref)
		case isDamaged:
			last := slices.MaxFunc(damaged.Offsets, func(a, b manifest.Range) int { return cmp.Compare(a.End, b.End) })
			text += fmt.Sprintf(". To delete them, with all other diverged entries below that end: "+
				"sediment trim %s --partition %d --diverged --before-offset %d", r.flagsFor(ref), result.Index, last.End)
		case errors.Is(result.Err, manifest.ErrDamaged) && !errors.Is(result.Err, manifest.ErrNeedsRepair):
			text += "; " + manifest.NeedsRepair(result.Cluster).Error()
		}
		items = append(items, describeResult(result)+": "+config.HideSecretKeys(text))
	}
	return items
}

func (r eraseReport) flagsFor(ref manifest.TopicRef) string {
	return fmt.Sprintf("--store %s --cluster=%s --topic=%s --topic-id=%s",
		shellescape.Quote(storeurl.Redact(r.settings.Store)), ref.Cluster, ref.Topic, ref.TopicID)
}

// adviceForSource ends with the same erasure for another topic, in a form that shows no key.
func (r eraseReport) adviceForSource(ref manifest.TopicRef) string {
	command := "sediment erase " + r.flagsFor(ref)
	for _, file := range r.settings.IdentityFiles {
		command += " --identity-file " + shellescape.Quote(file)
	}
	if erase.KeyEncoding(r.match.encoding) != erase.Text {
		command += " --key-encoding " + r.match.encoding
	}
	switch {
	case r.match.deletedKeys:
		return "Erase the source's own deleted keys, and any that only the clone has deleted by --key: " + command + " --deleted-keys"
	case len(r.match.keys) > 0:
		return "Give the same keys, one a line on standard input, to: " + command + " --keys-file -"
	case len(r.match.headers) > 0:
		return "Set HEADER to each NAME=VALUE in turn, and run: " + command + ` --header "$HEADER"`
	}
	for _, file := range r.match.files {
		command += " --keys-file " + shellescape.Quote(file)
	}
	return "Erase them there: " + command
}

func (r eraseReport) notReached() []string {
	items := []string{
		"The brokers' own copy, which stays until Kafka's retention or compaction removes it.",
		"Records that were not yet archived, above the offsets that were searched. Erase again once they are.",
		"Old versions of objects in a versioned bucket, or one with soft delete, which stay until its own rules remove them.",
		"Copies, restores and exports of the archive, and replicas of the bucket.",
	}
	var sources []manifest.TopicRef
	for _, result := range r.Results {
		ref := manifest.TopicRef{Cluster: result.Cluster, Topic: result.Topic, TopicID: result.TopicID}
		if result.Role == erase.CloneSource && !slices.Contains(sources, ref) {
			sources = append(sources, ref)
			items = append(items, fmt.Sprintf("The clone's source, %s, is unchanged. Only what the clone shows of it was searched.", ref))
		}
		if result.UnnamedAbove > 0 {
			items = append(items, fmt.Sprintf("%s: %s that no manifest names may have records above the offsets that were searched. "+
				"Erase again once an agent has uploaded those offsets, or 'sediment repair' has taken them in.",
				describeResult(result), count(result.UnnamedAbove, "object")))
		}
	}
	for _, ref := range r.Elsewhere.Topics {
		items = append(items, fmt.Sprintf("Not searched: %s. To erase there, use --cluster=%s --topic=%s --topic-id=%s",
			ref, ref.Cluster, ref.Topic, ref.TopicID))
	}
	if names := r.Elsewhere.Archives; len(names) > 0 {
		items = append(items, "Not searched, apart from linked history: the store's other archives, "+strings.Join(names, ", ")+".")
	}
	if err := r.Elsewhere.Err; err != nil {
		items = append(items, "The store may have other incarnations or archives, which could not be listed: "+printable(err.Error()))
	}
	return items
}
