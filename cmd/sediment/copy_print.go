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

	"al.essio.dev/pkg/shellescape"

	"github.com/sediment-kafka/sediment/internal/mirror"
	"github.com/sediment-kafka/sediment/internal/retention"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/manifest"
)

type copyPrinter struct {
	stdout, stderr io.Writer
	// source and target are the stores' URLs.
	source, target string
	asJSON         bool
}

type copyJSON struct {
	partitionJSON
	Objects        int64      `json:"objects"`
	Bytes          int64      `json:"bytes"`
	DeletedObjects int64      `json:"deleted_objects"`
	Current        bool       `json:"current"`
	Began          time.Time  `json:"began"`
	ExpiryDelayMs  int64      `json:"expiry_delay_ms"`
	Delayed        [][2]int64 `json:"delayed"`
	Error          string     `json:"error,omitempty"`
}

// rewordedError is an error with another text.
type rewordedError struct {
	error
	text string
}

func (e rewordedError) Error() string { return e.text }
func (e rewordedError) Unwrap() error { return e.error }

// fillInAdvice names the two stores in the commands that a report advises.
func (p copyPrinter) fillInAdvice(report *mirror.Report) {
	source, target := shellescape.Quote(storeurl.Redact(p.source)), shellescape.Quote(storeurl.Redact(p.target))
	fill := func(err error, more string) error {
		if err == nil {
			return nil
		}
		stores := strings.NewReplacer("--store SOURCE", "--store "+source+more, "--store COPY", "--store "+target+more,
			"--from COPY", "--from "+target)
		return rewordedError{err, stores.Replace(err.Error())}
	}
	for i, err := range report.Problems {
		report.Problems[i] = fill(err, "")
	}
	for i, r := range report.Partitions {
		report.Partitions[i].Err = fill(r.Err, " --cluster="+r.Cluster)
	}
}

func hasChanged(r mirror.Result) bool { return r.Objects+r.Deleted > 0 }

// print prints what one run did. finished means that it has reached every partition.
func (p copyPrinter) print(report mirror.Report, took time.Duration, finished bool) error {
	if p.asJSON {
		return p.printJSON(report)
	}
	name := partitionNamer(report.Partitions)
	rows := newTable(p.stdout, "PARTITION", "OBJECTS", "SIZE", "DELETED", "DELAYED")
	var changed, delayed int64
	for _, r := range report.Partitions {
		if hasChanged(r) || r.Delayed.Len() > 0 {
			rows.add(name(r), number(r.Objects), size(r.Bytes), number(r.Deleted), spans(delayedOf(r)))
		}
		if r.Objects > 0 {
			changed++
		}
		delayed += int64(len(delayedOf(r)))
	}
	rows.flush()
	sum := report.Sum()
	fmt.Fprintf(p.stdout, "Copied %s, %s, in %d of %s, and deleted %s from the copy, in %s.\n", count(sum.Objects, "object"),
		size(sum.Bytes), changed, count(int64(len(report.Partitions)), "partition"), count(sum.Deleted, "object"),
		took.Round(10*time.Millisecond))
	if finished && sum.Current {
		fmt.Fprintf(p.stdout, "These partitions are current as of %s.\n", date(report.Began))
	}
	fmt.Fprintf(p.stdout, "Expiry reaches the copy %s", describeExpiryDelay(report.ExpiryDelay))
	if delayed > 0 {
		fmt.Fprintf(p.stdout, "; in %s it still has offsets that the source has removed, shown as DELAYED", count(delayed, "partition"))
	}
	_, err := fmt.Fprintln(p.stdout, ".")
	return err
}

func describeExpiryDelay(delay time.Duration) string {
	if delay == 0 {
		return "at once"
	}
	return "after a delay of " + retention.DescribeDuration(delay)
}

func delayedOf(r mirror.Result) []manifest.Range {
	if r.Delayed.Len() == 0 {
		return nil
	}
	return []manifest.Range{r.Delayed}
}

// partitionNamer adds the archive and the topic's id where a name alone could mean two partitions.
func partitionNamer(results []mirror.Result) func(mirror.Result) string {
	uses := map[string]int{}
	for _, r := range results {
		uses[r.String()]++
	}
	return func(r mirror.Result) string {
		if uses[r.String()] > 1 {
			return fmt.Sprintf("%s (id %s, archive %s)", r.Partition, r.TopicID, r.Cluster)
		}
		return r.String()
	}
}

// printChanges is for one of many runs, whose summary is a log line.
func (p copyPrinter) printChanges(report mirror.Report) {
	if p.asJSON {
		report.Partitions = slices.DeleteFunc(slices.Clone(report.Partitions), func(r mirror.Result) bool { return !hasChanged(r) })
		_ = p.printJSON(report) // an output that fails is no reason to let the copy fall behind
	}
}

func (p copyPrinter) printJSON(report mirror.Report) error {
	lines := json.NewEncoder(p.stdout)
	lines.SetEscapeHTML(false)
	for _, r := range report.Partitions {
		line := copyJSON{
			partitionJSON: partitionJSON{r.Cluster, r.Topic, r.TopicID, r.Index},
			Objects:       r.Objects, Bytes: r.Bytes, DeletedObjects: r.Deleted, Current: r.Current, Began: report.Began.UTC(),
			ExpiryDelayMs: report.ExpiryDelay.Milliseconds(), Delayed: pairs(delayedOf(r)),
		}
		if r.Err != nil {
			line.Error = r.Err.Error()
		}
		if err := lines.Encode(line); err != nil {
			return err
		}
	}
	return nil
}

// printProblems returns an error that counts them. It leaves out what has stopped the whole run.
func (p copyPrinter) printProblems(report mirror.Report) error {
	isOwn := func(err error) bool {
		return err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, manifest.ErrNotACopy)
	}
	for _, err := range report.Problems {
		if isOwn(err) {
			fmt.Fprintln(p.stderr, err)
		}
	}
	name := partitionNamer(report.Partitions)
	var failed int64
	for _, r := range report.Partitions {
		if isOwn(r.Err) {
			failed++
			for line := range strings.Lines(r.Err.Error() + "\n") {
				fmt.Fprintf(p.stderr, "%s: %s", name(r), line)
			}
		}
	}
	var where []string
	if len(report.Problems) > 0 {
		where = append(where, "the catalog")
	}
	if failed > 0 {
		where = append(where, fmt.Sprintf("%d of %s", failed, count(int64(len(report.Partitions)), "partition")))
	}
	if len(where) == 0 {
		return nil
	}
	return fmt.Errorf("there are problems in %s; the rest was copied", strings.Join(where, ", and in "))
}
