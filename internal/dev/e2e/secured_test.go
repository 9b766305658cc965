package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/manifest"
)

const loginModules = "org.apache.kafka.common.security."

// securedKafka has these users, with the ACLs that docs/security.md lists and no others.
type securedKafka struct{ *testenv.SecuredCluster }

const (
	agentUser  = "agent"
	readerUser = "reader"
	// describeOnlyUser may describe topics, and noACLUser nothing.
	describeOnlyUser = "describeonly"
	noACLUser        = "noacl"
)

func newSecuredKafka(t *testing.T, kdc *testenv.KDC) securedKafka {
	k := securedKafka{testenv.NewKerberizedKafka(t, kdc, agentUser, readerUser, describeOnlyUser, noACLUser)}
	on := func(acls *kadm.ACLBuilder, user string, operations ...kadm.ACLOperation) {
		k.Allow(t, acls.ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:"+user, "User:CN="+user).Operations(operations...))
	}
	// The broker applies changes in order, so with these it has the passwords too.
	on(kadm.NewACLs().Topics("*"), agentUser, kadm.OpDescribe, kadm.OpDescribeConfigs)
	on(kadm.NewACLs().Topics("*").Groups("audit"), readerUser, kadm.OpRead)
	on(kadm.NewACLs().Topics("*"), describeOnlyUser, kadm.OpDescribe)
	return k
}

func (k securedKafka) flags(t *testing.T, address string, lines ...string) []string {
	lines = append(lines, "ssl.truststore.type=PEM", "ssl.truststore.location="+k.Authority.CertPath)
	return []string{"--brokers", address, "--client-config", tempFile(t, strings.Join(lines, "\n"))}
}

func (k securedKafka) byCertificate(t *testing.T, user string) []string {
	return k.flags(t, k.SSL, "security.protocol=SSL", "ssl.keystore.type=PEM", "ssl.keystore.location="+k.Authority.Issue(t, user).Path)
}

func (k securedKafka) byPassword(t *testing.T, mechanism, user, password string) []string {
	return k.flags(t, k.SASLSSL, "security.protocol=SASL_SSL", "sasl.mechanism="+mechanism,
		fmt.Sprintf("sasl.jaas.config=%sscram.ScramLoginModule required \\\n  username=%q password=%q;", loginModules, user, password))
}

func (k securedKafka) bySCRAM(t *testing.T, user string) []string {
	return k.byPassword(t, "SCRAM-SHA-512", user, testenv.Password(user))
}

func (k securedKafka) byToken(t *testing.T, user string) []string {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client, _, _ := r.BasicAuth()
		claims := fmt.Appendf(nil, `{"sub":%q,"exp":%d}`, client, time.Now().Add(time.Hour).Unix())
		encode := base64.RawURLEncoding.EncodeToString
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%s.%s.","expires_in":3600}`, encode([]byte(`{"alg":"none"}`)), encode(claims))
	}))
	t.Cleanup(endpoint.Close)
	return k.flags(t, k.SASLSSL, "security.protocol=SASL_SSL", "sasl.mechanism=OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url="+endpoint.URL,
		fmt.Sprintf(`sasl.jaas.config=%soauthbearer.OAuthBearerLoginModule required clientId=%q clientSecret="s";`, loginModules, user))
}

// byLibrdkafka returns flags with a file that kcat is shown to take too.
func (k securedKafka) byLibrdkafka(t *testing.T, address string, lines ...string) []string {
	file := tempFile(t, strings.Join(append(lines, "ssl.ca.location="+k.Authority.CertPath, ""), "\n"))
	kcat(t, "-F", file, "-b", address, "-L").ok(t)
	return []string{"--brokers", address, "--client-config", file}
}

func signedInAs(user string) kgo.Opt {
	return kgo.SASL(scram.Auth{User: user, Pass: testenv.Password(user)}.AsSha256Mechanism())
}

func TestSecuredBroker(t *testing.T) {
	t.Parallel()
	kdc := testenv.NewKDC(t)
	// Commands inherit it, and no other test's use Kerberos. A parallel test cannot call t.Setenv.
	require.NoError(t, os.Setenv("KRB5_CONFIG", kdc.ConfigPath))
	k := newSecuredKafka(t, kdc)
	t.Run("agent over mutual TLS", func(t *testing.T) { k.testAgent(t, k.byCertificate(t, agentUser)) })
	t.Run("agent over SCRAM", func(t *testing.T) { k.testAgent(t, k.bySCRAM(t, agentUser)) })
	t.Run("ACLs and quotas", k.testAccess)
	t.Run("backfill", k.testBackfill)
	t.Run("backfill from the brokers", k.testBackfillFromBrokers)
	t.Run("consume", k.testConsume)
	t.Run("serve", k.testServe)
	t.Run("serve with mutual TLS", k.testServeMutualTLS)
	t.Run("serve refused at start", k.testServeRefusedAtStart)
	t.Run("serve where a certificate is only requested", k.testServeCertificateRequested)
	t.Run("serve with an authority that is replaced", k.testServeAuthorityRotates)
	t.Run("Kerberos", func(t *testing.T) { k.testKerberos(t, kdc) })
}

// testAgent has the broker's own file choose the listener.
func (k securedKafka) testAgent(t *testing.T, flags []string) {
	r := newRigOn(t, k.Cluster, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	agent := startAgent(t, r.runCommand(append(flags[2:], "--broker-config", k.Brokers[0].ConfigPath,
		"--max-upload-interval", "100ms", "--rescan-interval", "200ms", "--on-topic-delete", "delete")...))
	p.produce(250)
	p.waitArchived(p.end)
	p.requireCopy(p.end)
	p.pin()
	require.Equal(t, "-1", p.record().Configs["retention.ms"])
	agent.waitStatus("/healthz", http.StatusOK)
	agent.stop()
	require.False(t, agent.logged("AUTHORIZATION_FAILED"))
	require.False(t, agent.logged(testenv.Password(agentUser)))

	p.deleteTopic()
	waitFor(t, "gc has proof of the deletion", func() bool {
		r.read(append([]string{"gc"}, k.bySCRAM(t, describeOnlyUser)...)...).ok(t)
		return p.record().State == manifest.Deleted
	})
}

func (k securedKafka) testBackfill(t *testing.T) {
	p := newRigOn(t, k.Cluster, testenv.Directory(t)).newPartition("orders", nil)
	p.spreadOverTiers(k.bySCRAM(t, agentUser)...)
	p.pin()
	require.Equal(t, "-1", p.record().Configs["retention.ms"])
}

func (k securedKafka) testConsume(t *testing.T) {
	p := newRigOn(t, k.Cluster, testenv.Directory(t)).newPartition("orders", nil)
	p.spreadOverTiers()
	reader := k.Authority.Issue(t, readerUser)
	for name, flags := range map[string][]string{
		"mutual TLS":    k.byCertificate(t, readerUser),
		"PLAIN":         k.byPassword(t, "PLAIN", readerUser, testenv.Password(readerUser)),
		"SCRAM-SHA-256": k.byPassword(t, "SCRAM-SHA-256", readerUser, testenv.Password(readerUser)),
		"OAUTHBEARER":   k.byToken(t, readerUser),
		"in a group":    append(k.bySCRAM(t, readerUser), "--group", "audit"),

		"librdkafka's mutual TLS": k.byLibrdkafka(t, k.SSL, "security.protocol=ssl",
			"ssl.certificate.location="+reader.CertPath, "ssl.key.location="+reader.Path),
		"librdkafka's PLAIN": k.byLibrdkafka(t, k.SASLSSL, "security.protocol=sasl_ssl", "sasl.mechanisms=PLAIN",
			"sasl.username="+readerUser, "sasl.password="+testenv.Password(readerUser)),
	} {
		require.Equal(t, countUp(0, 300), p.consumeOffsets(flags...), name)
	}
	for want, flags := range map[string][]string{
		"TOPIC_AUTHORIZATION_FAILED": k.bySCRAM(t, describeOnlyUser),
		"GROUP_AUTHORIZATION_FAILED": append(k.bySCRAM(t, readerUser), "--group", "other"),
		"SASL_AUTHENTICATION_FAILED": k.byPassword(t, "PLAIN", readerUser, "misspelt"),
	} {
		refused := p.startConsume(flags...).wait()
		refused.failed(t, 1, want)
		require.Empty(t, refused.stdout)
		require.NotContains(t, refused.stderr, "misspelt")
	}
}
