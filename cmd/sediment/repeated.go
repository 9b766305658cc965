package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// selectors are the flags that choose the topics, partitions or target on which a command works.
// Whoever gives one twice wants both values, so a command that takes only one refuses.
var selectors = []string{"topic", "topic-id", "partition", "to", "from", "from-pinterest", "pinterest-cluster", "history"}

// singleValue is a flag in which each value replaces the one before. It remembers them all.
type singleValue struct {
	pflag.Value
	texts []string
}

func (v *singleValue) Set(text string) error {
	v.texts = append(v.texts, text)
	return v.Value.Set(text)
}

// accumulates reports whether a flag keeps every value that it is given.
func accumulates(flag *pflag.Flag) bool {
	switch value := flag.Value.(type) {
	case pflag.SliceValue:
		return true
	case interface{ Accumulates() bool }:
		return value.Accumulates()
	}
	return false
}

// watchRepeats prepares every flag of every command for checkRepeats.
func watchRepeats(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !accumulates(flag) {
			flag.Value = &singleValue{Value: flag.Value}
		}
	})
	for _, child := range cmd.Commands() {
		watchRepeats(child)
	}
}

// checkRepeats lets no value be dropped in silence. Where a flag is no selector, its
// last value wins with a warning, since wrapper scripts override their defaults that way.
func checkRepeats(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		value, single := flag.Value.(*singleValue)
		switch {
		case !single || len(slices.Compact(value.texts)) < 2:
		case slices.Contains(selectors, flag.Name):
			err = fmt.Errorf("--%s is given more than once, and %s takes only one; run it once for each",
				flag.Name, cmd.Name())
		default: // the values are left out, because a URL can hold a secret
			warn(cmd, "--%s is given more than once; only the last counts", flag.Name)
		}
	})
	return err
}
