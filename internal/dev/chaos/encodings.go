package chaos

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// encryption says when a topic's entries begin to be encrypted. There is no way back.
type encryption int

const (
	fromTheStart encryption = iota
	fromHalfway
	never
)

// encryptions are dealt to the topics in turn, from a place that the seed picks.
var encryptions = []encryption{fromTheStart, fromHalfway, never, fromTheStart, fromHalfway, fromTheStart}

// encodings say how the agents store each topic during one round of faults.
type encodings struct {
	topics    topics
	seed      uint64
	recipient string
	// round is 0 before the first, and rounds is the number of the last.
	round, rounds int
}

// rule returns the settings for a topic's rule. Compression goes on and off with each round.
func (e encodings) rule(topic string) string {
	place := (slices.Index(e.topics.names(), topic) + int(e.seed%6) + 5) % len(encryptions)
	compression, encryptTo := "off", "off"
	secondHalf := 2*e.round > e.rounds && e.round > 1
	// A large record that is compressed fits in one part, and every run needs multipart uploads.
	if (place+e.round)%2 == 0 && (topic != e.topics.large || secondHalf) {
		compression = "zstd"
	}
	if when := encryptions[place]; when == fromTheStart || when == fromHalfway && secondHalf {
		encryptTo = e.recipient
	}
	return fmt.Sprintf("compression: %s, encrypt_to: %s", compression, encryptTo)
}

func (s *scenario) configPath() string { return filepath.Join(s.dir, "sediment.yaml") }

// configureAgents replaces their file. Each reloads it in its own time, so for a while they disagree.
func (s *scenario) configureAgents(round, rounds int) error {
	settings := s.mode.agentSettings(s.topics, encodings{s.topics, s.seed, s.recipient, round, rounds})
	if err := os.WriteFile(s.configPath()+".new", []byte(settings), 0o600); err != nil {
		return err
	}
	defer s.round.Store(int64(round))
	return os.Rename(s.configPath()+".new", s.configPath())
}

// logSuffixes are the ends of the keys of entries' records, one for each encoding.
var logSuffixes = []string{".log", ".log.zst", ".log.age", ".log.zst.age"}

// splitLogKey returns an empty suffix for any other key.
func splitLogKey(key string) (stem, suffix string) {
	for _, suffix := range logSuffixes {
		if stem, ok := strings.CutSuffix(key, suffix); ok {
			return stem, suffix
		}
	}
	return key, ""
}

// checkEncodingsMixed fails a run that lacks an encoding, or in which no partition has changed its own.
// It goes by what the agents have sent, since a repack makes a partition's entries alike again.
func (s *scenario) checkEncodingsMixed(in inventory) error {
	counts, first, mixed := map[string]int{}, map[string]string{}, map[string]bool{}
	for _, a := range s.agents {
		for _, r := range a.proxy.Requests() {
			_, suffix := splitLogKey(r.URL.Path)
			if suffix == "" || r.Method != http.MethodPut {
				continue
			}
			counts[suffix]++
			if folder := path.Dir(r.URL.Path); first[folder] == "" {
				first[folder] = suffix
			} else if first[folder] != suffix {
				mixed[folder] = true
			}
		}
	}
	s.logf("exercised: uploads by encoding are %v; %d partitions mix them, and %d entries share an object",
		counts, len(mixed), len(in.heads))
	if len(counts) < len(logSuffixes) || len(mixed) == 0 {
		return fmt.Errorf("the agents have stored only %v, and %d partitions with more than one",
			slices.Sorted(maps.Keys(counts)), len(mixed))
	}
	return nil
}
