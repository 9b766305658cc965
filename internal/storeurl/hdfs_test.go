package storeurl

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/store/webhdfs"
)

func TestValidHDFSURLs(t *testing.T) {
	one := []string{"nn:9870"}
	for rawURL, want := range map[string]webhdfs.Config{
		"webhdfs://nn:9870/a/b/":                   {NameNodes: one, Path: "/a/b"},
		"WebHDFS://NN/a%20b?user=kafka":            {NameNodes: one, Path: "/a b", User: "kafka"},
		"webhdfs://nn/a?token_file=/t":             {NameNodes: one, Path: "/a", TokenFile: "/t"},
		"webhdfs://nn/a?ticket_cache=FILE:/tmp/cc": {NameNodes: one, Path: "/a", TicketCache: "FILE:/tmp/cc"},
		"swebhdfs://a.test:1,b.test,[::1]:3/a?principal=ann/host@A.TEST&keytab=/k&ca_file=/ca.pem": {
			NameNodes: []string{"a.test:1", "b.test:9871", "[::1]:3"}, Path: "/a",
			TLS: true, CAFile: "/ca.pem", Principal: "ann/host@A.TEST", Keytab: "/k",
		},
	} {
		got, err := parse(rawURL)
		require.NoError(t, err)
		require.Equal(t, want, *got.hdfs)
		require.Equal(t, rawURL, Redact(rawURL))
	}
}

func TestInvalidHDFSURLsSayWhyAndShowNoSecret(t *testing.T) {
	for rawURL, want := range map[string]string{
		"hdfs://nn:8020/a":                    "the NameNode's HTTP port",
		"webhdfs:/nn/a":                       "write webhdfs://host:9870/path",
		"webhdfs//nn/a":                       "must start with",
		"webhdfs:///a":                        "write webhdfs://host:9870/path",
		"webhdfs://a,/a":                      "commas between",
		"webhdfs://a;b/a":                     "commas between",
		"webhdfs://nn,NN:9870/a":              "nn:9870 twice",
		"webhdfs://nn:98700/a":                "1 to 65535",
		"webhdfs://nn":                        "name a directory",
		"webhdfs://nn/a/../b":                 "component",
		"webhdfs://nn/a:b":                    "colon",
		"webhdfs://nn/a#b":                    "%23",
		"webhdfs://nn/%zz":                    "malformed",
		"webhdfs://nn/webhdfs/v1/a":           "leave /webhdfs/v1 out",
		"webhdfs://ann:SECRET@nn/a":           "?user=NAME",
		"webhdfs://nn/a?delegation=SECRET":    "token_file",
		"webhdfs://nn/a?user=":                "exactly one value",
		"webhdfs://nn/a?keytab=/k":            "go together",
		"webhdfs://nn/a?user=a&token_file=/t": "only one of",
		"webhdfs://nn/a?ca_file=/ca.pem":      "needs swebhdfs://",

		"webhdfs://nn/a?token_file=" + strings.Repeat("SECRET", 15): "not the token itself",
	} {
		_, err := parse(rawURL)
		require.ErrorIs(t, err, ErrURL, rawURL)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "SECRET")
	}
}

func TestOnePlaceInHDFSHasSeveralURLs(t *testing.T) {
	for inner, want := range map[string]bool{
		"webhdfs://b:9870,a/kafka/copy?user=ann": true, "webhdfs://a,b/kafka2": false, "webhdfs://c/kafka": false,
	} {
		got, err := Within(inner, "webhdfs://a,b/kafka")
		require.NoError(t, err)
		require.Equal(t, want, got, inner)
	}
}

func FuzzHDFSURL(f *testing.F) {
	f.Add("a:1,[::1]/p?user=u")
	f.Fuzz(func(t *testing.T, rest string) {
		if at, err := parse("webhdfs://" + rest); err == nil {
			require.NoError(t, at.hdfs.Check())
			require.Greater(t, len(at.hdfs.Path), 1)
		}
	})
}
