package serve

import (
	"net"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/clientconfig"
	"github.com/sediment-kafka/sediment/internal/config"
)

func TestOnlyAuthenticationOverTLSMayLeaveLoopback(t *testing.T) {
	for settings, want := range map[*config.Settings]bool{
		{}:                                    true,
		{TLSCert: "cert"}:                     true,
		{SASLUsers: "users"}:                  true,
		{TLSClientCA: "ca"}:                   true,
		{TLSCert: "cert", SASLUsers: "users"}: false,
		{TLSCert: "cert", TLSClientCA: "ca"}:  false,
	} {
		for _, ip := range []net.IP{nil, net.IPv4zero, net.IPv6unspecified, net.IPv4(192, 0, 2, 1)} {
			require.Equal(t, want, exposed(ip, settings), "%s with %+v", ip, settings)
		}
		require.False(t, exposed(net.IPv4(127, 0, 0, 1), settings))
		require.False(t, exposed(net.IPv6loopback, settings))
	}
	_, err := newEndpoint(&config.Settings{Listen: ":9092", Insecure: true}, zerolog.Nop())
	require.NoError(t, err)
}

func TestARelayLeavesLoopbackOnlyWithTLSAndBrokersThatAskForSASL(t *testing.T) {
	signsIn, err := clientconfig.Parse([]byte(`security.protocol=SASL_PLAINTEXT
sasl.mechanism=PLAIN
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password="p";`))
	require.NoError(t, err)
	brokers := []string{"kafka.invalid:9092"}
	for settings, want := range map[*config.Settings]bool{
		{Brokers: brokers, TLSCert: "cert"}:                  true,
		{Brokers: brokers, Client: signsIn}:                  true,
		{TLSCert: "cert", Client: signsIn}:                   true,
		{Brokers: brokers, TLSCert: "cert", Client: signsIn}: false,
	} {
		require.Equal(t, want, exposed(net.IPv4zero, settings), "%+v", settings)
	}
}

func TestAdvertisedAddress(t *testing.T) {
	for _, c := range []struct {
		listen, advertise, host string
		port                    int32
	}{
		{":9092", "", "", 0},
		{"[::]:9092", "", "", 0},
		{"localhost:9092", "", "localhost", 0},
		{"localhost:9092", "archive.test", "archive.test", 0},
		{":9092", "::1", "::1", 0},
		{":9092", "archive.test:443", "archive.test", 443},
	} {
		host, port := advertised(c.listen, c.advertise)
		require.Equal(t, c.host, host, c)
		require.Equal(t, c.port, port, c)
	}
}
