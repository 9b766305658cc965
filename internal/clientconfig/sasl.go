package clientconfig

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const (
	mechanismPlain    = "PLAIN"
	mechanismSCRAM256 = "SCRAM-SHA-256"
	mechanismSCRAM512 = "SCRAM-SHA-512"
	mechanismOAuth    = "OAUTHBEARER"
	mechanismGSSAPI   = "GSSAPI"

	securityPackage = "org.apache.kafka.common.security."
	plainModule     = securityPackage + "plain.PlainLoginModule"
	scramModule     = securityPackage + "scram.ScramLoginModule"
)

func (p properties) mechanism() (sasl.Mechanism, error) {
	key := p.firstSet(keyMechanism, rdMechanisms)
	if key == "" && !p.mentionsKerberos() {
		return nil, fmt.Errorf("%s is not set, and the file has no login for Kafka's default, GSSAPI (Kerberos); "+
			"write one of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, GSSAPI", keyMechanism)
	}
	name, err := p.choice(key, mechanismGSSAPI, mechanismPlain, mechanismSCRAM256, mechanismSCRAM512, mechanismOAuth)
	switch {
	case err != nil:
		return nil, err
	case name == mechanismOAuth:
		return p.oauth()
	case p[keyLoginHandler] != "":
		return nil, fmt.Errorf("%s is not supported with %s; remove it", keyLoginHandler, name)
	case name == mechanismGSSAPI:
		return p.gssapi()
	}
	options, err := p.passwordOptions(name)
	if err != nil {
		return nil, err
	}
	return passwordMechanism(name, options), nil
}

func (p properties) mentionsKerberos() bool {
	return p.firstSet(keyService, rdKeytab, rdPrincipal) != "" && p[keyJAAS]+p[rdUsername] == "" ||
		strings.Contains(p[keyJAAS], "Krb5LoginModule")
}

// passwordOptions returns the options of a login that has both a name and a password.
func (p properties) passwordOptions(mechanism string) (map[string]string, error) {
	if p.firstSet(rdUsername, rdPassword, rdMechanisms) != "" && p[keyJAAS] == "" {
		if p[rdUsername] == "" || p[rdPassword] == "" {
			return nil, fmt.Errorf("%s and %s are both needed for %s", rdUsername, rdPassword, mechanism)
		}
		return map[string]string{"username": p[rdUsername], "password": p[rdPassword]}, nil
	}
	// Java takes a name and a password from either module, for either mechanism.
	options, err := p.loginOptions(plainModule, scramModule)
	if err == nil && (options["username"] == "" || options["password"] == "") {
		return nil, fmt.Errorf(`%s needs username="..." and password="..." for %s`, keyJAAS, mechanism)
	}
	return options, err
}

func passwordMechanism(name string, options map[string]string) sasl.Mechanism {
	user, password := options["username"], options["password"]
	auth := scram.Auth{User: user, Pass: password, IsToken: strings.EqualFold(options["tokenauth"], "true")}
	switch name {
	case mechanismSCRAM256:
		return auth.AsSha256Mechanism()
	case mechanismSCRAM512:
		return auth.AsSha512Mechanism()
	}
	return plain.Auth{User: user, Pass: password}.AsMechanism()
}

// loginOptions returns the options of sasl.jaas.config, whose module must be one of these.
func (p properties) loginOptions(modules ...string) (map[string]string, error) {
	if p[keyJAAS] == "" {
		return nil, fmt.Errorf("%s is not set, and a separate JAAS file is not supported", keyJAAS)
	}
	l, err := parseJAAS(p[keyJAAS])
	if err != nil {
		return nil, fmt.Errorf("%s %w", keyJAAS, err)
	}
	if !slices.Contains(modules, l.module) {
		return nil, fmt.Errorf("%s: module%s is not supported with this mechanism; use %s",
			keyJAAS, safeToQuote(l.module), strings.Join(modules, " or "))
	}
	return l.options, nil
}
