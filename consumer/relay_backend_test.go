package consumer_test

import (
	"context"
	"crypto/tls"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/consumer"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

// silentBroker takes a connection and never answers.
func silentBroker(t *testing.T) func(context.Context, string, string) (net.Conn, error) {
	return func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		t.Cleanup(func() { _ = far.Close() })
		return near, nil
	}
}

func TestClientThatSpeaksTLSIsToldWhatToDo(t *testing.T) {
	for _, options := range []consumer.Options{{Store: withAGap(t)}, {Mode: consumer.KafkaOnly, Dial: silentBroker(t)}} {
		conn, err := open(t, options).Dial(t.Context(), "tcp", "broker.invalid:9093")
		require.NoError(t, err)
		err = tls.Client(conn, &tls.Config{ServerName: "broker.invalid"}).HandshakeContext(t.Context())
		require.ErrorContains(t, err, "turn TLS off in the client, and set Options.TLS")
	}
}

func TestCloseEndsADialUnderWay(t *testing.T) {
	dialling, failure := make(chan struct{}), make(chan error)
	tier := open(t, consumer.Options{Mode: consumer.KafkaOnly, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		close(dialling)
		<-ctx.Done()
		return nil, ctx.Err()
	}})
	go func() {
		_, err := tier.Dial(t.Context(), "tcp", "broker.invalid:9092")
		failure <- err
	}()
	<-dialling
	require.NoError(t, tier.Close())
	require.ErrorIs(t, <-failure, context.Canceled)
}

func TestOpenWithAModeRefusesAWrongURL(t *testing.T) {
	for url, want := range map[string]error{"ftp://archive": storeurl.ErrURL, filepath.Join(t.TempDir(), "missing"): store.ErrNoBucket} {
		_, err := consumer.Open(t.Context(), url, consumer.Options{Mode: consumer.KafkaPreferred})
		require.ErrorIs(t, err, want)
	}
}
