package consumer_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/consumer"
	"github.com/sediment-kafka/sediment/internal/dev/memstoretest"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
	"github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/uploader"
)

func TestAnEncryptedTopicNeedsItsKey(t *testing.T) {
	dir, source, key, wrong := segmenttest.NewDir(t, segmenttest.ClusterID, 1), memstoretest.New(), keystest.New(t), keystest.New(t)
	p := dir.Partition("orders", 0, segmenttest.TopicID)
	p.Append(0, segmenttest.Run(0, 100, 2))
	p.SetHighWatermark(100)
	_, err := uploader.Backfill(t.Context(), uploader.BackfillOptions{
		Options:  uploader.Options{LogDirs: []string{dir.Path}, Store: source, Format: manifest.Format2},
		Encoding: func(string) uploader.Encoding { return uploader.Encoding{Compress: true, EncryptTo: key.Recipients} },
	})
	require.NoError(t, err)

	tier := open(t, consumer.Options{Store: source, IdentityFiles: []string{wrong.File, key.File}})
	require.Equal(t, "value 0", string(nextRecord(t, newClient(t, tier)).Value))

	for _, files := range [][]string{nil, {wrong.File}} {
		causes := make(chan error, 1)
		tier := open(t, consumer.Options{Store: source, IdentityFiles: files, SkipGaps: true, OnError: func(err error) {
			select {
			case causes <- err:
			default:
			}
		}})
		client := newClient(t, tier, kgo.FetchMaxWait(10*time.Millisecond))
		require.ErrorIs(t, client.PollFetches(t.Context()).Err(), kerr.PolicyViolation)
		cause := <-causes
		require.ErrorIs(t, cause, consumer.ErrNoKey)
		require.Regexp(t, `\.age.*`+key.Public, cause.Error())
		require.NotContains(t, cause.Error(), wrong.Secret)
	}
}

func TestOpenRefusesAMissingIdentityFile(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "key.txt")
	for _, mode := range []consumer.Mode{"", consumer.KafkaPreferred} {
		_, err := consumer.Open(t.Context(), "", consumer.Options{Store: withAGap(t), Mode: mode, IdentityFiles: []string{missing}})
		require.ErrorContains(t, err, missing)
	}
}
