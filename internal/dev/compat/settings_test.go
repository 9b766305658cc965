package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/config"
)

func TestReleasedSettingsRemain(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		r.requireKept(t, settingsFile, settingFacts(t, strings.Fields(r.read(t, settingsFile))))
	})
}

// allSettingFacts finds the keys in the reference, which is generated from the declarations.
func allSettingFacts(t *testing.T) facts {
	t.Helper()
	page, err := os.ReadFile("../../../docs/settings.md")
	require.NoError(t, err)
	words := regexp.MustCompile(`[a-z][a-z0-9_]*`).FindAllString(string(page), -1)
	f := settingFacts(t, words)
	for _, word := range words {
		require.Equal(t, isSetting(config.Key(word)), f["file key "+word], "no sample value suits %s", word)
	}
	return f
}

// settingFacts tries each word as a key of the file, as a variable and as a key
// of a topic's rule, and says which of them the loader takes.
func settingFacts(t *testing.T, words []string) facts {
	t.Helper()
	dir := t.TempDir()
	file, properties := filepath.Join(dir, "sediment.yaml"), filepath.Join(dir, "kafka.properties")
	require.NoError(t, os.WriteFile(properties, []byte("listeners=PLAINTEXT://127.0.0.1:1\n"), 0o600))
	t.Setenv("SEDIMENT_CONFIG", file)
	// load returns nil if the settings are refused.
	load := func(yaml string, keys ...config.Key) *config.Settings {
		require.NoError(t, os.WriteFile(file, []byte(yaml), 0o600))
		settings, _ := config.Bind(pflag.NewFlagSet("", pflag.ContinueOnError), keys...).Load()
		return settings
	}
	require.Nil(t, load("no_such_key: 1"), "the file must be read, and be checked")

	f := facts{}
	if load("topics: [{match: a}]") != nil {
		f.add("rule key", "match")
	}
	for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
		key, variable := config.Key(word), "SEDIMENT_"+strings.ToUpper(word)
		samples := []string{"true", "1h", "16MiB", "16MiB/s", "5", "127.0.0.1:1", "keep", "skip", properties}
		for _, sample := range append(samples, config.Choices(key.Flag())...) {
			if load(fmt.Sprintf("topics: [{match: a, %s: %q}]", word, sample)) != nil {
				f.add("rule key", word)
			}
			if !isSetting(key) {
				continue
			}
			if s := load(fmt.Sprintf("%s: %q", word, sample), key); s != nil && s.IsSet(key) {
				f.add("file key", word)
			}
			t.Setenv(variable, sample)
			if s := load("", key); s != nil && s.IsSet(key) {
				f.add("variable", variable, "sets", word)
			}
			require.NoError(t, os.Unsetenv(variable))
		}
	}
	return f
}

// isSetting relies on Bind, which panics at a key that nothing declares.
func isSetting(key config.Key) (declared bool) {
	defer func() { declared = recover() == nil }()
	config.Bind(pflag.NewFlagSet("", pflag.ContinueOnError), key)
	return true
}
