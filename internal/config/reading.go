package config

import (
	"fmt"
	"net/netip"

	"github.com/sediment-kafka/sediment/internal/archive"
)

// OnGap is what a reader does at offsets that were lost before they were archived.
type OnGap string

// The choices at a gap.
const (
	GapFail OnGap = "fail"
	GapSkip OnGap = "skip"
)

func declareReading(s *Settings) []setting {
	return []setting{
		{
			key: KeyOnGap, arg: "fail|skip", defaultText: "fail", set: setter(&s.OnGap, oneOf(GapFail, GapSkip)),
			usage: "what to do at offsets that were lost before they were archived",
		},
		{
			key: KeyReadRate, arg: "RATE", defaultText: unlimited, set: setter(&s.ReadRate, ParseRate),
			usage: "the most to download in a second, such as 50MiB/s, or unlimited",
		},
		{
			key: KeyReadCache, arg: "SIZE", defaultText: "256MiB", set: setter(&s.ReadCache, parseMemory),
			usage: "memory for what was downloaded",
		},
		{
			key: KeyMaxRecordBytes, arg: "SIZE", defaultText: "64MiB", set: setter(&s.MaxRecordBytes, parseRecordLimit),
			usage: "the largest record, or compression window, to decompress",
		},
		{
			key: KeyListen, arg: "HOST:PORT", defaultText: "127.0.0.1:9092", set: setter(&s.Listen, parseServeAddress),
			usage: "where to take Kafka clients",
		},
		{
			key: KeyAdvertise, arg: "HOST", set: setter(&s.Advertise, parseAdvertise),
			usage: "the HOST or HOST:PORT that clients are told to connect to (default the address that they reached)",
		},
		{
			key: KeyTLSCert, arg: "FILE", set: setter(&s.TLSCert, parsePath),
			usage: "a PEM certificate chain, with which to speak TLS",
		},
		{
			key: KeyTLSKey, arg: "FILE", set: setter(&s.TLSKey, parsePath),
			usage: "the PEM private key of --tls-cert",
		},
		{
			key: KeyTLSClientCA, arg: "FILE", set: setter(&s.TLSClientCA, parsePath),
			usage: "admit only clients with a certificate from one of these PEM authorities",
		},
		{
			key: KeySASLUsers, arg: "FILE", set: setter(&s.SASLUsers, parsePath),
			usage: "admit only the SASL users in this file",
		},
		{
			key: KeyInsecure, defaultText: "false", set: setter(&s.Insecure, parseBool),
			usage: "listen beyond loopback without authenticating clients",
		},
	}
}

// ReaderOptions returns what the settings say about reading the archive.
func (s *Settings) ReaderOptions() archive.ReaderOptions {
	return archive.ReaderOptions{
		CacheBytes: s.ReadCache, ReadRate: s.ReadRate, SkipGaps: s.OnGap == GapSkip,
		MaxRecordBytes: s.MaxRecordBytes, Keyring: s.Keyring,
	}
}

func parseServeAddress(text string) (string, error) {
	if _, _, ok := splitAddress(text); !ok {
		return "", fmt.Errorf("%q is not HOST:PORT; write an address like 127.0.0.1:9092", text)
	}
	return text, nil
}

func parseAdvertise(text string) (string, error) {
	if _, err := netip.ParseAddr(text); err == nil || hostName.MatchString(text) {
		return text, nil
	}
	if host, port, ok := splitAddress(text); !ok || host == "" || port == 0 {
		return "", fmt.Errorf("%q is not HOST or HOST:PORT; write a name like archive.example.com", text)
	}
	return text, nil
}
