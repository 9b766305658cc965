//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// scrape returns Prometheus samples by series, labels included.
func scrape(ctx context.Context, url string) (map[string]float64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	samples := map[string]float64{}
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		text := lines.Text()
		if space := strings.LastIndexByte(text, ' '); space > 0 && text[0] != '#' {
			if samples[text[:space]], err = strconv.ParseFloat(text[space+1:], 64); err != nil {
				return nil, fmt.Errorf("read %s: %w", url, err)
			}
		}
	}
	return samples, lines.Err()
}
