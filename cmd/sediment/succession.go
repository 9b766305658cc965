package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/manifest"
)

// notesKey finds a command's standard error in its context.
type notesKey struct{}

// note tells the user something in passing: in the log of a command that keeps one, and otherwise on standard error.
func note(ctx context.Context, text string) {
	if log := zerolog.Ctx(ctx); log.GetLevel() != zerolog.Disabled {
		log.Info().Msg(text)
	} else if stderr, ok := ctx.Value(notesKey{}).(io.Writer); ok {
		fmt.Fprintln(stderr, text)
	}
}

// noteSuccession says which archive a command has taken, where a restore has left it a choice.
func noteSuccession(ctx context.Context, a *manifest.Archive, asked string) {
	switch earlier := a.Succeeds().Continues; {
	case asked != "" && asked != a.Cluster():
		note(ctx, fmt.Sprintf("Using archive %s, which a restore has made for these brokers, in place of %s.", a.Cluster(), asked))
	case asked == "" && len(earlier) > 0:
		note(ctx, fmt.Sprintf("Using archive %s, which continues %s.", a.Cluster(), english.WordSeries(earlier, "and")))
	default:
		// The command works without the note, and its user may be allowed to read no other archive.
		if later, _ := archive.Successors(ctx, a); len(later) > 0 {
			note(ctx, fmt.Sprintf("A restore has adopted topics of archive %s. For their newer records, pass %s.",
				a.Cluster(), clusterFlags(later)))
		}
	}
}

// clusterFlags has an equals sign in each, since a cluster id can start with a dash.
func clusterFlags(names []string) string { return "--cluster=" + strings.Join(names, " or --cluster=") }

func noteRestoring(stderr io.Writer, a *manifest.Archive) {
	if topics := a.Succeeds().Restoring; len(topics) > 0 {
		fmt.Fprintf(stderr, "Warning: a restore has not finished with %s. If it has stopped, run the same 'sediment restore' again.\n",
			someNames(topics, false))
	}
}
