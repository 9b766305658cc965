package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// twoPorts holds two neighbouring ports, below those that the system hands out.
func twoPorts(t *testing.T) (first, second net.Listener) {
	waitFor(t, "two neighbouring ports are free", func() bool {
		port := 20000 + rand.IntN(10000)
		var err error
		first, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			return false
		}
		second, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port+1))
		if err != nil {
			require.NoError(t, first.Close())
		}
		return err == nil
	})
	return first, second
}

func TestRelayOpensEachBrokersPortAtStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	bootstrap, forBroker := twoPorts(t)
	require.NoError(t, bootstrap.Close())
	refused := func(more ...string) result {
		return r.read(append(more, "--brokers", strings.Join(r.kafka.Bootstrap(), ","), "--http", "off", "--listen", bootstrap.Addr().String())...)
	}
	refused("serve", "--first-node-id", "1").failed(t, 1, "the port for broker 1", forBroker.Addr().String())
	refused("serve", "--first-node-id", "2").failed(t, 1, "--first-node-id")
	require.NoError(t, forBroker.Close())

	// A client of an earlier process knows the broker's port, and need not bootstrap again.
	r.startRelay("--listen", bootstrap.Addr().String(), "--first-node-id", "1")
	admin := kadm.NewClient(newClient(t, forBroker.Addr().String()))
	brokers, err := admin.ListBrokers(t.Context())
	require.NoError(t, err)
	require.Equal(t, forBroker.Addr().String(), fmt.Sprint(brokers[0].Host, ":", brokers[0].Port))
	_, err = admin.CreateTopic(t.Context(), 1, 1, nil, r.prefix+"made")
	require.NoError(t, err)
}

func TestRelayRefusesAnotherClustersArchive(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Directory(t))
	recordedStore(t, r.bucket)
	r.read("serve", "--brokers", r.kafka.Bootstrap()[0], "--http", "off", "--listen", "127.0.0.1:0").failed(t, 2, "another Kafka cluster", r.kafka.ID)
}
