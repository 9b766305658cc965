package config

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ServeHTTP is where serve answers HTTP by default. An agent on the same machine has agentPort.
const ServeHTTP = "127.0.0.1:9309"

const agentPort = 9308

// ForServe lets the command share its settings with an agent, in which http and broker_config
// mean something else. The binding must take those two, serve_http, brokers and mode.
func (b *Binding) ForServe() *Binding {
	for _, key := range []Key{KeyServeHTTP, KeyBrokerConfig, KeyBrokers, KeyMode} {
		b.mustTake(key)
	}
	b.serve = true
	return b.Default(KeyHTTP, ServeHTTP)
}

// fillForServe chooses the HTTP address, and the brokers if there are to be any.
func (b *Binding) fillForServe(s *Settings, file map[Key][]value) error {
	b.chooseHTTP(s, file)
	// broker_config alone makes no relay: a brokerless server has always started on such a file, and
	// its clients' groups are not the cluster's. Each of these two ways to ask used to be an error.
	asked := b.hasFlag(KeyBrokerConfig) || s.IsSet(KeyMode) && s.Mode != ArchiveOnly
	if !asked || b.hasFlag(KeyBrokers) {
		return nil
	}
	needsBrokers := *b
	needsBrokers.required = []Key{KeyBrokers}
	return needsBrokers.fillFromBrokerConfig(s)
}

func (b *Binding) chooseHTTP(s *Settings, file map[Key][]value) {
	if b.hasFlag(KeyServeHTTP) || s.IsSet(KeyServeHTTP) && !b.hasFlag(KeyHTTP) {
		s.HTTP, s.HTTPFrom = s.serveHTTP, KeyServeHTTP
		return
	}
	_, port, _ := splitAddress(s.HTTP)
	_, own, _ := splitAddress(ServeHTTP)
	shared := b.givenOnlyIn(file, KeyHTTP) && port != 0 && port != own && namesLocalBroker(file)
	if shared && port == agentPort { // trying it first would take it from an agent that has yet to start
		s.HTTP = ServeHTTP
		return
	}
	// Any other port may as well be serve's own, in a copy of the agent's file.
	s.HTTPFrom, s.HTTPMayBeAgents = KeyHTTP, shared
}

func (b *Binding) hasFlag(key Key) bool { return b.flags[key].texts != nil }

func (b *Binding) givenOnlyIn(file map[Key][]value, key Key) bool {
	return file[key] != nil && b.given(key, nil) == nil
}

// namesLocalBroker reports whether an agent could run from the file on this machine.
// On any other, its http is free for serve.
func namesLocalBroker(file map[Key][]value) bool {
	for _, v := range slices.Concat(file[KeyLogDir], file[KeyBrokerConfig]) {
		paths, _ := parseDirs(strings.TrimSpace(v.text)) // it never fails
		for _, path := range paths {
			// serve may run as a user who cannot look into the broker's directories.
			_, err := os.Stat(path)
			if matches, _ := filepath.Glob(path); err == nil || os.IsPermission(err) || len(matches) > 0 {
				return true
			}
		}
	}
	return false
}

// notTaken returns the settings that the file or the environment gives, and the command does not take.
func (b *Binding) notTaken(file map[Key][]value) (keys []Key) {
	for _, key := range keysOf(declare(&Settings{})) {
		if !b.takes(key) && (slices.ContainsFunc(file[key], value.hasText) || os.Getenv(key.Variable()) != "") {
			keys = append(keys, key)
		}
	}
	return keys
}

// UnusedRuleKeys names what the topic rules set and serve does not use, as topics.KEY. Only a relay uses read.
func (s *Settings) UnusedRuleKeys() []Key {
	unused := map[Key]bool{}
	for _, r := range s.rules {
		for key := range r.values.origins {
			if key != keyMatch && (key != keyRead || len(s.Brokers) == 0) {
				unused[keyTopics+"."+key] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(unused))
}
