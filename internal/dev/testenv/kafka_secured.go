package testenv

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// SecuredCluster is one broker that enforces ACLs. Its Client, Admin and
// Bootstrap use a PLAINTEXT listener, whose users may do anything.
type SecuredCluster struct {
	*Cluster
	// Authority has signed the broker's certificate, and is trusted to sign clients'.
	Authority Identity
	// RelayAuthority is a second one that is trusted to sign clients' certificates.
	RelayAuthority Identity
	// SSL is the address of a listener that requires a client certificate. Requested only asks for one.
	SSL, Requested string
	// SASLSSL is that of one with PLAIN, both SCRAMs, and OAUTHBEARER with unsigned tokens.
	SASLSSL string
	// Kerberos is that of a SASL_PLAINTEXT one with GSSAPI, if the cluster has a KDC.
	Kerberos string
}

// Password returns the password of a user of a [SecuredCluster].
func Password(user string) string { return "password of " + user }

// NewSecuredKafka starts a cluster that ends with the test. Its users have no
// ACLs yet. SCRAM learns of them a moment after it returns.
func NewSecuredKafka(tb testing.TB, users ...string) *SecuredCluster {
	tb.Helper()
	return NewKerberizedKafka(tb, nil, users...)
}

// NewKerberizedKafka is [NewSecuredKafka] with a listener for the users of a KDC, unless that is nil.
func NewKerberizedKafka(tb testing.TB, kdc *KDC, users ...string) *SecuredCluster {
	tb.Helper()
	NeedKafka(tb)
	ports, err := freePorts(4)
	require.NoError(tb, err)
	c := &SecuredCluster{
		Authority: NewAuthority(tb), RelayAuthority: NewAuthority(tb),
		SSL: loopback(ports[0]), SASLSSL: loopback(ports[1]), Requested: loopback(ports[2]),
	}
	options := KafkaOptions{
		Properties: c.properties(c.Authority.Issue(tb, "broker"), TrustStore(tb, c.Authority, c.RelayAuthority), users),
		listeners:  ",SSL://" + c.SSL + ",SASL_SSL://" + c.SASLSSL + ",SSL_REQUESTED://" + c.Requested,
	}
	if kdc != nil {
		c.Kerberos = loopback(ports[3])
		addKerberos(tb, &options, kdc, c.Kerberos)
	}
	c.Cluster = NewKafka(tb, options)
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		for _, user := range users {
			altered, err := c.Admin.AlterUserSCRAMs(tb.Context(), nil,
				[]kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: Password(user)}})
			require.NoError(tb, err)
			require.NoError(tb, altered.Error())
		}
	}
	return c
}

func addKerberos(tb testing.TB, options *KafkaOptions, kdc *KDC, address string) {
	const listener, principal = "listener.name.kerberos.", "kafka/127.0.0.1@" + Realm
	options.listeners += ",KERBEROS://" + address
	options.javaOptions = []string{"-Djava.security.krb5.conf=" + kdc.ConfigPath}
	options.Properties["sasl.kerberos.service.name"] = "kafka"
	options.Properties[listener+"sasl.enabled.mechanisms"] = "GSSAPI"
	options.Properties[listener+"gssapi.sasl.jaas.config"] = fmt.Sprintf("com.sun.security.auth.module.Krb5LoginModule "+
		"required isInitiator=false useKeyTab=true storeKey=true keyTab=%q principal=%q;", kdc.Keytab(tb, principal), principal)
}

func (c *SecuredCluster) properties(broker Identity, trustStore string, users []string) map[string]string {
	const listener, module = "listener.name.sasl_ssl.", "org.apache.kafka.common.security."
	var passwords string
	for _, user := range users {
		passwords += fmt.Sprintf(" user_%s=%q", user, Password(user))
	}
	return map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL," +
			"SSL_REQUESTED:SSL,KERBEROS:SASL_PLAINTEXT",
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":           "User:ANONYMOUS",

		"ssl.keystore.type":       "PEM",
		"ssl.keystore.location":   broker.Path,
		"ssl.truststore.type":     "PEM",
		"ssl.truststore.location": trustStore,
		"ssl.client.auth":         "required", // without a listener's prefix, it leaves SASL_SSL out

		"listener.name.ssl_requested.ssl.client.auth": "requested",

		"sasl.enabled.mechanisms":                   "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		listener + "plain.sasl.jaas.config":         module + "plain.PlainLoginModule required" + passwords + ";",
		listener + "scram-sha-256.sasl.jaas.config": module + "scram.ScramLoginModule required;",
		listener + "scram-sha-512.sasl.jaas.config": module + "scram.ScramLoginModule required;",
		listener + "oauthbearer.sasl.jaas.config":   module + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
	}
}

// Allow creates ACLs, and waits until the broker enforces them.
func (c *SecuredCluster) Allow(tb testing.TB, acls *kadm.ACLBuilder) {
	tb.Helper()
	created, err := c.Admin.CreateACLs(tb.Context(), acls.AllowHosts("*"))
	require.NoError(tb, err)
	for _, acl := range created {
		require.NoError(tb, acl.Err)
	}
	require.Eventually(tb, func() bool {
		described, err := c.Admin.DescribeACLs(tb.Context(), acls)
		known := 0
		for _, result := range described {
			known += len(result.Described)
		}
		return err == nil && known >= len(created)
	}, kafkaTimeout, pollInterval)
}
