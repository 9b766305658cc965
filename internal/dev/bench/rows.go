//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// row is one kind of work. What it starts or writes ends when it returns.
type row struct {
	name string
	// measure returns a report for each binary.
	measure func(*harness, context.Context) ([]report, error)
}

func allRows() []row {
	return []row{
		{"backfill", (*harness).backfillRow},
		{"http", (*harness).httpRow},
		{"small", (*harness).smallRow},
		{"cold", (*harness).coldRow},
		{"unindexed", (*harness).unindexedRow},
		{"batches", (*harness).batchesRow},
		{"azure", (*harness).azureRow},
		{"gcs", (*harness).gcsRow},
		{"backlog", (*harness).backlogRow},
		{"memory", oncePerBinary((*harness).memoryRow)},
		{"compress", (*harness).compressRow},
		{"encrypt", (*harness).encryptRow},
		{"random", incompressibleRow("4 × 256 MiB of random bytes", segments(4, 1, 256), randomBytes)},
		{"randomsmall", incompressibleRow("1,000 × 1 MiB of random bytes", segments(10, 100, 1), randomBytes)},
		{"lz4", incompressibleRow("4 × 128 MiB of JSON in lz4 batches", orders(4, 1, 128), compressedOrders)},
		{"encodedmemory", oncePerBinary((*harness).encodedMemoryRow)},
		{"cache", oncePerBinary((*harness).cacheRow)},
		{"idle", (*harness).idleRow},
		{"offload", oncePerBinary((*harness).offloadRow)},
		{"roll", oncePerBinary((*harness).rollRow)},
		{"quota", oncePerBinary((*harness).quotaRow)},
		{"read", (*harness).readRow},
		{"wide50", wideRow(50, 32, 0)},
		{"wide500", wideRow(500, 8, 0.8)},
		{"wide2000", wideRow(2000, 2, 0)},
		{"decode", decodeRow(1, 2, 256)},
		{"decode500", decodeRow(500, 1, 4)},
		{"decode2000", decodeRow(2000, 1, 2)},
		{"readers", oncePerBinary((*harness).readersRow)},
		{"fetch", fetchRow(4, 256, 0.8)},
		{"fetch1000", fetchRow(1000, 1, 0)},
		{"relay", (*harness).relayRow},
		{"producer", (*harness).producerRow},
		{"requests", oncePerBinary((*harness).requestsRow)},
		{"adopt", withoutBaseline((*harness).adoptRow)},
		{"merge", withoutBaseline((*harness).mergeRow)},
		{"erase", withoutBaseline((*harness).eraseRow)},
		{"erasememory", withoutBaseline((*harness).eraseMemoryRow)},
		{"copy", copyRow("4 entries of 256 MiB", segments(4, 1, 256))},
		{"copysmall", copyRow("1,000 entries of 1 MiB", segments(10, 100, 1))},
	}
}

// chooseRows returns the rows that list names, in their own order; all for an empty list.
func chooseRows(rows []row, list string) ([]row, error) {
	names := strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " ")))
	for _, name := range names {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.name == name }) {
			return nil, fmt.Errorf("no row is called %q; the rows are %s", name, namesOf(rows))
		}
	}
	return slices.DeleteFunc(rows, func(r row) bool { return len(names) > 0 && !slices.Contains(names, r.name) }), nil
}

func namesOf(rows []row) string {
	var names []string
	for _, r := range rows {
		names = append(names, r.name)
	}
	return strings.Join(names, ", ")
}
