package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
)

// timeForms ends the help of a flag that takes a time.
const timeForms = "RFC 3339, a date, epoch milliseconds, @1769860800s in epoch seconds, or 2h for that long ago"

// warn is for the command line, which is read before the settings that make a logger.
func warn(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintf(cmd.ErrOrStderr(), "%s: warning: %s\n", cmd.CommandPath(), fmt.Sprintf(format, args...))
}

// parseTimeFlag reads the value of any flag that takes a time.
func parseTimeFlag(cmd *cobra.Command, flag, text string, now time.Time) (time.Time, error) {
	t, err := config.ParseTime(text, now)
	if err != nil {
		return t, fmt.Errorf("--%s: %w", flag, err)
	}
	if config.DoubtfulTime(text) {
		warn(cmd, "--%s: a bare number is in epoch milliseconds, so this is %s; write @%dms if you mean that",
			flag, t.UTC().Format(time.RFC3339Nano), t.UnixMilli())
	}
	return t, nil
}

// partitionList is a flag that takes partitions by repetition or with commas.
type partitionList []int32

func (l *partitionList) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		// Base 0 is how pflag reads a number.
		n, err := strconv.ParseInt(strings.TrimSpace(item), 0, 32)
		if err != nil || n < 0 {
			return fmt.Errorf("%q is not a partition; write numbers that are not negative, like 3 or 0,1,2", item)
		}
		*l = append(*l, int32(n))
	}
	return nil
}

func (l *partitionList) String() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint([]int32(*l)), "[]"), " ", ",")
}

func (*partitionList) Type() string      { return "P" }
func (*partitionList) Accumulates() bool { return true }

// nonEmpty is a flag that can be left out, but not left empty. A script's unset
// variable would otherwise widen a command to data that it did not mean.
type nonEmpty string

func (v *nonEmpty) Set(text string) error {
	if text == "" {
		return errors.New("it is empty; give a value, or leave the flag out")
	}
	*v = nonEmpty(text)
	return nil
}

func (v *nonEmpty) String() string { return string(*v) }

func (*nonEmpty) Type() string { return "string" }

var errDivergedWithBrokers = errors.New("--diverged cannot go with --brokers, which have other records at those offsets")

// divergedLayer is the value of --diverged, or 0 without it.
type divergedLayer int

func bindDiverged(cmd *cobra.Command, layer *int) {
	cmd.Flags().VarPF((*divergedLayer)(layer), "diverged", "", "read only what unclean elections took out of the log; "+
		"where cuts overlap, =2 and up read further versions of those offsets").NoOptDefVal = "1"
}

func (d *divergedLayer) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return errors.New("write --diverged alone, or with a layer from 1, as in --diverged=2")
	}
	*d = divergedLayer(n)
	return nil
}

func (d *divergedLayer) String() string { return strconv.Itoa(int(*d)) }
func (*divergedLayer) Type() string     { return "LAYER" }

// normalizeChoice ignores letter case, and takes _ for - as Kafka's own settings spell it.
func normalizeChoice(flag string, value *string, choices ...string) error {
	plain := strings.ReplaceAll(strings.ToLower(*value), "_", "-")
	if !slices.Contains(choices, plain) {
		return fmt.Errorf("--%s: %q is not a choice; write one of %s", flag, *value, strings.Join(choices, ", "))
	}
	*value = plain
	return nil
}
