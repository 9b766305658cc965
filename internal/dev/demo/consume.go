package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
)

// consumed is a line of "sediment consume --format json".
type consumed struct {
	Offset int64  `json:"offset"`
	Value  string `json:"value"`
}

// consume reads a topic, and shows the start of its first and last lines.
func (d *demo) consume(ctx context.Context, topic string) (records []consumed, _ error) {
	args := []string{"consume", "--store", storeDir, "--topic", topic, "--format", "json"}
	d.printf("$ sediment %s", strings.Join(args, " "))
	var log bytes.Buffer
	cmd := d.command(ctx, args...)
	cmd.Stderr = &log
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("sediment consume: %w: %s", err, &log)
	}
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	records = make([]consumed, len(lines))
	for i, line := range lines {
		if err := json.Unmarshal([]byte(line), &records[i]); err != nil {
			return nil, fmt.Errorf("sediment consume printed %q", line)
		}
	}
	d.printf("%.110s…\n…\n%.110s…", lines[0], lines[len(lines)-1])
	return records, nil
}
