package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

type lsCommand struct {
	binding         *config.Binding
	topics          topicChoice
	entries, asJSON bool
}

func newLs() *cobra.Command {
	var ls lsCommand
	cmd := &cobra.Command{
		Use:   "ls",
		Short: "Show what is archived",
		Long: `Show each topic's policy, state and pending deletions, and then each archived
partition. END is the offset after the last one. A topic that was deleted and
created again appears once for each id, oldest first.
SIZE is that of the records in Kafka. Where some are compressed or encrypted,
STORED is what they take in the store. ENCRYPTED TO has every recipient that a
topic has had; entries from before its first stay in the clear. ls needs no key.

A topic that a restore has linked shows its whole log, adopted history included.
If the archive is a copy, ls says as of when, on standard error.`,
		Example: `  sediment ls --store s3://archive/kafka
  sediment ls --store s3://archive/kafka --topic orders --entries --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return ls.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	ls.binding = bind(cmd)
	ls.topics.bind(cmd)
	cmd.Flags().BoolVar(&ls.entries, "entries", false, "a line for each entry instead of each partition")
	cmd.Flags().BoolVar(&ls.asJSON, "json", false, "print one JSON object a line")
	return cmd
}

func (ls *lsCommand) run(ctx context.Context, stdout, stderr io.Writer) error {
	s, err := ls.topics.read(ctx, ls.binding)
	if err != nil {
		return err
	}
	if err := ls.topics.findUncatalogued(ctx, &s); err != nil {
		// Readers need not be allowed to list more than the catalog.
		fmt.Fprintf(stderr, "Warning: cannot look for topics that the catalog has lost: %v.\n", err)
	}
	if len(s.topics)+len(s.unread) == 0 {
		fmt.Fprintf(stderr, "Archive %s has no such topics%s.\n", s.archive.Cluster(), cmp.Or(ls.topics.elsewhere, " yet"))
	} else {
		ls.noteLeftBehind(ctx, stderr, s)
	}
	noteRestoring(stderr, s.archive)
	noteCopy(stderr, s.archive, time.Now())
	out := lsOutput{cluster: s.archive.Cluster(), table: newEncodingTable(stdout, partitionColumns...)}
	out.deletion, err = readDeletionState(ctx, s)
	if err != nil {
		return err
	}
	if out.deletion.rewound != nil {
		fmt.Fprintf(stderr, "Warning: %v.\n", out.deletion.rewound)
	}
	switch {
	case ls.asJSON:
		out.json = json.NewEncoder(stdout)
	case ls.entries:
		out.table = newEncodingTable(stdout, entryColumns...)
		printRecipients(stdout, s.topics)
	default:
		out.deletion.printTopics(stdout, s.topics)
		printLinks(stdout, s.topics)
	}
	defer out.table.flush()
	failures := s.unread
	var written []string
	for listing := range archive.List(ctx, s.archive, s.topics, ls.entries) {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case listing.Err != nil:
			failures = append(failures, listing.Err)
		case listing.Manifest == nil || listing.Manifest.Tombstone:
		case ls.entries:
			err = out.entries(listing)
		default:
			err = out.partition(listing)
		}
		if m := listing.Manifest; m != nil && m.Copy == nil && s.archive.CopyRecord() != nil {
			written = append(written, listing.Partition.String())
		}
		if broken := listing.History.Err; broken != nil {
			failures = append(failures, fmt.Errorf("%s: %w", listing.Partition, broken))
		}
		if err != nil {
			return err
		}
	}
	if len(written) > 0 {
		fmt.Fprintf(stderr, "Warning: another command has written to %s, so 'sediment copy' refuses this copy.\n",
			someNames(written, false))
	}
	return errors.Join(failures...)
}

type lsOutput struct {
	cluster  string
	deletion deletionState
	table    *encodingTable
	json     *json.Encoder // nil for the table
}

func (o lsOutput) identify(p layout.Partition) partitionJSON {
	return partitionJSON{o.cluster, p.Topic, p.TopicID, p.Index}
}

var partitionColumns = []string{
	"TOPIC", "TOPIC ID", "PARTITION", "START", "END", "RECORDS", "SIZE", storedColumn, "ENTRIES",
	"NEWEST", newestEncodingColumn, "GAPS",
}

type lsPartitionJSON struct {
	partitionJSON
	Start    int64      `json:"start_offset"`
	End      int64      `json:"end_offset"`
	Bytes    int64      `json:"bytes"`
	Entries  int64      `json:"entries"`
	Gaps     [][2]int64 `json:"gaps"`
	Records  int64      `json:"records"`
	Diverged [][2]int64 `json:"diverged,omitempty"`
	caveatsJSON
	topicJSON
	adoptionJSON
	// These are left out where no entry is encoded.
	StoredBytes    int64  `json:"stored_bytes,omitzero"`
	NewestEncoding string `json:"newest_encoding,omitzero"`
}

func (o lsOutput) partition(l archive.Listing) error {
	p, m, totals := l.Partition.Partition, l.Manifest, l.Totals()
	var diverged []manifest.Range
	for _, d := range m.Diverged {
		diverged = append(diverged, d.Range())
	}
	var stable *int64
	if l.Open != nil {
		stable = &l.Open.First
	}
	newest := newestData(l)
	encoded := totals.Saved != 0 || newest.Encoding != ""
	if o.json != nil {
		line := lsPartitionJSON{
			partitionJSON: o.identify(p), Start: l.History.Start, End: m.End, Bytes: totals.Bytes, Entries: totals.Entries,
			Gaps: pairs(l.Gaps), Records: totals.Records, Diverged: pairs(diverged),
			caveatsJSON: caveatsJSON{stable, pairs(l.MissingDeletions)}, topicJSON: o.deletion.json(*l.Topic),
			adoptionJSON: adoptionFields(l),
		}
		if encoded {
			line.StoredBytes, line.NewestEncoding = totals.StoredBytes(), newest.Encoding
		}
		return o.json.Encode(line)
	}
	gaps := spans(l.Gaps)
	if len(diverged) > 0 {
		gaps += "  diverged: " + spans(diverged)
	}
	gaps += caveats(stable, l.MissingDeletions) + describeAdopted(l)
	o.table.add(encoded, p.Topic, p.TopicID, number(int64(p.Index)), number(l.History.Start), number(m.End),
		number(totals.Records), size(totals.Bytes), size(totals.StoredBytes()), number(totals.Entries),
		recordTime(totals.MaxTimestamp), formatEncoding(newest), gaps)
	return nil
}

// newestData returns the last entry with records, if a manifest itself lists one. The others would cost a request a page.
func newestData(l archive.Listing) manifest.Entry {
	for _, e := range slices.Backward(l.Manifest.Entries) {
		if e.Kind == manifest.Data {
			return e
		}
	}
	for _, part := range slices.Backward(l.History.Parts) {
		for _, e := range slices.Backward(part.Manifest.Entries) {
			if e.Kind == manifest.Data && e.Intersect(part.Shown).Len() > 0 {
				return e
			}
		}
	}
	return manifest.Entry{}
}

var entryColumns = []string{
	"TOPIC", "PARTITION", "START", "END", "KIND", "RECORDS", "SIZE", storedColumn, encodingColumn, "NEWEST", "OBJECT",
}

type lsEntryJSON struct {
	partitionJSON
	Start        int64         `json:"start_offset"`
	End          int64         `json:"end_offset"`
	Kind         manifest.Kind `json:"kind"`
	Diverged     bool          `json:"diverged,omitzero"`
	Bytes        int64         `json:"bytes"`
	Records      int64         `json:"records"`
	MaxTimestamp int64         `json:"max_timestamp"`
	Key          string        `json:"key,omitzero"`
	// Erased counts the records that erasures have taken out of it.
	Erased int64 `json:"erased_records,omitzero"`
	// These two are left out for a plain entry.
	StoredBytes int64  `json:"stored_bytes,omitzero"`
	Encoding    string `json:"encoding,omitzero"`
	// TopicEncryptedTo has more than this entry's recipients, if the topic's have changed.
	TopicEncryptedTo []string `json:"topic_encrypted_to,omitempty"`
	// AdoptedFrom is the topic whose entry it is, if that is a predecessor.
	AdoptedFrom manifest.TopicRef `json:"adopted_from,omitzero"`
}

func (o lsOutput) entries(l archive.Listing) (err error) {
	for _, adopted := range l.Adopted {
		for _, e := range adopted.Entries {
			e.End = min(e.End, adopted.Shown.End) // a joint can lie inside it
			line := o.entryLine(l, adopted.Partition, e)
			line.AdoptedFrom = adopted.Link.TopicRef
			err = cmp.Or(err, o.entry(line, e, "adopted "))
		}
	}
	for _, e := range l.Entries {
		err = cmp.Or(err, o.entry(o.entryLine(l, l.Partition, e), e, ""))
	}
	for _, e := range l.Diverged {
		line := o.entryLine(l, l.Partition, e)
		line.Diverged = true
		err = cmp.Or(err, o.entry(line, e, "diverged "))
	}
	return err
}

// entryLine describes an entry of l's log, whose objects are owner's.
func (o lsOutput) entryLine(l archive.Listing, owner *manifest.Partition, e manifest.Entry) lsEntryJSON {
	line := lsEntryJSON{
		partitionJSON: o.identify(l.Partition.Partition), Start: e.First, End: e.End, Kind: e.Kind,
		Bytes: e.Log.Size, Records: e.Records, MaxTimestamp: -1, StoredBytes: e.Stored.Size, Encoding: e.Encoding,
		Erased: e.Erased,
	}
	if e.Encrypted() {
		line.TopicEncryptedTo = l.Topic.Recipients
	}
	if e.Kind == manifest.Data {
		line.MaxTimestamp, line.Key = e.MaxTimestamp, entry.StoredLog(owner, e).Key
	}
	return line
}

func (o lsOutput) entry(line lsEntryJSON, e manifest.Entry, kindPrefix string) error {
	if o.json != nil {
		return o.json.Encode(line)
	}
	o.table.add(e.Encoding != "", line.Topic, number(int64(line.Partition)), number(e.First), number(e.End),
		kindPrefix+string(e.Kind), number(e.Records), size(e.Log.Size), size(e.StoredLog().Size), formatEncoding(e),
		recordTime(line.MaxTimestamp), line.Key)
	return nil
}
