package main

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/config"
)

// The settings that serve takes in both of its roles, and in only one. It binds them
// from these lists, and so can tell which of them it ignores.
var (
	serveKeys = []config.Key{
		config.KeyListen, config.KeyAdvertise, config.KeyHTTP, config.KeyServeHTTP, config.KeyBrokers,
		config.KeyTLSCert, config.KeyTLSKey, config.KeyTLSClientCA, config.KeyInsecure,
		config.KeyOnGap, config.KeyReadRate, config.KeyReadCache, config.KeyMaxRecordBytes, config.KeyIdentityFile,
	}
	brokerlessKeys = []config.Key{config.KeyStateDir, config.KeySASLUsers}
	relayKeys      = []config.Key{
		config.KeyBrokerConfig, config.KeyClientConfig, config.KeyMode, config.KeyGapWait, config.KeyFirstNodeID,
		config.KeyImpersonationCACert, config.KeyImpersonationCAKey,
	}
)

// logRole says which server this is, why, and what it leaves unused of the settings that it was given.
func logRole(log zerolog.Logger, s *config.Settings, flagGiven func(string) bool) {
	switch {
	case s.IsSet(config.KeyBrokers) && len(s.Brokers) > 0:
		logRelay(log, s, config.KeyBrokers)
	case len(s.Brokers) > 0:
		logRelay(log, s, config.KeyBrokerConfig)
	default:
		log.Info().Str("role", "brokerless").Msg("starting as the brokerless server, because no brokers are set")
		if s.BrokerConfig != "" && !flagGiven(config.KeyBrokers.Flag()) {
			log.Warn().Str("origin", s.Origin(config.KeyBrokerConfig)).Msg("broker_config alone makes no relay; " +
				"for a relay, also set mode to kafka-preferred; to stay brokerless without this warning, pass --brokers=")
		}
	}
	if s.HTTPFrom == "" {
		log.Warn().Str("origin", s.Origin(config.KeyHTTP)).Msgf("http is left to the agent, because the file names "+
			"a broker on this machine; serve takes %s, or the address in serve_http", s.HTTP)
	}
	if s.HTTPMayBeAgents {
		log.Warn().Str("origin", s.Origin(config.KeyHTTP)).Msg("http is in a file that names a broker on this machine; " +
			"if an agent shares the file, set serve_http, or the agent cannot start while serve has that address")
	}
	if ignored := ignoredSettings(s, flagGiven); len(ignored) > 0 {
		log.Info().Strs("settings", ignored).Msg("ignoring these settings, which this server has no use for")
	}
}

// listenBesideAgent calls listen with serve's HTTP address, and then with the default if an agent seems to have that.
func listenBesideAgent(
	log zerolog.Logger, s *config.Settings, listen func(address string) (stop func(), _ error),
) (stop func(), _ error) {
	stop, err := listen(s.HTTP)
	if errors.Is(err, syscall.EADDRINUSE) && s.HTTPMayBeAgents {
		log.Warn().Msgf("%s is in use, so http is left to the agent; serve takes %s", s.HTTP, config.ServeHTTP)
		stop, err = listen(config.ServeHTTP)
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		err = fmt.Errorf("%w; if an agent has it from the same settings, give serve its own with serve_http", err)
	}
	return stop, err
}

func logRelay(log zerolog.Logger, s *config.Settings, brokersFrom config.Key) {
	log.Info().Str("role", "relay").Str("mode", string(s.Mode)).Str("origin", s.Origin(brokersFrom)).
		Msgf("starting as a relay in mode %s, because %s names the brokers", s.Mode, brokersFrom)
}

func ignoredSettings(s *config.Settings, flagGiven func(string) bool) (names []string) {
	unused := relayKeys
	if len(s.Brokers) > 0 {
		unused = brokerlessKeys
		if flagGiven("max-groups") {
			names = append(names, "--max-groups")
		}
	}
	unused = slices.Clone(unused)
	if s.IsSet(config.KeyBrokers) {
		unused = append(unused, config.KeyBrokerConfig)
	}
	for _, key := range []config.Key{config.KeyHTTP, config.KeyServeHTTP} {
		if key != s.HTTPFrom {
			unused = append(unused, key)
		}
	}
	unused = slices.DeleteFunc(unused, func(key config.Key) bool { return !s.IsSet(key) })
	for _, key := range slices.Concat(unused, s.NotTaken, s.UnusedRuleKeys()) {
		names = append(names, string(key))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
