package clientconfig

import (
	"fmt"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/stretchr/testify/require"
)

const (
	kerberosLogin = keyJAAS + "=" + kerberosModule + " required "
	kafkaService  = keyService + "=kafka"
)

// annsKeytab returns a keytab's path, and sets up a krb5.conf for it.
func annsKeytab(t *testing.T) string {
	t.Setenv("KRB5_CONFIG", save(t,
		[]byte("[libdefaults]\ndefault_realm = A.TEST\ndns_lookup_kdc = false\n[realms]\nA.TEST = {\nkdc = 127.0.0.1:1\n}")))
	keys := keytab.New()
	require.NoError(t, keys.AddEntry("ann", "A.TEST", secret, time.Now(), 1, etypeID.AES256_CTS_HMAC_SHA1_96))
	data, err := keys.Marshal()
	require.NoError(t, err)
	return save(t, data)
}

func TestKerberosFiles(t *testing.T) {
	path := annsKeytab(t)
	login := kerberosLogin + fmt.Sprintf(`useKeyTab=true storeKey=true keyTab=%q principal="ann@A.TEST"`, path)
	for _, lines := range [][]string{
		{kafkaService, login + ";"},
		{"sasl.mechanism=GSSAPI", login + ` serviceName="kafka" useTicketCache=true;`},
		{kafkaService, login + ` keyTab="FILE:` + path + `" principal=ann serviceName=kafka;`, "sasl.kerberos.kinit.cmd=kinit"},
		{rdKeytab + "=" + path, rdPrincipal + "=ann", "sasl.kerberos.min.time.before.relogin=0"},
	} {
		require.Equal(t, mechanismGSSAPI, parse(t, append(lines, useSASL)...).mechanism.Name())
	}
	require.Equal(t, mechanismPlain, parse(t, usePlain, kafkaService).mechanism.Name(), "a key that is left over")

	for want, lines := range map[string][]string{
		"only a keytab is supported; write useKeyTab=true": {kafkaService, kerberosLogin + "useTicketCache=true;"},
		"for Kerberos, write sasl.jaas.config=com.sun":     {kafkaService},
		"needs useKeyTab=true":                             {kafkaService, login + " useKeyTab=false;"},
		"sasl.kerberos.service.name is not set":            {login + ";"},
		"differs from serviceName":                         {kafkaService, login + " serviceName=other;"},
		"lost: no such file":                               {kafkaService, login + ` keyTab="` + path + `.lost";`},
		"use " + kerberosModule:                            {"sasl.mechanism=GSSAPI", plainLogin},
		"sasl.mechanism is not set":                        {kafkaService, plainLogin},
		"has a backslash joined two lines":                 {login + ";", kafkaService + "\\\nssl.key.password=" + secret},
		"not kinit's cache":                                {rdPrincipal + "=ann"},
		"needs sasl.kerberos.principal":                    {rdKeytab + "=" + path},
	} {
		requireRefused(t, want, append([]string{useSASL}, lines...)...)
	}
}
