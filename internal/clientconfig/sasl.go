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

	securityPackage = "org.apache.kafka.common.security."
)

func (p properties) mechanism() (sasl.Mechanism, error) {
	if p[keyMechanism] == "" {
		return nil, fmt.Errorf("%s is not set, and Kafka's default, GSSAPI (Kerberos), is not supported; "+
			"write one of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER", keyMechanism)
	}
	name, err := p.choice(keyMechanism, mechanismPlain, mechanismSCRAM256, mechanismSCRAM512, mechanismOAuth)
	if err != nil {
		return nil, err
	}
	if name == mechanismOAuth {
		return p.oauth()
	}
	if p[keyLoginHandler] != "" {
		return nil, fmt.Errorf("%s is not supported with %s; remove it", keyLoginHandler, name)
	}
	// Java takes a name and a password from either module, for either mechanism.
	options, err := p.loginOptions("plain.PlainLoginModule", "scram.ScramLoginModule")
	if err != nil {
		return nil, err
	}
	return passwordMechanism(name, options)
}

func passwordMechanism(name string, options map[string]string) (sasl.Mechanism, error) {
	user, password := options["username"], options["password"]
	if user == "" || password == "" {
		return nil, fmt.Errorf(`%s needs username="..." and password="..." for %s`, keyJAAS, name)
	}
	auth := scram.Auth{User: user, Pass: password, IsToken: strings.EqualFold(options["tokenauth"], "true")}
	switch name {
	case mechanismSCRAM256:
		return auth.AsSha256Mechanism(), nil
	case mechanismSCRAM512:
		return auth.AsSha512Mechanism(), nil
	}
	return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
}

// loginOptions returns the options of sasl.jaas.config, whose module must be one of these of Kafka's.
func (p properties) loginOptions(modules ...string) (map[string]string, error) {
	if p[keyJAAS] == "" {
		return nil, fmt.Errorf("%s is not set, and a separate JAAS file is not supported", keyJAAS)
	}
	l, err := parseJAAS(p[keyJAAS])
	if err != nil {
		return nil, fmt.Errorf("%s %w", keyJAAS, err)
	}
	if module, ours := strings.CutPrefix(l.module, securityPackage); !ours || !slices.Contains(modules, module) {
		return nil, fmt.Errorf("%s: module%s is not supported with this mechanism; use %s%s",
			keyJAAS, safeToQuote(l.module), securityPackage, strings.Join(modules, " or "))
	}
	return l.options, nil
}
