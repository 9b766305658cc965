package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/manifest"
)

// This file has what other commands say of an archive that is a copy.

// What a command does to a copy, and what to do instead.
const (
	endsCopying = "Once this command changes it, 'sediment copy' refuses it for good. " +
		"Run the command on the source instead, unless that is lost or retired; the copy then follows"
	outrunsSource = "An upgrade would leave it in a newer format than its source, for good. " +
		"Run the command on the source instead, unless that is lost or retired; the copy then follows"
	clonesCopy = "A clone adds an archive to its store, so other commands there then need --cluster. " +
		"The copying goes on, unless you clone into the very cluster that the archive is of"
)

// warnOfCopy comes before a command acts. It is the first line of a plan, and otherwise a warning.
// inPlan is false where the command acts, or where its output is not for people.
func warnOfCopy(cmd *cobra.Command, a *manifest.Archive, inPlan bool, consequence string) {
	if a.CopyRecord() == nil {
		return
	}
	if inPlan {
		fmt.Fprintf(cmd.OutOrStdout(), "Archive %s is a copy. %s.\n", a.Cluster(), consequence)
	} else {
		warn(cmd, "archive %s is a copy. %s.", a.Cluster(), consequence)
	}
}

// noteCopy is for standard error, so that a copy's listing can be compared with its source's.
func noteCopy(stderr io.Writer, a *manifest.Archive, now time.Time) {
	record := a.CopyRecord()
	if record == nil {
		return
	}
	asOf := "which no single run has brought up to date in full"
	if !record.AsOf.IsZero() {
		asOf = fmt.Sprintf("as of %s (%s ago)", date(record.AsOf), formatDuration(max(now.Sub(record.AsOf), 0)))
	}
	fmt.Fprintf(stderr, "Archive %s is a copy, %s. Expiry reaches it %s.\n", a.Cluster(), asOf,
		describeExpiryDelay(time.Duration(record.ExpiryDelayMs)*time.Millisecond))
}
