package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func loadBroker(t *testing.T, properties string, args ...string) (*Settings, error) {
	t.Helper()
	args = append(args, "--broker-config", write(t, "server.properties", properties))
	return bind(t, allKeys(), args...).Require(KeyLogDir, KeyBrokers).Load()
}

func TestBrokerLogDirs(t *testing.T) {
	for properties, want := range map[string][]string{
		"node.id=1":                          {"/tmp/kafka-logs"},
		"log.dir=/a":                         {"/a"},
		"log.dir=/a\nlog.dirs = /b , /c ":    {"/b", "/c"},
		"\ufefflog.dirs=/a,\\\r\n    /b\r\n": {"/a", "/b"},
		"log.dirs=/a\nlog.dirs=/b\nx=${x}":   {"/b"},
	} {
		s, err := loadBroker(t, properties)
		require.NoError(t, err, properties)
		require.Equal(t, want, s.LogDirs, properties)
	}
}

func TestBrokerAddress(t *testing.T) {
	const mapped = "\ncontroller.listener.names=C\nlistener.security.protocol.map=C:PLAINTEXT,A:SSL,b:plaintext,D:PLAINTEXT"
	for properties, want := range map[string]string{
		"node.id=1":                                                  "localhost:9092",
		"listeners=PLAINTEXT://0.0.0.0:1":                            "localhost:1",
		"listeners=SSL://a:1,plaintext://[::1]:2":                    "[::1]:2",
		"listeners=C://:1,A://:2,B://b:3,D://:4" + mapped:            "b:3",
		"listeners=B://:3\nadvertised.listeners=B://out:4" + mapped:  "out:4",
		"listeners=B://:3\nadvertised.listeners=B://${H}:4" + mapped: "localhost:3",

		"listeners=B://:3,D://:4\ninter.broker.listener.name=d" + mapped: "localhost:4",
	} {
		s, err := loadBroker(t, properties)
		require.NoError(t, err, properties)
		require.Equal(t, []string{want}, s.Brokers, properties)
	}
}

func TestBrokerAddressFromTheKeysBeforeListeners(t *testing.T) {
	for _, c := range []struct{ properties, want string }{
		{"port=1", "localhost:1"},
		{"host.name=a", "a:9092"},
		{"host.name=a\nport=1", "a:1"},
		{"host.name=::1\nport=1", "[::1]:1"},
		{"host.name=0.0.0.0\nport=1", "localhost:1"},
		{"host.name=a\nport=1\nadvertised.host.name=b", "b:1"},
		{"host.name=a\nport=1\nadvertised.port=2", "a:2"},
		{"port=1\nadvertised.host.name=${H}", "localhost:1"},
		{"port=1\nadvertised.host.name=b\nadvertised.listeners=PLAINTEXT://c:3", "c:3"},
		{"host.name=a\nport=1\nlisteners=PLAINTEXT://:3", "localhost:3"},
		{"advertised.host.name=b\nlisteners=PLAINTEXT://:3", "localhost:3"},
		{"port=1\nadvertised.port=2\nprocess.roles=broker", "localhost:9092"},
	} {
		s, err := loadBroker(t, "broker.id=1\n"+c.properties)
		require.NoError(t, err, c.properties)
		require.Equal(t, []string{c.want}, s.Brokers, c.properties)
	}
}

func TestBrokerConfigErrors(t *testing.T) {
	for properties, want := range map[string]string{
		"listeners=SASL_SSL://:1":             "no PLAINTEXT listener",
		"listeners=PLAINTEXT://:0":            "no fixed HOST:PORT",
		"log.dirs=${env:DATA}/logs":           "placeholder",
		`log.dirs="/a"`:                       "log.dirs is in quotes",
		"broker.id=1\nport=1 # was 2":         `:2: port is "1 # was 2"`,
		"log.dirs=,":                          "names no directory",
		"bootstrap.servers=a:1":               "not a broker's server.properties",
		"node.id=1\nprocess.roles=controller": "holds no topics",
		"node.id=1\nlog.dirs=C:\\users":       "Line 2",

		"listeners=PLAINTEXT://:1\nlistener.security.protocol.map=PLAINTEXT:SSL": "no PLAINTEXT listener",
	} {
		_, err := loadBroker(t, properties)
		require.ErrorContains(t, err, want, properties)
		require.ErrorContains(t, err, "server.properties:")
	}
}

func TestBrokerConfigFillsOnlyWhatIsMissing(t *testing.T) {
	const secured = "log.dirs=/a\nlisteners=SSL://:1"
	s, err := loadBroker(t, secured, "--brokers=b:2")
	require.NoError(t, err)
	require.Equal(t, []string{"/a"}, s.LogDirs)
	require.Equal(t, []string{"b:2"}, s.Brokers)

	s, err = loadBroker(t, "log.dirs=/a", "--log-dir=/b")
	require.NoError(t, err)
	require.Equal(t, []string{"/b"}, s.LogDirs)

	s, err = tryLoad(t, "", "--broker-config", write(t, "server.properties", secured))
	require.NoError(t, err, "brokers are not required here")
	require.Empty(t, s.Brokers)
}
