package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/magiconair/properties"
)

// brokerConfig is a broker's server.properties. It holds passwords, so errors
// quote only the values that they are about.
type brokerConfig map[string]string

func (b *Binding) fillFromBrokerConfig(s *Settings) error {
	wantDirs := b.takes(KeyLogDir) && len(s.LogDirs) == 0
	wantAddress := b.takes(KeyBrokers) && len(s.Brokers) == 0
	if s.BrokerConfig == "" || !wantDirs && !wantAddress {
		return nil
	}
	text, err := readText(s.BrokerConfig)
	if err != nil {
		return fmt.Errorf("%s: %w", s.origins[KeyBrokerConfig], err)
	}
	broker, err := parseBrokerConfig(text)
	if err != nil {
		return withPosition(s.BrokerConfig, text, err)
	}
	if wantDirs {
		if s.LogDirs, err = broker.logDirs(); err != nil {
			return fmt.Errorf("%w; set --log-dir", withPosition(s.BrokerConfig, text, err))
		}
	}
	if wantAddress {
		// A command that can do without brokers is not stopped for want of one.
		if address, err := broker.address(s.Client.Protocol()); err == nil {
			s.Brokers = []string{address}
		} else if slices.Contains(b.required, KeyBrokers) {
			return fmt.Errorf("%w; set --brokers, or a --client-config whose security.protocol a listener has",
				withPosition(s.BrokerConfig, text, err))
		}
	}
	return nil
}

func parseBrokerConfig(text []byte) (brokerConfig, error) {
	// Kafka reads the file as Latin-1, and only the same reading finds its directories.
	loader := properties.Loader{Encoding: properties.ISO_8859_1, DisableExpansion: true}
	parsed, err := loader.LoadBytes(text)
	if err != nil {
		return nil, err
	}
	c := brokerConfig{}
	for key, text := range parsed.Map() {
		c[key] = strings.TrimSpace(text)
	}
	for _, key := range []string{"log.dirs", "log.dir", "listeners", "advertised.listeners"} {
		if strings.HasPrefix(c[key], `"`) || strings.HasPrefix(c[key], "'") {
			return nil, fmt.Errorf("%s is in quotes, which Kafka takes as part of the value; remove them", key)
		}
	}
	// Without this check any text at all would yield Kafka's defaults.
	if cmp.Or(c["node.id"], c["broker.id"], c["zookeeper.connect"], c["listeners"], c["log.dirs"], c["log.dir"]) == "" {
		return nil, errors.New("has no node.id, broker.id, listeners or log.dirs, " +
			"so it is not a broker's server.properties; check the path")
	}
	if strings.EqualFold(c["process.roles"], "controller") {
		return nil, errors.New("process.roles is controller, and a controller holds no topics; " +
			"give a broker's server.properties")
	}
	return c, nil
}

func (c brokerConfig) logDirs() ([]string, error) {
	key := "log.dirs"
	if c[key] == "" {
		key = "log.dir"
	}
	dirs := splitList(cmp.Or(c[key], "/tmp/kafka-logs"))
	if len(dirs) == 0 {
		return nil, fmt.Errorf("%s names no directory", key)
	}
	for _, dir := range dirs {
		if strings.Contains(dir, "${") {
			return nil, fmt.Errorf("%s: %q has a placeholder that only the broker can fill", key, dir)
		}
	}
	return dirs, nil
}
