package main

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/storeurl"
)

// adviceTopics is the most topics that a printed command names.
const adviceTopics = 20

// fetchAdvice spells the backfill that copies topics from the brokers to the archive of these settings, or to the
// one named. Of too many topics it gives the patterns instead, which costs little: only what is lacking is copied.
//
// The command is for another shell, so it has full paths, and what came from flags and variables.
func fetchAdvice(s *config.Settings, cluster string, topics, patterns []string) string {
	words := []string{"sediment backfill --from-brokers"}
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				words = append(words, "--"+flag+"="+shellescape.Quote(value))
			}
		}
	}
	addUnlessInFile := func(key config.Key, values ...string) {
		if origin := s.Origin(key); origin == "--"+key.Flag() || origin == key.Variable() {
			add(key.Flag(), values...)
		}
	}
	store := storeurl.Redact(s.Store)
	if storeurl.DirectoryPath(s.Store) == s.Store {
		store = fullPath(store)
	}
	recipients := s.EncryptTo.List()
	if len(recipients) == 0 {
		recipients = []string{"off"}
	}
	add("config", fullPath(s.File))
	addUnlessInFile(config.KeyStore, store)
	add("cluster", cmp.Or(cluster, s.Cluster))
	add("brokers", strings.Join(s.Brokers, ","))
	addUnlessInFile(config.KeyClientConfig, fullPath(s.ClientConfig))
	addUnlessInFile(config.KeyCompression, string(s.Compression))
	addUnlessInFile(config.KeyEncryptTo, recipients...)
	topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	if len(topics) > adviceTopics {
		topics = patterns
	}
	add("topic", topics...)
	return strings.Join(words, " ")
}

// fullPath leaves "" as it is.
func fullPath(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}
