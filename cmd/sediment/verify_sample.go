package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/config"
)

// sampleFlags is --sample and --sample-period.
type sampleFlags struct{ share, period string }

func (f *sampleFlags) bind(cmd *cobra.Command) {
	cmd.Flags().Var((*nonEmpty)(&f.share), "sample",
		"with --deep, read only this `SHARE` of the entries, such as 5%; sizes are checked for all")
	cmd.Flags().Var((*nonEmpty)(&f.period), "sample-period",
		"the `DURATION` between scheduled runs, so that each reads the next share instead of a random one")
}

func (f *sampleFlags) given() bool { return f.share != "" }

func (f *sampleFlags) sample(deep bool, now time.Time) (archive.Sample, error) {
	switch {
	case !f.given() && f.period != "":
		return archive.Sample{}, errors.New("--sample-period needs --sample")
	case !f.given():
		return archive.Sample{}, nil
	case !deep:
		return archive.Sample{}, errors.New("--sample needs --deep; without it, no entry is read")
	}
	share, err := parseShare(f.share)
	if err != nil {
		return archive.Sample{}, fmt.Errorf("--sample: %w", err)
	}
	if f.period == "" {
		return archive.NewSample(share, rand.Uint64()), nil
	}
	period, err := config.ParseDuration(f.period)
	if err != nil {
		return archive.Sample{}, fmt.Errorf("--sample-period: %w", err)
	}
	if period == 0 {
		return archive.Sample{}, errors.New("--sample-period: it must be longer than zero, like 1d")
	}
	return archive.NewSample(share, archive.TurnAt(now, period)), nil
}

// parseShare reads 5% or 0.05. It refuses a bare 1, which could be all or one in a hundred.
func parseShare(text string) (float64, error) {
	digits, isPercent := strings.CutSuffix(text, "%")
	n, err := strconv.ParseFloat(digits, 64)
	switch {
	case err == nil && isPercent && n/100 > 0 && n <= 100:
		return n / 100, nil
	case err == nil && !isPercent && n > 0 && n < 1:
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a share; write a percentage above 0%% and up to 100%%, such as 5%%", text)
}
