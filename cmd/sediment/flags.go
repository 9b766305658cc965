package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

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
