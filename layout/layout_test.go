package layout

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

const someID = "q1Sh-9_ISia_zwGINzRvyQ"

func TestDirStartsWithTheEntropyOfThePartition(t *testing.T) {
	for _, c := range []struct {
		cluster, topic string
		index          int32
		want           string
	}{
		{"my-cluster", "my-topic", 0, "111"},
		{"my-cluster", "my-topic", 1, "100"},
		{"test-cluster", "test_topic_a", 0, "01010"},
		{"prod01", "orders.v2", 17, "110101101"},
		{"prod01", "orders.v2", 1023, "0000000011101010"},
	} {
		want := fmt.Sprintf("%s/%s/%s/%s/%d/", c.want, c.cluster, c.topic, someID, c.index)
		require.Equal(t, want, Dir(c.cluster, len(c.want), Partition{c.topic, someID, c.index}))
	}
	require.Equal(t, "c/t/"+someID+"/3/", Dir("c", 0, Partition{"t", someID, 3}))
}

func TestNamesThatWouldEscapeTheirPlaceAreRefused(t *testing.T) {
	for _, name := range []string{"", ".", "..", "a/b", "a b", "é", "a\n"} {
		require.Error(t, CheckCluster(name), "%q", name)
		require.Error(t, CheckTopic(name, someID), "%q", name)
	}
	require.ErrorContains(t, CheckCluster("_catalog"), "reserved")
	require.ErrorContains(t, CheckCluster("_probe"), "reserved")
	require.Error(t, CheckTopic("t", "../"+someID[3:]))
	require.NoError(t, CheckCluster("_Sh-9_ISia_zwGINzRvyQq"))
	require.NoError(t, CheckTopic("a.b-1", ZeroTopicID))
}

func TestCatalogKeysParseBack(t *testing.T) {
	require.Equal(t, "_catalog/prod/archive.json", ArchiveKey("prod"))
	cluster, ok := ParseArchiveKey(ArchiveKey("prod"))
	require.True(t, ok)
	require.Equal(t, "prod", cluster)

	key := TopicKey("prod", "a.b", someID)
	require.Equal(t, "_catalog/prod/topics/a.b/"+someID+".json", key)
	topic, id, ok := ParseTopicKey("prod", key)
	require.True(t, ok)
	require.Equal(t, []string{"a.b", someID}, []string{topic, id})

	for _, foreign := range []string{key + ".bak", "_catalog/prod/topics/readme", ProbePrefix + "archive.json", "prod/archive.json"} {
		_, isArchive := ParseArchiveKey(foreign)
		_, _, isTopic := ParseTopicKey("prod", foreign)
		require.False(t, isArchive || isTopic, foreign)
	}
}

func TestGenerationIsReadOnlyFromOurOwnNames(t *testing.T) {
	stem := Stem(42, 7, 0xabc)
	require.Equal(t, "00000000000000000042.7-0000000000000abc", stem)
	for _, name := range []string{stem + LogSuffix, stem + IndexSuffix, stem + TimeIndexSuffix, stem + TxnSuffix, PageName(7, 1)} {
		generation, ok := Generation(name)
		require.True(t, ok, name)
		require.EqualValues(t, 7, generation)
	}
	for _, name := range []string{ManifestName, stem, stem + ".log.bak", "x/" + stem + ".log", "00000000000000000042.log"} {
		_, ok := Generation(name)
		require.False(t, ok, name)
	}
}

func TestTheNameOfALogSaysHowItIsStored(t *testing.T) {
	stem := Stem(5, 3, 1)
	for _, encoding := range []string{"", "zst", "age", "zst.age"} {
		name := LogName(stem, encoding)
		gotStem, gotEncoding, isLog := ParseLogName(name)
		generation, ours := Generation(name)
		require.True(t, isLog && ours, name)
		require.Equal(t, []string{stem, encoding}, []string{gotStem, gotEncoding})
		require.EqualValues(t, 3, generation)
	}
	for _, encoding := range []string{"age.zst", "gz", "zst.zst"} {
		_, ours := Generation(LogName(stem, encoding))
		require.False(t, ours, "a sweep must leave %s alone", encoding)
	}
	_, _, isLog := ParseLogName(stem + BatchesSuffix)
	require.False(t, isLog)
}
