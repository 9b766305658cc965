package serve

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/archivebroker/sasl"
	"github.com/sediment-kafka/sediment/internal/config"
)

// endpoint is where clients connect, and how they prove who they are.
type endpoint struct {
	// address is resolved once, so that what was checked is what is bound.
	address *net.TCPAddr
	// host and port are advertised. Each is zero for "as the client reached it".
	host  string
	port  int32
	tls   *tls.Config
	users *sasl.Users
}

// newEndpoint checks the settings, and binds nothing.
func newEndpoint(s *config.Settings, log zerolog.Logger) (*endpoint, error) {
	address, err := net.ResolveTCPAddr("tcp", s.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if exposed(address.IP, s) {
		if !s.Insecure {
			return nil, exposedError(s)
		}
		log.Warn().Msg("listening beyond loopback without authentication over TLS")
	}
	e := &endpoint{address: address}
	e.host, e.port = advertised(s.Listen, s.Advertise)
	e.tls, err = serverTLS(s, log)
	if err != nil || s.SASLUsers == "" {
		return e, err
	}
	e.users, err = sasl.Load(s.SASLUsers)
	if err != nil {
		return nil, fmt.Errorf("--sasl-users: %w", err)
	}
	return e, nil
}

// exposed counts SASL only over TLS: without it, passwords and records travel in the clear.
// Brokers count only if they ask for SASL, since others may trust whoever can reach them.
func exposed(ip net.IP, s *config.Settings) bool {
	signsIn := s.SASLUsers != "" || len(s.Brokers) > 0 && len(s.Client.SASL()) > 0
	authenticated := s.TLSCert != "" && (s.TLSClientCA != "" || signsIn)
	return !ip.IsLoopback() && !authenticated
}

func exposedError(s *config.Settings) error {
	risk, users := "let anyone who can reach it read the whole archive", "--sasl-users"
	if len(s.Brokers) > 0 {
		risk = "open the brokers to anyone who can reach it, or carry passwords in the clear"
		users = "brokers that ask for SASL"
	}
	return fmt.Errorf("--listen %s would %s; add --tls-cert and --tls-key with --tls-client-ca or %s, "+
		"or accept that with --insecure", s.Listen, risk, users)
}

// advertised prefers a name in --listen to its address, since certificates have names.
func advertised(listen, advertise string) (host string, port int32) {
	if host, digits, err := net.SplitHostPort(advertise); err == nil {
		port, _ := strconv.ParseUint(digits, 10, 16) // Load has checked it
		return host, int32(port)
	}
	host, _, _ = net.SplitHostPort(listen) // likewise
	if _, err := netip.ParseAddr(host); err == nil || advertise != "" {
		return advertise, 0
	}
	return host, 0
}

// serverTLS returns nil if the settings ask for none.
func serverTLS(s *config.Settings, log zerolog.Logger) (*tls.Config, error) {
	if s.TLSCert == "" && s.TLSKey == "" && s.TLSClientCA == "" {
		return nil, nil
	}
	if s.TLSCert == "" || s.TLSKey == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	pair := &keyPair{cert: s.TLSCert, key: s.TLSKey, log: sampled(log)}
	if err := pair.load(); err != nil {
		return nil, err
	}
	server := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: pair.current}
	if s.TLSClientCA == "" {
		return server, nil
	}
	authorities, err := os.ReadFile(s.TLSClientCA)
	if err != nil {
		return nil, fmt.Errorf("--tls-client-ca: %w", err)
	}
	server.ClientAuth, server.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !server.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("--tls-client-ca: %s has no PEM certificate", s.TLSClientCA)
	}
	return server, nil
}

// keyPair is read again for each handshake, so a renewed certificate needs no restart.
type keyPair struct {
	cert, key string
	log       zerolog.Logger
	loaded    atomic.Pointer[tls.Certificate]
}

func (p *keyPair) load() error {
	pair, err := tls.LoadX509KeyPair(p.cert, p.key)
	if err != nil {
		return fmt.Errorf("--tls-cert %s with --tls-key %s: %w", p.cert, p.key, err)
	}
	p.loaded.Store(&pair)
	return nil
}

func (p *keyPair) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if err := p.load(); err != nil { // the two files are not replaced at the same instant
		p.log.Warn().Err(err).Msg("keeping the certificate that was read before")
	}
	return p.loaded.Load(), nil
}
