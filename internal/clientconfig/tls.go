package clientconfig

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/rs/zerolog"
)

func (p properties) tlsConfig() (config *tls.Config, err error) {
	config = &tls.Config{}
	config.MinVersion, config.MaxVersion, err = p.versions()
	if err != nil {
		return nil, err
	}
	config.RootCAs, err = p.authorities()
	if err != nil {
		return nil, err
	}
	identity, err := p.identity()
	if err != nil {
		return nil, err
	}
	if identity != nil {
		config.GetClientCertificate = p.reloadingCertificate(identity, warnings())
	}
	if value, given := p[keyIdentification]; given && (value == "" || strings.EqualFold(value, "none")) {
		// The second is librdkafka's word. Go can only turn off both checks, so the chain's is put back.
		config.InsecureSkipVerify, config.VerifyConnection = true, verifyChain(config.RootCAs)
	} else if !strings.EqualFold(value, "https") && given {
		return nil, fmt.Errorf("%s%s is not supported; write https, or nothing after the = to accept any host name",
			keyIdentification, safeToQuote(value))
	}
	return config, nil
}

// versions passes over those before TLS 1.2, as Java does.
func (p properties) versions() (lowest, highest uint16, _ error) {
	lowest, highest = tls.VersionTLS12, tls.VersionTLS13
	if p[keyVersions] == "" {
		return lowest, highest, nil
	}
	if !strings.Contains(p[keyVersions], "TLSv1.2") {
		lowest = tls.VersionTLS13
	}
	if !strings.Contains(p[keyVersions], "TLSv1.3") {
		highest = tls.VersionTLS12
	}
	if lowest > highest {
		return 0, 0, fmt.Errorf("%s has neither TLSv1.2 nor TLSv1.3, and no other is supported", keyVersions)
	}
	return lowest, highest, nil
}

// reloadingCertificate reads the key store again for each handshake, since an agent outlives
// its certificates. While the file does not parse, the last good one serves, and log is told once.
func (p properties) reloadingCertificate(
	first *tls.Certificate, log zerolog.Logger,
) func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	var last atomic.Pointer[tls.Certificate]
	var broken atomic.Bool
	last.Store(first)
	return func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		fresh, err := p.identity()
		if wasBroken := broken.Swap(err != nil); err == nil {
			last.Store(fresh)
		} else if !wasBroken {
			log.Warn().Err(err).Msg("cannot load Kafka's key store; going on with the last good certificate")
		}
		return last.Load(), nil
	}
}

func verifyChain(roots *x509.CertPool) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return errors.New("the broker sent no certificate")
		}
		_, err := state.PeerCertificates[0].Verify(x509.VerifyOptions{
			Roots:         roots,
			Intermediates: poolOf(state.PeerCertificates[1:]),
		})
		return err
	}
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
