package e2e

import (
	"context"
	"crypto/tls"
	"math"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/consumer"
	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// startRelay returns a relay that speaks TLS on both sides, and the option to trust it.
func (k securedKafka) startRelay(t *testing.T, r *rig, flags ...string) (*server, kgo.Opt) {
	own := k.Authority.Issue(t, "relay")
	s := startServe(t, r.bucket.URL, t.TempDir(), append(flags, "--tls-cert", own.Path, "--tls-key", own.Path)...)
	return s, kgo.DialTLSConfig(&tls.Config{RootCAs: k.Authority.Pool()})
}

func (k securedKafka) testServe(t *testing.T) {
	r := newRigOn(t, k.Cluster, testenv.Directory(t))
	p := r.newPartition("orders", nil)
	p.spreadOverTiers()
	topics, err := k.Admin.ListTopics(t.Context(), p.topic)
	require.NoError(t, err)

	for mode, want := range offsetsByMode() {
		// The relay needs no ACL. Where its user has Read, that must not rub off on its clients.
		own := readerUser
		if mode == consumer.ArchiveOnly {
			own = noACLUser
		}
		s, trust := k.startRelay(t, r, append(k.bySCRAM(t, own), "--mode", string(mode))...)
		s.waitStatus("/healthz", http.StatusOK)

		// The reader goes first, so that the others meet a warm cache.
		reader := newClient(t, s.bootstrap, trust, signedInAs(readerUser), kgo.ConsumeTopics(p.topic))
		require.Equal(t, want, pollOffsets(t, len(want), reader), mode)
		reader.Close()
		served := s.metric("serve_fetched_bytes_total")
		require.Equal(t, mode != consumer.KafkaOnly, served > 0, mode)

		for _, user := range []string{describeOnlyUser, noACLUser} {
			client := newClient(t, s.bootstrap, trust, signedInAs(user))
			for _, offset := range []int64{0, 150, 250, math.MaxInt64} {
				answer, err := fetchOnce(t, client, p.topic, topics[p.topic].ID, offset)
				require.NoError(t, err)
				require.ErrorIs(t, kerr.ErrorForCode(answer.ErrorCode), kerr.TopicAuthorizationFailed, "%s at %d in %s", user, offset, mode)
				require.Empty(t, answer.RecordBatches)
			}
		}
		_, err := fetchOnce(t, newClient(t, s.bootstrap, trust), p.topic, topics[p.topic].ID, 0)
		require.Error(t, err, "a client that has not signed in")
		require.Equal(t, served, s.metric("serve_fetched_bytes_total"), mode)
		s.stop()
		require.False(t, s.logged(testenv.Password("")))
	}
}

// fetchOnce asks without a consumer, which would stop at the metadata that it is refused.
func fetchOnce(t *testing.T, client *kgo.Client, topic string, id [16]byte, offset int64) (answer kmsg.FetchResponseTopicPartition, _ error) {
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	req, asked := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	asked.FetchOffset, asked.PartitionMaxBytes = offset, 1<<20
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, TopicID: id, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	resp, err := req.RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil {
		return answer, err
	}
	return resp.Topics[0].Partitions[0], nil
}
