package uploader

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/ingest"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/layout"
	"github.com/sediment-kafka/sediment/manifest"
)

func encodingRules(encoding Encoding) func(string) Rule {
	return func(string) Rule {
		return Rule{Upload: true, MaxUploadInterval: time.Hour, Policy: manifest.Policy{Retention: manifest.FollowTopic}, Encoding: encoding}
	}
}

func agentEncoding(encoding Encoding) func(*AgentOptions) {
	return func(o *AgentOptions) {
		o.Rules, o.Format, o.RetentionInterval = encodingRules(encoding), manifest.Format2, time.Second
	}
}

func backfillEncoding(encoding Encoding) func(*BackfillOptions) {
	return func(o *BackfillOptions) {
		o.Format, o.Encoding = encoding.Format(), func(string) Encoding { return encoding }
	}
}

// opens returns, for each entry, whether a key decrypts it.
func (f *fixture) opens(key keystest.Key) (opened []bool) {
	archived, m, err := f.load()
	require.NoError(f, err)
	for _, e := range m.Entries {
		_, err := entry.NewLog(archived, e, key.Keyring).ReadAll(f.Context())
		opened = append(opened, e.Encrypted() && err == nil)
	}
	return opened
}

func TestAnAgentWithNoRecipientsHoldsAnEncryptedTopicsSegmentsAndStillExpires(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		key := keystest.New(t)
		encrypted := Encoding{EncryptTo: key.Recipients}
		f.write(0, 0, 100, 200)
		require.NoError(t, f.backfill(backfillEncoding(encrypted)).Err)
		f.write(0, 200, 300, 310)
		require.ErrorIs(t, f.backfill().Err, ErrEncrypted)
		require.ErrorIs(t, f.backfill(func(o *BackfillOptions) { o.DryRun = true }).Err, ErrEncrypted)

		agent := f.leading(310, agentEncoding(Encoding{}))
		agent.awaitProblem("set encrypt_to")
		f.log.Delete(0, 100, 200)
		agent.broker.startAt(f, 100)
		f.awaitShape("100-200")
		require.Equal(t, 1, f.logObjects())

		agent.SetRules(encodingRules(encrypted))
		f.awaitShape("100-200 200-300")
		require.Equal(t, []bool{true, true}, f.opens(key))
		agent.awaitHealthy()
	})
}

func TestNewRulesChangeTheRecipientsOfTheNextEntry(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		first, second := keystest.New(t), keystest.New(t)
		f.write(0, 0, 100, 200)
		agent := f.leading(200, agentEncoding(Encoding{}))
		f.awaitShape("0-100")
		agent.SetRules(encodingRules(Encoding{EncryptTo: first.Recipients}))
		f.write(0, 200, 300)
		agent.broker.lead(f, 0, 300)
		f.awaitShape("0-100 100-200")
		agent.SetRules(encodingRules(Encoding{EncryptTo: second.Recipients}))
		f.log.Append(300)
		f.awaitShape("0-100 100-200 200-300")
		require.Equal(t, []bool{false, true, false}, f.opens(first))
		require.Equal(t, []bool{false, false, true}, f.opens(second))
		require.Equal(t, []string{first.Public, second.Public}, f.topic().Recipients)
	})
}

func TestAJobFromBeforeAReloadStoresNothingInTheClear(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		key := keystest.New(t)
		f.write(0, 0, 100, 110)
		begun, reloaded := make(chan struct{}), make(chan struct{})
		f.store.Before(func(_ context.Context, op memstoretest.Op, k string) error {
			if op == memstoretest.PutIf && k == layout.TopicKey(st.ClusterID, f.id.Topic, f.id.TopicID) {
				f.store.Before(nil)
				close(begun)
				<-reloaded
			}
			return nil
		})
		agent := f.leading(110, agentEncoding(Encoding{}))
		<-begun
		agent.SetRules(encodingRules(Encoding{EncryptTo: key.Recipients}))
		close(reloaded)
		f.awaitShape("0-100")
		require.Equal(t, []bool{true}, f.opens(key))
	})
}

func TestAnAgentWithOnlyAPublicKeyFollowsAnUncleanElection(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		key := keystest.New(t)
		encoding := Encoding{Compress: true, EncryptTo: key.Recipients}
		f.write(0, 0, 100, 200)
		require.NoError(t, f.backfill(backfillEncoding(encoding)).Err)

		elected, broker := f.replica(2), newFakeBroker()
		elected.write(0, 0, 150)
		elected.write(1, 150, 300, 310)
		broker.epochEnds[0] = ingest.EpochOffset{Offset: 150}
		broker.lead(elected, 1, 310)
		elected.start(broker, agentEncoding(encoding)).awaitPolls()
		f.awaitShape("0-100 100-150 150-300")
		require.Equal(t, 3, f.logObjects(), "the head is no copy")
		require.Len(t, f.manifest().Diverged, 1)
		f.keyring = key.Keyring
		f.requireBytes(st.Run(0, 150, 10), st.Run(150, 300, 10).InEpoch(1))
	})
}
