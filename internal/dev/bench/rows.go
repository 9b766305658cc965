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
	name    string
	measure func(*rig, context.Context) ([]line, error)
}

func allRows() []row {
	return []row{
		{"backfill", (*rig).backfillRow},
		{"http", (*rig).httpRow},
		{"small", (*rig).smallRow},
		{"backlog", (*rig).backlogRow},
		{"memory", (*rig).memoryRow},
		{"cache", (*rig).cacheRow},
		{"idle", (*rig).idleRow},
		{"roll", (*rig).rollRow},
		{"quota", (*rig).quotaRow},
		{"read", (*rig).readRow},
		{"relay", (*rig).relayRow},
		{"producer", (*rig).producerRow},
		{"requests", (*rig).requestsRow},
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
