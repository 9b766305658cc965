package serve

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/rs/zerolog"

	"github.com/sediment-kafka/sediment/internal/archivebroker/sasl"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/relay/gateway"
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
	// issuer is nil unless a relay shows its clients' subjects to the brokers.
	issuer *gateway.Issuer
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
	if err != nil {
		return nil, err
	}
	e.issuer, err = newIssuer(s, log)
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
