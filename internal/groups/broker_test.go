package groups

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sediment-kafka/sediment/internal/cluster"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func signIn(t *testing.T, kafka *testenv.SecuredCluster, user string) *cluster.Client {
	authority, err := os.ReadFile(kafka.Authority.CertPath)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	client, err := cluster.New([]string{kafka.SASLSSL}, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}),
		kgo.SASL(plain.Auth{User: user, Pass: testenv.Password(user)}.AsMechanism()))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func TestOnARealBroker(t *testing.T) {
	ctx, kafka := t.Context(), testenv.NewSecuredKafka(t, "agent")
	const odd = `../a "group"/é`
	var log bytes.Buffer
	a := newArchive(t, memstoretest.New(), kafka.ID)
	s := NewSaver(a, signIn(t, kafka, "agent"), nil, zerolog.New(&log), time.Minute)
	// await saves until the archive has these groups, each at offset 5 of partition 1.
	await := func(want ...string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			require.NoError(c, s.save(ctx, 1))
			positions, err := Load(ctx, a)
			require.NoError(c, err)
			var groups []string
			for _, p := range positions {
				groups = append(groups, p.Group)
				require.Equal(c, []Offset{{1, 5, "note"}}, p.Offsets)
			}
			require.Equal(c, want, groups)
		}, time.Minute, 50*time.Millisecond)
	}
	require.NoError(t, kafka.CreateTopic(ctx, "orders", 2, nil))
	for _, group := range []string{odd, "audit"} {
		require.Eventually(t, func() bool {
			offsets := kadm.Offsets{"orders": {1: {Topic: "orders", Partition: 1, At: 5, LeaderEpoch: -1, Metadata: "note"}}}
			return kafka.Admin.CommitAllOffsets(ctx, group, offsets) == nil
		}, time.Minute, 50*time.Millisecond)
	}

	await()
	await()
	require.Equal(t, 1, strings.Count(log.String(), "allow Describe on group"))

	kafka.Allow(t, kadm.NewACLs().Allow("User:agent").Topics("*").Groups("*").Operations(kadm.OpDescribe).ResourcePatternType(kadm.ACLPatternLiteral))
	await(odd, "audit")

	_, err := kafka.Admin.DeleteGroup(ctx, odd)
	require.NoError(t, err)
	await("audit")

	_, err = kafka.Admin.DeleteTopic(ctx, "orders")
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		offsets, err := kafka.Admin.FetchOffsets(ctx, "audit")
		return err == nil && len(offsets) == 0
	}, time.Minute, 50*time.Millisecond, "Kafka drops a deleted topic's offsets")
	await("audit")
}
