package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/sediment-kafka/sediment/internal/restore"
	"github.com/sediment-kafka/sediment/manifest"
)

// unknownBrokers stands in the commands of a restore that has no broker to ask.
const unknownBrokers = `--bootstrap-server "$BROKERS"`

// printResult fails if there was no partition to restore into.
func (f *restoreFlags) printResult(stdout io.Writer, topics []*restore.Topic) error {
	var now, earlier, bytes int64
	rows := newTable(stdout, "PARTITION", "SOURCE", "TOPIC ID", "OFFSETS", "SIZE", "LEFT OUT")
	for _, t := range topics {
		if t.Err != nil {
			continue
		}
		for _, p := range t.Partitions {
			rows.add(fmt.Sprint(t.Name, "-", p.Index), t.Source.Name, t.Source.ID, span(p.Offsets), size(p.Bytes),
				spans(p.Skipped))
			if p.AlreadyRestored {
				earlier++
			} else {
				now, bytes = now+1, bytes+p.Bytes
			}
		}
	}
	rows.flush()
	if earlier > 0 {
		fmt.Fprintf(stdout, "An earlier run has restored %s.\n", count(earlier, "partition"))
	}
	switch {
	case now == 0:
	case f.options.DryRun:
		fmt.Fprintf(stdout, "Would restore %s, %s.\n", count(now, "partition"), size(bytes))
	default:
		fmt.Fprintf(stdout, "Restored %s, %s.\n", count(now, "partition"), size(bytes))
		fmt.Fprintln(stdout, f.nextStep())
	}
	if len(f.logDirs) == 0 {
		return nil
	}
	f.printCreation(stdout, topics)
	for _, t := range topics {
		fmt.Fprintf(stdout, "%s: %s\n", t.Name, t.RetentionAdvice(unknownBrokers))
	}
	fmt.Fprintln(stdout, "For Kafka's commands, set BROKERS to a broker's HOST:PORT, and add --command-config for TLS or SASL.")
	if now+earlier == 0 && !f.options.DryRun {
		return errors.New("the log directory has no partition to restore into")
	}
	return nil
}

func (f *restoreFlags) nextStep() string {
	if len(f.logDirs) > 0 {
		return "Restore every other replica before any broker starts. " +
			"The topics need retention.ms=-1 and retention.bytes=-1, or old records expire at once."
	}
	return "The topics keep every record until you set their retention.ms."
}

func (f *restoreFlags) printCreation(stdout io.Writer, topics []*restore.Topic) {
	intro := "This broker has no partition of these topics. Unless they exist on other brokers, create them, " +
		"stop the brokers, and restore again:\n"
	for _, t := range topics {
		if !t.Absent {
			continue
		}
		fmt.Fprintf(stdout, "%s  # %s, from topic id %s\n", intro, size(t.Bytes()), t.Source.ID)
		configs, notes := t.PortableConfigs()
		for _, note := range notes {
			fmt.Fprintf(stdout, "  # %s\n", strings.ReplaceAll(note, "\n", " "))
		}
		fmt.Fprintf(stdout, "  kafka-topics.sh %s --create --topic %s --partitions %d",
			unknownBrokers, t.Name, t.Source.Partitions)
		intro = ""
		if f.cluster.ReplicationFactor > 0 {
			fmt.Fprint(stdout, " --replication-factor ", f.cluster.ReplicationFactor)
		}
		for _, key := range slices.Sorted(maps.Keys(configs)) {
			fmt.Fprint(stdout, " --config ", shellescape.Quote(key+"="+configs[key]))
		}
		fmt.Fprintln(stdout)
	}
}

// printNotes takes the [archiveFlags] of the source.
func (f *restoreFlags) printNotes(stdout io.Writer, source string, topics []*restore.Topic) {
	var deleted []string
	for _, t := range topics {
		for _, note := range t.Notes {
			fmt.Fprintf(stdout, "%s: %s\n", t.Name, note)
		}
		if t.Source.Hold {
			fmt.Fprintf(stdout, "%s: its source has a hold; when all is well, end it with:\n"+
				"  sediment hold --release --topic %s --topic-id %s %s\n", t.Name, t.Source.Name, t.Source.ID, source)
		}
		if t.Source.State == manifest.Deleted && f.topics.id == "" && !slices.Contains(f.topics.patterns, t.Source.Name) {
			deleted = append(deleted, t.Source.Name)
		}
	}
	if slices.ContainsFunc(topics, func(t *restore.Topic) bool { return t.Source.Hold }) {
		fmt.Fprintf(stdout, "Once the store has a second archive, commands reach the source with --cluster, as in:\n"+
			"  sediment ls %s\n", source)
	}
	if len(deleted) > 0 {
		fmt.Fprintf(stdout, "--topic also matches %s that Kafka had deleted. To leave those out, add:\n  --exclude %s\n",
			count(int64(len(deleted)), "topic"), strings.Join(deleted, " --exclude "))
	}
}
