package clientconfig

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/sediment-kafka/sediment/internal/clientconfig/kerberos"
)

const (
	kerberosModule = "com.sun.security.auth.module.Krb5LoginModule"
	keytabOptions  = `useKeyTab=true keyTab="/path/to/file.keytab" principal="name@REALM"`
)

// keytabScheme is how both Java and MIT Kerberos may begin a keytab's path.
var keytabScheme = regexp.MustCompile(`^(?i:(wr)?file:)`)

func (p properties) gssapi() (sasl.Mechanism, error) {
	key, read := keyJAAS, p.jaasKerberos
	if p[keyJAAS] == "" && cmp.Or(p[rdKeytab], p[rdPrincipal]) != "" {
		key, read = rdKeytab, p.librdkafkaKerberos
	}
	login, err := read()
	if err != nil {
		return nil, err
	}
	if strings.Contains(login.Keytab+login.Principal+login.Service, "=") { // errors quote them
		return nil, fmt.Errorf("%s: the keytab, the principal or the service name has an =; "+
			"has a backslash joined two lines?", key)
	}
	login.Keytab = keytabScheme.ReplaceAllString(login.Keytab, "")
	login.Config = kerberos.ConfigPath()
	mechanism, err := kerberos.New(login, warnings())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return mechanism, nil
}

func (p properties) jaasKerberos() (login kerberos.Login, _ error) {
	if p[keyJAAS] == "" {
		return login, fmt.Errorf("%s is not set, and a separate JAAS file is not supported; for Kerberos, write "+
			"%s=%s required %s;", keyJAAS, keyJAAS, kerberosModule, keytabOptions)
	}
	options, err := p.loginOptions(kerberosModule)
	if err != nil {
		return login, err
	}
	isTrue := func(option string) bool { return strings.EqualFold(options[option], "true") }
	login = kerberos.Login{
		Principal: options["principal"], Keytab: options["keyTab"], Service: cmp.Or(p[keyService], options["serviceName"]),
	}
	switch {
	case !isTrue("useKeyTab") && isTrue("useTicketCache"):
		return login, fmt.Errorf("%s takes its tickets from kinit's cache, and only a keytab is supported; write %s",
			keyJAAS, keytabOptions)
	case !isTrue("useKeyTab"), login.Keytab == "", login.Principal == "":
		return login, fmt.Errorf("%s needs %s for Kerberos", keyJAAS, keytabOptions)
	case login.Service == "":
		return login, fmt.Errorf("%s is not set; write the first part of the brokers' principals, usually kafka", keyService)
	case cmp.Or(options["serviceName"], login.Service) != login.Service:
		return login, fmt.Errorf("%s differs from serviceName in %s; remove one", keyService, keyJAAS)
	}
	return login, nil
}
