// Package clientconfig reads the TLS and SASL settings of a client.properties,
// the file that Kafka's own tools take, or of librdkafka's like it. The file
// holds secrets, so errors name its keys, and quote no value but a path or a known word.
package clientconfig

import (
	"crypto/tls"
	"fmt"
	"os"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

// The values of security.protocol.
const (
	plaintext     = "PLAINTEXT"
	ssl           = "SSL"
	saslPlaintext = "SASL_PLAINTEXT"
	saslSSL       = "SASL_SSL"
)

// Config is how to connect and sign in to brokers. The zero value is PLAINTEXT.
type Config struct {
	tls       *tls.Config
	mechanism sasl.Mechanism
}

// Parse reads a client.properties and the key stores that it names. It connects to nothing.
func Parse(text []byte) (c Config, _ error) {
	p, err := parseProperties(text)
	if err != nil {
		return c, err
	}
	protocol, err := p.protocol()
	if err == nil && (protocol == ssl || protocol == saslSSL) {
		c.tls, err = p.tlsConfig()
	}
	if err == nil && (protocol == saslPlaintext || protocol == saslSSL) {
		c.mechanism, err = p.mechanism()
	}
	if err != nil {
		return Config{}, err
	}
	return c, nil
}

// warnings go to standard error, since the file is read before any command has a log.
func warnings() zerolog.Logger { return zerolog.New(os.Stderr).With().Timestamp().Logger() }

// Protocol returns security.protocol, as Kafka spells it.
func (c Config) Protocol() string {
	switch {
	case c.tls != nil && c.mechanism != nil:
		return saslSSL
	case c.tls != nil:
		return ssl
	case c.mechanism != nil:
		return saslPlaintext
	}
	return plaintext
}

// Format prints the protocol alone, so that no verb can show a secret.
func (c Config) Format(state fmt.State, _ rune) { fmt.Fprint(state, c.Protocol()) }

// Options returns all that a client needs to connect and sign in.
func (c Config) Options() []kgo.Opt {
	if c.tls == nil {
		return c.SASL()
	}
	return append(c.SASL(), kgo.DialTLSConfig(c.TLS()))
}

// SASL returns Options less TLS, for a client whose dial function speaks TLS itself.
func (c Config) SASL() []kgo.Opt {
	if c.mechanism == nil {
		return nil
	}
	return []kgo.Opt{kgo.SASL(c.mechanism)}
}

// TLS returns a configuration with the client's certificate, or nil without TLS.
// It has no ServerName, which a [tls.Dialer] takes from the address.
func (c Config) TLS() *tls.Config { return c.tls.Clone() }

// AnonymousTLS is TLS without the client's certificate. It is for connections
// made on behalf of others, who must not be taken for this client.
func (c Config) AnonymousTLS() *tls.Config {
	config := c.TLS()
	if config != nil {
		config.GetClientCertificate = nil
	}
	return config
}
