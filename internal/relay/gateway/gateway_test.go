package gateway

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/relay"
	"github.com/sediment-kafka/sediment/internal/wire"
)

// certificates returns both sides of TLS on loopback.
func certificates(t *testing.T) (server, client *tls.Config) {
	borrowed := httptest.NewTLSServer(nil)
	t.Cleanup(borrowed.Close)
	roots := borrowed.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	return &tls.Config{Certificates: borrowed.TLS.Certificates}, &tls.Config{RootCAs: roots}
}

func listen(t *testing.T) *net.TCPListener {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// startBroker answers each request with Metadata. Its cluster id is the name in the client's certificate.
func startBroker(t *testing.T, secure *tls.Config) string {
	listener := listen(t)
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serving.Go(func() {
		wire.Accept(t.Context(), tls.NewListener(listener, secure), func(socket net.Conn) {
			defer socket.Close()
			for _, err := readFrame(socket); err == nil; _, err = readFrame(socket) {
				_ = wire.WriteFrame(socket, wire.AppendResponse(make([]byte, 4), wire.Header{}, &kmsg.MetadataResponse{
					Version: 2, ClusterID: new(peerName(socket.(*tls.Conn))),
					Brokers: []kmsg.MetadataResponseBroker{{NodeID: 7, Host: "127.0.0.1", Port: portOf(listener)}},
				}))
			}
		}, func(error) {})
	})
	return listener.Addr().String()
}

func peerName(socket *tls.Conn) string {
	if shown := socket.ConnectionState().PeerCertificates; len(shown) > 0 {
		return shown[0].Subject.CommonName
	}
	return "nobody"
}

func readFrame(socket net.Conn) ([]byte, error) {
	size, err := wire.ReadSize(socket)
	if err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err = io.ReadFull(socket, frame)
	return frame, err
}

func start(t *testing.T, options Options) (*Gateway, <-chan error) {
	errs := make(chan error, 100)
	options.Listen, options.OnError = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, func(err error) { errs <- err }
	g, err := Listen(options)
	require.NoError(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		g.Serve(t.Context(), relay.New(relay.Source{}, relay.Options{Mode: relay.KafkaOnly, Advertise: g.Advertise}))
	})
	t.Cleanup(func() { serving.Wait(); g.Close() })
	return g, errs
}

// metadata leaves its connection open.
func metadata(t *testing.T, address string, secure *tls.Config) (*kmsg.MetadataResponse, error) {
	socket, err := tls.Dial("tcp", address, secure)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = socket.Close() })
	_, _ = socket.Write(new(kmsg.RequestFormatter).AppendRequest(nil, &kmsg.MetadataRequest{Version: 2}, 0)) // the read fails too
	frame, err := readFrame(socket)
	if err != nil {
		return nil, err
	}
	resp, err := wire.ParseResponse(wire.Header{Key: kmsg.Metadata, Version: 2}, frame)
	require.NoError(t, err)
	return resp.(*kmsg.MetadataResponse), nil
}

func TestTLSOnBothSidesLendsNoCertificate(t *testing.T) {
	server, client := certificates(t)
	server.ClientAuth = tls.RequestClientCert
	broker, own := startBroker(t, server), client.Clone()
	own.Certificates = []tls.Certificate{testenv.NewAuthority(t).Issue(t, "relay").Certificate}
	direct, err := metadata(t, broker, own)
	require.NoError(t, err)
	require.Equal(t, "relay", *direct.ClusterID)

	g, errs := start(t, Options{Seeds: []string{broker}, ClientTLS: server, BrokerTLS: own, MaxConnections: 2})
	first, err := metadata(t, g.Addr().String(), client)
	require.NoError(t, err)
	advertised := net.JoinHostPort(first.Brokers[0].Host, strconv.Itoa(int(first.Brokers[0].Port)))
	require.NotContains(t, []string{broker, g.Addr().String()}, advertised)
	second, err := metadata(t, advertised, client)
	require.NoError(t, err, "a broker's port opens when it is first named")
	require.Equal(t, first, second)
	require.Equal(t, "nobody", *second.ClusterID)

	_, err = metadata(t, advertised, client)
	require.Error(t, err)
	require.ErrorContains(t, <-errs, "2 connections are open")
}

func TestBootstrapPassesOverASeedThatFails(t *testing.T) {
	server, client := certificates(t)
	g, _ := start(t, Options{Seeds: []string{startBroker(t, &tls.Config{}), startBroker(t, server)}, ClientTLS: server, BrokerTLS: client, MaxConnections: 9})
	for range 2 {
		_, err := metadata(t, g.Addr().String(), client)
		require.NoError(t, err)
	}
}

func TestABrokerWithoutAPortIsNeverGivenAway(t *testing.T) {
	g, errs := start(t, Options{Seeds: []string{listen(t).Addr().String()}, FirstNodeID: 5, Host: "relay.test", Port: 443})
	require.Equal(t, relay.Broker{ID: 4, Host: "relay.test", Port: 443}, g.Advertise(g.Addr(), relay.Broker{ID: 4, Host: "kafka.invalid", Port: 9092}))
	require.ErrorContains(t, <-errs, "--first-node-id")
	require.Len(t, g.Problems(), 1)
}
