package clientconfig

import (
	"fmt"
	"strings"
)

// unsupported returns the error for a key that cannot be obeyed. Only one that no client has is called misspelt.
func unsupported(key string) error {
	has := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
	advice := "check its spelling, or remove it"
	switch {
	case key != strings.ToLower(key):
		advice = "write keys in lower case"
	case strings.HasSuffix(key, ".class"), key == "ssl.provider", key == "security.providers":
		advice = "Sediment cannot load Java classes, so remove it"
	case key == "ssl.providers", has("ssl.engine."):
		advice = "Sediment does not use OpenSSL, so remove it, and give any private key as a PEM file"
	case key == "ssl.cipher.suites", key == "ssl.curves.list", key == "ssl.sigalgs.list":
		advice = "Sediment offers Go's secure defaults, so remove it"
	case key == "ssl.crl.location":
		advice = "Sediment checks no revocation list, so remove it if you can do without"
	case key == "ssl.ca.certificate.stores":
		advice = "name a PEM file in " + rdCALocation + " instead"
	case key == "ssl.client.auth", key == "ssl.principal.mapping.rules", key == "sasl.enabled.mechanisms",
		key == "sasl.kerberos.principal.to.local.rules", strings.Contains(key, ".inter.broker."):
		advice = "it is a broker's key, so remove it, or give a client's file"
	case has("sasl.oauthbearer."):
		advice = "tokens come only from " + keyTokenURL + ", with a client id and secret, so remove it"
	}
	return fmt.Errorf("%s is not supported; %s", key, advice)
}

// checkNotMSKIAM gives one error for the several keys that Amazon's files have.
func (p properties) checkNotMSKIAM() error {
	for _, key := range []string{keyMechanism, rdMechanisms, keyJAAS, keyLoginHandler, "sasl.client.callback.handler.class"} {
		if strings.EqualFold(p[key], "AWS_MSK_IAM") || strings.HasPrefix(p[key], "software.amazon.msk.") {
			return fmt.Errorf("%s asks for Amazon MSK's IAM access control, which is not supported; turn on SASL/SCRAM "+
				"in the cluster, use its brokers for that, and replace the sasl keys with sasl.mechanism=%s and "+
				`%s=%s required username="..." password="...";`, key, mechanismSCRAM512, keyJAAS, scramModule)
		}
	}
	return nil
}
