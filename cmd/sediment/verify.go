package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/shard"
	"github.com/sediment-kafka/sediment/manifest"
)

type verifyCommand struct {
	binding      *config.Binding
	topics       topicChoice
	sample       sampleFlags
	shard        shard.Shard
	deep, asJSON bool
}

func newVerify() *cobra.Command {
	var v verifyCommand
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that the archive is whole",
		Long: `Check that every object that a manifest names exists at its size, and that no
records lie where no reader finds them. The exit status is 1 if anything is
missing or damaged. Recorded gaps are shown, and are no damage.
The history that a topic has adopted is checked too, whichever archive it is in.

With --deep and no key, only the stored checksums of an encrypted entry are checked.
With --deep and --identity-file, an entry that no key opens makes the exit status 1.`,
		Example: `  sediment verify --store s3://archive/kafka
  sediment verify --store s3://archive/kafka --topic orders --deep
  sediment verify --store s3://archive/kafka --deep --sample 5% --sample-period 1d --shard 0/4`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !v.deep && cmd.Flags().Changed(config.KeyIdentityFile.Flag()) {
				fmt.Fprintln(cmd.ErrOrStderr(), "Without --deep, verify reads no records, and so does not try --identity-file.")
			}
			return v.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	v.binding = bind(cmd, config.KeyIdentityFile)
	v.topics.bind(cmd)
	cmd.Flags().BoolVar(&v.deep, "deep", false, "also read every byte, and check every batch and index")
	v.sample.bind(cmd)
	cmd.Flags().Var(&v.shard, "shard", "check only shard `I/N` of the partitions, where I counts from 0")
	cmd.Flags().BoolVar(&v.asJSON, "json", false, "print one JSON object for each partition")
	return cmd
}

type verifyResultJSON struct {
	partitionJSON
	OK       bool       `json:"ok"`
	Entries  int64      `json:"entries"`
	Bytes    int64      `json:"bytes"`
	Gaps     [][2]int64 `json:"gaps"`
	Problems []string   `json:"problems"`

	ReadEntries int64 `json:"read_entries"`
	ReadBytes   int64 `json:"read_bytes"`
	// LockedEntries are those of the read ones that no key opens, of which only the stored checksums were checked.
	LockedEntries int64 `json:"locked_entries"`

	Kept []keptJSON `json:"kept"`
	// AdoptedBy is set for a predecessor, and is the topic whose link led to it.
	AdoptedBy manifest.TopicRef `json:"adopted_by,omitzero"`
}

type keptJSON struct {
	Key   string `json:"key"`
	Bytes int64  `json:"bytes"`
	Why   string `json:"why"`
}

func (v *verifyCommand) run(ctx context.Context, stdout, stderr io.Writer) error {
	sample, err := v.sample.sample(v.deep, time.Now())
	if err != nil {
		return usageError{err}
	}
	if !v.deep {
		v.binding.Ignore(config.KeyIdentityFile)
	}
	s, err := v.topics.read(ctx, v.binding)
	if err != nil {
		return err
	}
	// The catalog is checked once, whatever the number of shards.
	if v.shard.IsFirst() {
		if err := v.topics.findUncatalogued(ctx, &s); err != nil {
			return err
		}
	}
	if len(s.topics)+len(s.unread) == 0 && v.topics.given() {
		return v.topics.noMatch(s.archive)
	}
	for _, err := range s.unread {
		fmt.Fprintln(stderr, err)
	}
	noteRestoring(stderr, s.archive)
	total := verifyTotal{problems: int64(len(s.unread))}
	if len(s.unread) > 0 {
		total.toRepair = []string{s.archive.Cluster()}
	}
	succession := s.archive.Succeeds()
	total.namesArchive = s.settings.Cluster != "" || len(succession.Continues)+len(succession.Clones) > 0
	options := archive.VerifyOptions{Deep: v.deep, Sample: sample, Shard: v.shard, Keyring: s.settings.Keyring}
	for result := range archive.Verify(ctx, s.archive, s.topics, options) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !result.Archived {
			continue
		}
		total.add(result)
		if err := v.print(stdout, s.archive.Cluster(), result); err != nil {
			return err
		}
	}
	return v.summarize(stdout, total)
}

// verifyTotal is the sum of the partitions' results.
type verifyTotal struct {
	partitions, entries, bytes, readEntries, readBytes, lockedEntries int64
	// keyProblems are those of the problems that a key would mend, and a repair would not.
	problems, keyProblems int64
	// predecessors counts the partitions that links have led to.
	predecessors int64
	// toRepair are the archives that have the other problems. namesArchive means that the store may have several.
	toRepair     []string
	namesArchive bool
}

func (t *verifyTotal) add(result archive.Verdict) {
	if result.AdoptedBy.Topic == "" {
		t.partitions++
	} else {
		t.predecessors++
	}
	t.entries += result.Entries
	t.bytes += result.Bytes
	t.readEntries += result.ReadEntries
	t.readBytes += result.ReadBytes
	t.lockedEntries += result.LockedEntries
	t.problems += int64(len(result.Problems))
	for _, problem := range result.Problems {
		if errors.Is(problem, archive.ErrNoKey) {
			t.keyProblems++
			continue
		}
		cluster := result.Cluster
		if broken, ok := errors.AsType[*manifest.LinkError](problem); ok {
			cluster = broken.Predecessor.Cluster
		}
		if !slices.Contains(t.toRepair, cluster) {
			t.toRepair = append(t.toRepair, cluster)
		}
	}
}

// lockedNote says what was left unchecked for want of a key.
func (t *verifyTotal) lockedNote() string {
	return fmt.Sprintf("No key opens %s, so only the stored checksums were checked there, and not the batches. "+
		"Give a recipient's key with --identity-file, or access to its KMS key", count(t.lockedEntries, "encrypted entry"))
}

func (t *verifyTotal) advice() (text string) {
	if t.problems > t.keyProblems {
		repairs := "'sediment repair'"
		if t.namesArchive {
			repairs = "'sediment repair --cluster=" + strings.Join(t.toRepair, "' and 'sediment repair --cluster=") + "'"
		}
		text = ". For what is missing or damaged, see what " + repairs + " would do; if the archive has a copy, add --from and the copy's URL"
	}
	if t.lockedEntries > 0 {
		text += ". " + t.lockedNote()
	}
	return text
}

func (v *verifyCommand) summarize(stdout io.Writer, t verifyTotal) error {
	checked := fmt.Sprintf("%s, %s, in %s", count(t.entries, "entry"), size(t.bytes), count(t.partitions, "partition"))
	if t.predecessors > 0 {
		checked += " and " + count(t.predecessors, "predecessor")
	}
	if v.shard != (shard.Shard{}) {
		checked += " of shard " + v.shard.String()
	}
	sampled := fmt.Sprintf("%d of them, %s", t.readEntries, size(t.readBytes))
	advice := t.advice()
	switch {
	case t.problems > 0 && v.sample.given():
		return fmt.Errorf("%s in %s; the sample was %s%s", count(t.problems, "problem"), checked, sampled, advice)
	case t.problems > 0:
		return fmt.Errorf("%s in %s%s", count(t.problems, "problem"), checked, advice)
	case v.asJSON:
	case t.lockedEntries > 0 && v.sample.given():
		fmt.Fprintf(stdout, "ok: every object is there, at its size, for %s; read every stored byte of %s.\n%s.\n",
			checked, sampled, t.lockedNote())
	case t.lockedEntries > 0:
		fmt.Fprintf(stdout, "ok: read every stored byte of %s.\n%s.\n", checked, t.lockedNote())
	case v.sample.given():
		fmt.Fprintf(stdout, "ok: every object is there, at its size, for %s; read and checked every byte of %s.\n",
			checked, sampled)
	case v.deep:
		fmt.Fprintf(stdout, "ok: read and checked every byte of %s.\n", checked)
	default:
		fmt.Fprintf(stdout, "ok: every object is there, at its size, for %s.\n", checked)
	}
	return nil
}

func (v *verifyCommand) print(stdout io.Writer, cluster string, result archive.Verdict) error {
	line := verifyResultJSON{
		partitionJSON{result.Cluster, result.Topic, result.TopicID, result.Index},
		len(result.Problems) == 0, result.Entries, result.Bytes, pairs(result.Gaps),
		[]string{},
		result.ReadEntries, result.ReadBytes, result.LockedEntries,
		[]keptJSON{},
		manifest.TopicRef{},
	}
	name := result.String()
	if by := result.AdoptedBy; by.Topic != "" {
		line.AdoptedBy = manifest.TopicRef{Cluster: cluster, Topic: by.Topic, TopicID: by.TopicID}
		name = fmt.Sprintf("%s, adopted from %s of archive %s", by, name, result.Cluster)
	}
	for _, kept := range result.Kept {
		line.Kept = append(line.Kept, keptJSON{kept.Key, kept.Size, kept.Why})
	}
	for _, problem := range result.Problems {
		line.Problems = append(line.Problems, problem.Error())
	}
	if v.asJSON {
		return json.NewEncoder(stdout).Encode(line)
	}
	if len(result.Gaps) > 0 {
		fmt.Fprintf(stdout, "%s: has gaps at offsets %s\n", name, spans(result.Gaps))
	}
	for _, kept := range result.Kept {
		if !kept.Stranded {
			fmt.Fprintf(stdout, "%s: no manifest names %s, which may be an upload that did not commit; it is kept because %s\n",
				name, kept.Key, kept.Why)
		}
	}
	for _, problem := range line.Problems {
		fmt.Fprintf(stdout, "%s: %s\n", name, problem)
	}
	return nil
}
