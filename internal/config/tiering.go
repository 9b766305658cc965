package config

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sediment-kafka/sediment/internal/clientconfig"
)

// Mode says which tier a reader with brokers takes records from.
type Mode string

// The modes.
const (
	KafkaPreferred   Mode = "kafka-preferred"
	ArchivePreferred Mode = "archive-preferred"
	ArchiveOnly      Mode = "archive-only"
	KafkaOnly        Mode = "kafka-only"
)

func declareTiering(s *Settings) []setting {
	return []setting{
		{
			key: KeyClientConfig, arg: "FILE", set: setter(&s.ClientConfig, parsePath),
			usage: "a Kafka client.properties, with the TLS and SASL settings for the brokers",
		},
		{
			key: KeyMode, arg: "MODE", defaultText: string(KafkaPreferred), set: setter(&s.Mode, parseMode),
			usage: "with brokers, where records come from: kafka-preferred, archive-preferred, archive-only or kafka-only",
		},
		{
			key: KeyGapWait, arg: "DURATION", defaultText: "5m", set: setter(&s.GapWait, ParseDuration),
			usage: "how long to wait for offsets that the brokers have dropped and the archive still lacks",
		},
		{
			key: KeyFirstNodeID, arg: "N", defaultText: "0", set: setter(&s.FirstNodeID, parseNodeID),
			usage: "the node id of the broker that gets the port after --listen's",
		},
		{
			key: KeyImpersonationCACert, arg: "FILE", set: setter(&s.ImpersonationCACert, parsePath),
			usage: "a PEM authority that the brokers trust, with which the relay shows them each client's subject",
		},
		{
			key: KeyImpersonationCAKey, arg: "FILE", set: setter(&s.ImpersonationCAKey, parsePath),
			usage: "the PEM private key of --impersonation-ca-cert, which can impersonate any user of the brokers",
		},
	}
}

// parseMode also takes the names of Pinterest's tiered storage consumer.
func parseMode(text string) (Mode, error) {
	name := strings.Replace(strings.ReplaceAll(strings.ToLower(text), "_", "-"), "tiered-storage-", "archive-", 1)
	parse := oneOf(KafkaPreferred, ArchivePreferred, ArchiveOnly, KafkaOnly)
	if mode, err := parse(name); err == nil {
		return mode, nil
	}
	return parse(text) // for an error in the user's spelling
}

func parseNodeID(text string) (int32, error) {
	id, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not a node id; write a whole number from 0", text)
	}
	return int32(id), nil
}

// readClientConfig leaves the file alone where there is no broker to use it on,
// since a user who only reads the archive may have no right to its secrets.
func (s *Settings) readClientConfig() error {
	if s.ClientConfig == "" || len(s.Brokers) == 0 && s.BrokerConfig == "" {
		return nil
	}
	text, err := readText(s.ClientConfig)
	if err != nil {
		return fmt.Errorf("%s: %w", s.origins[KeyClientConfig], err)
	}
	if s.Client, err = clientconfig.Parse(text); err != nil {
		return withPosition(s.ClientConfig, text, err)
	}
	return nil
}

// UseBrokers takes the brokers from a flag that is no setting, and reads the client's file for them.
func (s *Settings) UseBrokers(text string) (err error) {
	if s.Brokers, err = parseBrokers(text); err != nil {
		return err
	}
	return s.readClientConfig()
}
