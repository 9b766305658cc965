package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
)

// storeDir is the store, relative to the demo's directory.
const storeDir = "archive"

// listed is a line of "sediment ls --json".
type listed struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	End       int64  `json:"end_offset"`
	Key       string `json:"key"`
}

func (d *demo) list(ctx context.Context, flags ...string) (lines []listed, _ error) {
	output, err := d.command(ctx, append([]string{"ls", "--store", storeDir, "--json"}, flags...)...).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("sediment ls: %w: %s", err, output)
	}
	for text := range bytes.Lines(output) {
		var line listed
		if err := json.Unmarshal(text, &line); err != nil {
			return nil, fmt.Errorf("sediment ls printed %q", text)
		}
		lines = append(lines, line)
	}
	return lines, nil
}

// archivedLogs joins the .log objects of each partition, which it names as Kafka does.
func (d *demo) archivedLogs(ctx context.Context) (map[string][]byte, error) {
	entries, err := d.list(ctx, "--entries")
	if err != nil {
		return nil, err
	}
	logs := map[string][]byte{}
	for _, entry := range entries {
		if entry.Key == "" {
			continue // compacted away
		}
		data, err := os.ReadFile(d.path(storeDir, entry.Key))
		if err != nil {
			return nil, err
		}
		name := fmt.Sprint(entry.Topic, "-", entry.Partition)
		logs[name] = append(logs[name], data...)
	}
	return logs, nil
}

func (d *demo) showArchive(ctx context.Context) error {
	d.step("Look at the archive")
	if err := d.show(ctx, "ls", "--store", storeDir); err != nil {
		return err
	}
	return d.show(ctx, "verify", "--store", storeDir, "--deep")
}
