package serve

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/relay/gateway"
)

// serverTLS returns nil if the settings ask for none.
func serverTLS(s *config.Settings, log zerolog.Logger) (*tls.Config, error) {
	if s.TLSCert == "" && s.TLSKey == "" && s.TLSClientCA == "" {
		return nil, nil
	}
	if s.TLSCert == "" || s.TLSKey == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	pair, err := reloading(log, func() (*tls.Certificate, error) { return readKeyPair("--tls", s.TLSCert, s.TLSKey) })
	if err != nil {
		return nil, err
	}
	server := &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair(), nil },
	}
	if s.TLSClientCA == "" {
		return server, nil
	}
	authorities, err := reloading(log, func() (*x509.CertPool, error) { return readClientCA(s.TLSClientCA) })
	if err != nil {
		return nil, err
	}
	server.ClientAuth = tls.RequireAndVerifyClientCert
	server.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		current := server.Clone()
		current.ClientCAs = authorities()
		return current, nil
	}
	return server, nil
}

// newIssuer returns nil if the settings ask for none, or if there are no brokers to use it on.
func newIssuer(s *config.Settings, log zerolog.Logger) (*gateway.Issuer, error) {
	switch {
	case len(s.Brokers) == 0, s.ImpersonationCACert == "" && s.ImpersonationCAKey == "":
		return nil, nil
	case s.ImpersonationCACert == "" || s.ImpersonationCAKey == "":
		return nil, errors.New("impersonation needs both --impersonation-ca-cert and --impersonation-ca-key")
	case s.TLSClientCA == "":
		return nil, errors.New("--impersonation-ca-cert needs --tls-client-ca, with --tls-cert and --tls-key: " +
			"the relay passes on only a subject that it has verified")
	case s.Client.TLS() == nil:
		return nil, fmt.Errorf("--impersonation-ca-cert needs TLS to the brokers, and security.protocol is %s; "+
			"give a --client-config with SSL or SASL_SSL", s.Client.Protocol())
	}
	authority, err := reloading(log, func() (*tls.Certificate, error) {
		return readAuthority(s.ImpersonationCACert, s.ImpersonationCAKey)
	})
	if err != nil {
		return nil, err
	}
	return &gateway.Issuer{Authority: authority}, nil
}

// reloading returns a function that reads files again for each handshake, so that a renewal needs no restart.
// While they do not parse, as when a certificate has been replaced and its key has not, the last good value serves.
func reloading[T any](log zerolog.Logger, read func() (*T, error)) (current func() *T, _ error) {
	first, err := read()
	if err != nil {
		return nil, err
	}
	var last atomic.Pointer[T]
	last.Store(first)
	log = sampled(log)
	return func() *T {
		fresh, err := read()
		if err != nil {
			log.Warn().Err(err).Msg("keeping the certificate that was read before")
			return last.Load()
		}
		last.Store(fresh)
		return fresh
	}, nil
}

// readKeyPair names the files by their flags, which differ only after flagPrefix.
func readKeyPair(flagPrefix, cert, key string) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s-cert %s with %s-key %s: %w", flagPrefix, cert, flagPrefix, key, err)
	}
	return &pair, nil
}

func readAuthority(cert, key string) (*tls.Certificate, error) {
	pair, err := readKeyPair("--impersonation-ca", cert, key)
	if err != nil {
		return nil, err
	}
	if err := gateway.CheckAuthority(pair.Leaf); err != nil {
		return nil, fmt.Errorf("--impersonation-ca-cert %s: %w", cert, err)
	}
	return pair, nil
}

func readClientCA(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--tls-client-ca: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("--tls-client-ca: %s has no PEM certificate", path)
	}
	return pool, nil
}
