package config

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAMistakeInAPropertiesFileNamesItsLine(t *testing.T) {
	for _, c := range []struct{ flag, text, want string }{
		{"--broker-config", "\ufeffnode.id=1\r\n\r\n  log.dirs = \"/a\"\r\n", "p:3: log.dirs is in quotes"},
		{"--broker-config", "log.dirs=/a\n#log.dirs=/b \\\nlog.dirs=${x}\n", `p:3: log.dirs: "${x}"`},
		{"--broker-config", "log.dir=,\nother=\\\n log.dir=/c\n", "p:1: log.dir names no directory"},
		{"--broker-config", "colour=blue\n", "p: has no node.id"},
		{"--client-config", "acks=all\nsecurity.protocol: TLS\n", "p:2: security.protocol=TLS is not supported"},
		{"--client-config", "ssl.a=1\nssl.b=2\n", "p:2: ssl.b is not supported"},
		{"--client-config", "security.protocol=SASL_SSL\n", "p: sasl.mechanism is not set"},
		{"--client-config", "security.protocol=SSL\nssl.truststore.location=/missing\n", "p:2: ssl.truststore.location"},
	} {
		_, err := tryLoad(t, "brokers: a:1", c.flag, write(t, "p", c.text))
		require.ErrorContains(t, err, c.want)
	}
}
