//go:build linux

package main

import (
	"math"
	"slices"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// p99 returns the least of the values that 99 in 100 do not exceed.
func p99(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[int(math.Ceil(float64(len(sorted))*99/100))-1]
}

func each[T, V any](items []T, figure func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = figure(item)
	}
	return values
}

// interleave runs each trial once a round, and starts each round one trial
// later, so that none always follows the same other. Results are by trial.
func interleave[T any](rounds int, trials ...trial[T]) ([][]T, error) {
	results := make([][]T, len(trials))
	for round := range rounds {
		for step := range trials {
			i := (round + step) % len(trials)
			result, err := trials[i]()
			if err != nil {
				return nil, err
			}
			results[i] = append(results[i], result)
		}
	}
	return results, nil
}
