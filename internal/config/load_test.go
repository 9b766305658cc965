package config

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

func allKeys() []Key { return keysOf(declare(&Settings{})) }

func bind(t *testing.T, keys []Key, args ...string) *Binding {
	t.Helper()
	set := pflag.NewFlagSet("test", pflag.ContinueOnError)
	b := Bind(set, keys...)
	require.NoError(t, set.Parse(args))
	return b
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func tryLoad(t *testing.T, yaml string, args ...string) (*Settings, error) {
	t.Helper()
	return bind(t, allKeys(), append(args, "--config", write(t, "s.yaml", yaml))...).Load()
}

func load(t *testing.T, yaml string, args ...string) *Settings {
	t.Helper()
	s, err := tryLoad(t, yaml, args...)
	require.NoError(t, err)
	return s
}

func TestDefaults(t *testing.T) {
	t.Setenv("STATE_DIRECTORY", "/state")
	s := load(t, "# nothing\n")
	require.False(t, s.Keyring.HasIdentities())
	require.Equal(t, &Settings{
		File: s.File, EntropyBits: 5, StateDir: "/state", DeleteGrace: 7 * day, MaxUploadInterval: time.Hour,
		RetentionInterval: time.Minute, SweepInterval: time.Hour, GroupsInterval: time.Minute,
		UploadRate: 200 << 20, MaxMemory: 96 << 20, MaxHeldBytes: 20 << 30, RescanInterval: 10 * time.Second,
		OnGap: GapFail, Compression: CompressionOff, Keyring: s.Keyring,
		ReadCache: 256 << 20, MaxRecordBytes: 64 << 20, Mode: KafkaPreferred, GapWait: 5 * time.Minute,
		Listen: "127.0.0.1:9092",
		HTTP:   "127.0.0.1:9308", LogLevel: "info", LogFormat: LogAuto, origins: map[Key]string{},
	}, s)
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Setenv("SEDIMENT_CLUSTER", "variable")
	t.Setenv("SEDIMENT_LOG_DIR", "/variable")
	t.Setenv("SEDIMENT_BROKERS", "variable:1,variable:2")
	t.Setenv("SEDIMENT_STORE", "")
	t.Setenv("SEDIMENT_HTTP", "")
	t.Setenv("SEDIMENT_SERVICE_PORT", "tcp://injected:1")
	s := load(t, "{store: file, cluster: file, log_dir: /file, brokers: [file:1], http: ':1', entropy_bits: 5}",
		"--cluster=first", "--cluster=flag", "--log-dir=/a, /b", "--log-dir=/c", "--log-dir=/a", "--create-bucket")

	require.Equal(t, "flag", s.Cluster)
	require.Equal(t, []string{"/a", "/b", "/c"}, s.LogDirs)
	require.Equal(t, []string{"variable:1", "variable:2"}, s.Brokers)
	require.Equal(t, "file", s.Store)
	require.Empty(t, s.HTTP)
	require.True(t, s.CreateBucket)
	require.True(t, s.IsSet(KeyEntropyBits))
	require.False(t, s.IsSet(KeyMaxMemory))
}

func TestGroupsIntervalCanBeOff(t *testing.T) {
	for _, text := range []string{"off", "OFF", "false"} {
		require.Zero(t, load(t, "groups_interval: "+text).GroupsInterval)
	}
	_, err := tryLoad(t, "groups_interval: 0")
	require.ErrorContains(t, err, "or off")
}

func TestPaths(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	withComma := write(t, "a,b", "")
	s := load(t, "state_dir: ~/state", "--log-dir", withComma, "--log-dir", "~/logs")
	require.Equal(t, "/home/me/state", s.StateDir)
	require.Equal(t, []string{withComma, "/home/me/logs"}, s.LogDirs)
}

func TestOneFileServesEveryCommand(t *testing.T) {
	t.Setenv("SEDIMENT_CONFIG", write(t, "s.yaml", "store: /s\nretention: 7d\nbroker_config: /missing\n"))
	t.Setenv("SEDIMENT_MAX_MEMORY", "not taken, so not read")
	s, err := bind(t, []Key{KeyStore, KeyUploadRate}).Default(KeyUploadRate, "1KiB/s").Load()
	require.NoError(t, err)
	require.Equal(t, "/s", s.Store)
	require.EqualValues(t, 1024, s.UploadRate)
	require.Zero(t, s.Retention)
}

func TestReloadLeavesEarlierSettingsAlone(t *testing.T) {
	path := write(t, "s.yaml", "log_dir: /a\nretention: 1d")
	b := bind(t, allKeys(), "--config", path)
	before, err := b.Load()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte("log_dir: /b"), 0o600))
	after, err := b.Load()
	require.NoError(t, err)

	require.Equal(t, []string{"/a"}, before.LogDirs)
	require.Equal(t, []string{"/b"}, after.LogDirs)
	require.Zero(t, after.Retention)
}

func TestEveryMissingSettingIsNamed(t *testing.T) {
	_, err := bind(t, allKeys(), "--store", " ", "--brokers", "a:1").Require(KeyStore, KeyLogDir, KeyBrokers, KeyRetention).Load()
	for _, want := range []string{"--store URL is required", "SEDIMENT_LOG_DIR", "--broker-config", `"retention" in the --config file`} {
		require.ErrorContains(t, err, want)
	}
	require.NotContains(t, err.Error(), "--brokers")
}

func TestBadValuesNameTheirSource(t *testing.T) {
	t.Setenv("SEDIMENT_RETENTION", "6m")
	_, err := tryLoad(t, "", "--entropy-bits=17", "--max-memory=96", "--rescan-interval=0", "--state-dir=")
	for _, want := range []string{
		`SEDIMENT_RETENTION: "6m"`, `--entropy-bits: "17"`, `--max-memory: "96"`, "--rescan-interval: must be", "--state-dir: is empty",
	} {
		require.ErrorContains(t, err, want)
	}
}
