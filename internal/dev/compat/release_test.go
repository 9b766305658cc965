package compat

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// The files of a release's record.
const (
	apiFile      = "api.txt"
	flagsFile    = "flags.txt"
	settingsFile = "settings.txt"
	httpFile     = "http.txt"
	jsonFile     = "json.txt"
	storedFile   = "stored.tar.gz"
	readingsDir  = "readings"
)

// A release is the directory that has the record of one.
type release string

func (r release) read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(string(r), name))
	require.NoError(t, err)
	return string(data)
}

func (r release) write(t *testing.T, name, content string) {
	t.Helper()
	path := filepath.Join(string(r), name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}

// requireKept fails if a line of one of the release's lists is no longer true.
func (r release) requireKept(t *testing.T, name string, today facts) {
	t.Helper()
	released := parseFacts(r.read(t, name))
	require.NotEmpty(t, released, name)
	if lost := released.without(today); len(lost) > 0 {
		t.Errorf("programs may rely on these lines of %s/%s, which no longer hold:\n%s", r, name, strings.Join(lost, "\n"))
	}
}

func eachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Helper()
	entries, err := os.ReadDir("testdata")
	require.NoError(t, err)
	found := false
	for _, entry := range entries {
		if entry.IsDir() {
			found = true
			t.Run(entry.Name(), func(t *testing.T) { test(t, release(filepath.Join("testdata", entry.Name()))) })
		}
	}
	require.True(t, found, "testdata has no release")
}

var (
	newRelease     = flag.String("release", "", "record this checkout as the release with this name")
	releasedBinary = flag.String("binary", "", "with -release, the binary built from this checkout (default a new build)")
)

func TestRecordRelease(t *testing.T) {
	if *newRelease == "" {
		t.Skip("run by: make record-release RELEASE=NAME")
	}
	require.Regexp(t, `^\w[\w.-]*$`, *newRelease)
	target := filepath.Join("testdata", *newRelease)
	require.NoDirExists(t, target, "a release's record is never replaced")
	t.Setenv("CI", "true") // a missing tool must not pass for a recording
	binary := *releasedBinary
	if binary == "" {
		binary = testenv.Program(t)
	}

	// Nothing reaches testdata unless all of it could be recorded.
	r := release(t.TempDir())
	r.write(t, apiFile, describeAPI(loadPublicPackages(t).packages))
	r.write(t, flagsFile, flagFacts(t, binary).String())
	r.write(t, settingsFile, allSettingFacts(t).String())
	r.write(t, storedFile, writeHistory(t, binary))
	assertOneOfEverything(t, r)
	for name, lines := range unpackInstallation(t, r, binary).readings() {
		r.write(t, filepath.Join(readingsDir, name), lines)
	}
	overHTTP, inJSON := resumeRelease(t, r, binary)
	r.write(t, httpFile, overHTTP.String())
	r.write(t, jsonFile, inJSON.String())
	require.False(t, t.Failed())
	require.NoError(t, os.CopyFS(target, os.DirFS(string(r))))
}
