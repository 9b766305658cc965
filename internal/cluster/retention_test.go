package cluster

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRetentionIsWhatTheDiskKeeps(t *testing.T) {
	of := func(pairs string) Retention {
		var resource kmsg.DescribeConfigsResponseResource
		for pair := range strings.FieldsSeq(pairs) {
			name, value, _ := strings.Cut(pair, "=")
			resource.Configs = append(resource.Configs, kmsg.DescribeConfigsResponseResourceConfig{Name: name, Value: &value})
		}
		return parseRetention(resource)
	}
	const topic = "cleanup.policy=delete retention.ms=900 retention.bytes=800 local.retention.ms=9 local.retention.bytes=-2"
	require.Equal(t, Retention{Deletes: true, Ms: 900, Bytes: 800}, of(topic+" remote.storage.enable=false"))
	require.Equal(t, Retention{Deletes: true, Tiered: true, Ms: 9, TieredMs: 900, Bytes: 800}, of(topic+" remote.storage.enable=true"))
	require.ErrorContains(t, of("cleanup.policy=delete retention.bytes=-1").Err, "retention.ms")
	require.ErrorContains(t, of("retention.ms=1 retention.bytes=-1").Err, "cleanup.policy")
}
