package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/layout"
)

func TestAnArchiveInHDFSIsWrittenServedAndMaintained(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.HDFS(t))
	p := r.newPartition("orders", nil)
	p.fill = func(record *kgo.Record) { record.Value = fmt.Appendf(nil, "%x", record.Value[:valueSize/2]) }
	agent := r.startAgent()
	p.produce(450)
	end := p.rolled()
	p.waitEnd(end)
	agent.stop()
	p.requireCopy(end)
	entries := p.entries()
	segment := readFile(t, p.segments()[0].path)
	require.True(t, bytes.Equal(segment, askHDFS(t, r.bucket, http.MethodGet, "OPEN", entries[0].Key)),
		"any client of HDFS gets the broker's segment")

	served := startServe(t, r.bucket.URL, t.TempDir())
	printed := testenv.KafkaTool(t, consoleConsumer, "--bootstrap-server", served.bootstrap,
		"--topic", p.topic, "--from-beginning", "--max-messages", fmt.Sprint(end), "--property", "print.offset=true")
	served.stop()
	lines := regexp.MustCompile(`(?m)^Offset:\d+\t.*$`).FindAllString(printed, -1)
	require.Len(t, lines, int(end))
	for offset, line := range lines {
		require.Equal(t, fmt.Sprintf("Offset:%d\t%s", offset, p.acknowledged[int64(offset)]), line)
	}

	start := entries[1].Start
	r.read("trim", "--topic", p.topic, "--partition", "0", "--before-offset", fmt.Sprint(start), "--yes").ok(t)
	require.NotContains(t, keys(t, r.bucket), entries[0].Key)

	// A deleter that died after its commit would leave an object behind, and a writer that died an upload.
	bucket := r.bucket.Open(t)
	require.NoError(t, bucket.Put(t.Context(), entries[0].Key, bytes.NewReader(segment), int64(len(segment))))
	askHDFS(t, r.bucket, http.MethodPut, "CREATE", entries[1].Key+".PAAAAAAAAAAAAAAA._COPYING_")
	require.Equal(t, []string{entries[1].Key}, unfinished(t, r.bucket))
	r.gc().ok(t)
	r.waitOnlyNamed()

	manifestKey := r.archive().Partition(layout.Partition{Topic: p.topic, TopicID: p.id}).Key(layout.ManifestName)
	require.NoError(t, bucket.Delete(t.Context(), manifestKey, entries[1].sibling(".index")))
	r.read("verify").failed(t, 1, "sediment repair")
	r.read("repair", "--yes", "--brokers", strings.Join(r.kafka.Bootstrap(), ",")).ok(t)
	r.read("verify", "--deep").ok(t)
	offsets, values := p.consumed()
	require.Len(t, offsets, int(end-start))
	require.True(t, slices.IsSorted(offsets))
	for offset := start; offset < end; offset++ {
		require.Equal(t, p.acknowledged[offset], values[offset], "offset %d", offset)
	}
}

// askHDFS makes a request about a file of the bucket without Sediment's client, as curl would.
func askHDFS(t *testing.T, bucket testenv.Bucket, method, op, file string) []byte {
	t.Helper()
	address, err := url.Parse(bucket.URL)
	require.NoError(t, err)
	address.Scheme, address.Path = "http", "/webhdfs/v1"+address.Path+"/"+file
	address.RawQuery = "op=" + op + "&user.name=" + testenv.HDFSUser
	request, err := http.NewRequestWithContext(t.Context(), method, address.String(), nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Less(t, response.StatusCode, http.StatusMultipleChoices, "%s", answer)
	return answer
}
