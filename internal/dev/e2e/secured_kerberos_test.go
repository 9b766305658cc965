package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/inspect/doctor"
)

// byKeytab leaves out sasl.mechanism, as Kafka's default lets it.
func (k securedKafka) byKeytab(t *testing.T, principal, keytab string) []string {
	return k.flags(t, k.Kerberos, "security.protocol=SASL_PLAINTEXT", "sasl.kerberos.service.name=kafka",
		fmt.Sprintf("sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required \\\n"+
			"  useKeyTab=true storeKey=true keyTab=%q principal=%q;", keytab, principal))
}

func (k securedKafka) testKerberos(t *testing.T, kdc *testenv.KDC) {
	const principal = agentUser + "/kafka-1.test@" + testenv.Realm
	keytab := kdc.Keytab(t, principal)
	agent := k.byKeytab(t, principal, keytab)
	t.Run("agent", func(t *testing.T) { k.testAgent(t, agent) })

	r := newRigOn(t, k.Cluster, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.spreadOverTiers(agent...)
	kdc.Admin(t, testenv.Realm, "setstr", "kafka/127.0.0.1", "session_enctypes", "aes256-sha2") // the agent had SHA-1
	librdkafka := k.flags(t, k.Kerberos, "security.protocol=sasl_plaintext", "sasl.mechanisms=GSSAPI",
		"sasl.kerberos.principal="+readerUser, "sasl.kerberos.keytab="+kdc.Keytab(t, readerUser, "-e", "aes256-sha2"))
	require.Equal(t, countUp(0, 300), p.consumeOffsets(librdkafka...))
	refused := p.startConsume(agent...).wait()
	refused.failed(t, 1, "TOPIC_AUTHORIZATION_FAILED")
	require.Empty(t, refused.stdout)
	require.Equal(t, doctor.OK, r.diagnose(agent...).findings["brokers"].Result)

	// A broker takes only tickets for its own host, so Kerberos passes through only a relay that has that name.
	s := startServe(t, r.bucket.URL, t.TempDir(), agent...)
	s.waitStatus("/healthz", http.StatusOK)
	through := func(address string) []string {
		return append([]string{"--brokers", address, "--mode", "kafka-only"}, librdkafka[2:]...)
	}
	require.Equal(t, countUp(0, 300), p.consumeOffsets(through(s.bootstrap)...))
	kdc.Keytab(t, "kafka/localhost")
	p.startConsume(through(strings.Replace(s.bootstrap, "127.0.0.1", "localhost", 1))...).wait().
		failed(t, 1, "SASL_AUTHENTICATION_FAILED")
	s.stop()

	p.startConsume(k.byKeytab(t, principal, keytab+".lost")...).wait().failed(t, 2, "keytab.lost: no such file")
	kdc.Admin(t, testenv.Realm, "delprinc", principal)
	p.startConsume(agent...).wait().failed(t, 1, "does not know the principal "+principal)
	kdc.Stop()
	p.startConsume(librdkafka...).wait().failed(t, 1, "no KDC of "+testenv.Realm+" can be reached")
	r.diagnose(agent...).names("brokers", doctor.Failed, "no KDC of "+testenv.Realm+" can be reached", "kinit -kt")
}
