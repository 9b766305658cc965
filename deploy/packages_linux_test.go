package deploy

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// The deb is only unpacked, so that the test leaves the machine as it was.
func TestPackages(t *testing.T) {
	t.Parallel()
	testenv.Fetched(t, "nfpm", "nfpm")
	testenv.StaticProgram(t) // compiles all that the script needs, once
	registerFiles(t, ".")
	dist, root := t.TempDir(), t.TempDir()
	build := exec.Command("./dist")
	build.Env = append(os.Environ(), "DIST="+dist, "ARCHES="+runtime.GOARCH)
	output(t, build)
	check := exec.Command("sha256sum", "--check", "SHA256SUMS")
	check.Dir = dist
	binary, _, _ := strings.Cut(output(t, check), ":")
	binary = filepath.Join(dist, binary)

	program, err := elf.Open(binary)
	require.NoError(t, err)
	defer program.Close()
	require.Nil(t, program.Section(".interp"), "the binary is not static")

	dpkg := testenv.Installed(t, "dpkg-deb")
	output(t, exec.Command(dpkg, "--raw-extract", binary+".deb", root))
	require.Equal(t, "/etc/sediment/environment\n/etc/sediment/sediment.yaml\n", read(t, root+"/DEBIAN/conffiles"))
	require.Regexp(t, `-rw------- root/root .* ./etc/sediment/environment`, output(t, exec.Command(dpkg, "--contents", binary+".deb")))
	require.Contains(t, read(t, root+"/usr/share/bash-completion/completions/sediment"), "__start_sediment")

	t.Run("systemd accepts the unit", func(t *testing.T) { checkUnit(t, root) })
	t.Run("the unit's command wants a store", func(t *testing.T) { checkCommand(t, root) })
	t.Run("the manual's unit for a reader", func(t *testing.T) { checkReaderUnit(t, root) })
	t.Run("the rpm has the same", func(t *testing.T) {
		rpm := exec.Command(testenv.Installed(t, "rpm"), "--dbpath", t.TempDir(), "--query", "--list", "--package", binary+".rpm")
		require.Subset(t, strings.Fields(output(t, rpm)), []string{"/usr/bin/sediment", "/etc/sediment/sediment.yaml", unitPath})
	})
}

const unitPath = "/usr/lib/systemd/system/sediment.service"

func checkUnit(t *testing.T, root string) {
	analyze := testenv.Installed(t, "systemd-analyze")
	unit := write(t, t.TempDir()+"/sediment.service", strings.Replace(read(t, root+unitPath), "=/usr/bin/sediment", "="+root+"/usr/bin/sediment", 1))
	// An unknown key is only a warning.
	printed, err := exec.Command(analyze, "verify", "--man=no", unit).CombinedOutput()
	require.NoError(t, err, "%s", printed)
	require.NotContains(t, string(printed), "sediment.service")
	output(t, exec.Command(analyze, "security", "--offline=true", "--threshold=20", unit))
}

// checkCommand runs the unit's command on the settings as shipped, which must not guess.
func checkCommand(t *testing.T, root string) {
	words := strings.Fields(strings.ReplaceAll(regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(read(t, root+unitPath))[1], " /", " "+root+"/"))
	cmd := exec.Command(root+words[0], words[1:]...)
	cmd.Env = []string{"SEDIMENT_BROKER_CONFIG=" + write(t, t.TempDir()+"/server.properties", "node.id=1\n")}
	printed, _ := cmd.CombinedOutput()
	require.Equal(t, 2, cmd.ProcessState.ExitCode(), "%s", printed)
	require.Contains(t, string(printed), "--store URL is required")
	require.Contains(t, string(printed), "--retention R is required")
}

// checkReaderUnit stands in for systemd, which copies each credential into a directory that it then names.
func checkReaderUnit(t *testing.T, root string) {
	found := regexp.MustCompile("(?s)```ini\n(.*?)```").FindStringSubmatch(read(t, root+"/usr/share/doc/sediment/hosts.md"))
	require.NotNil(t, found)
	text := strings.Replace(found[1], "=/usr/bin/sediment", "="+root+"/usr/bin/sediment", 1)
	unit := write(t, t.TempDir()+"/sediment-serve.service", text)
	printed, err := exec.Command(testenv.Installed(t, "systemd-analyze"), "verify", "--man=no", unit).CombinedOutput()
	require.NoError(t, err, "%s", printed)
	require.NotContains(t, string(printed), "sediment-serve.service")

	field := func(pattern string) string { return regexp.MustCompile("(?m)^" + pattern).FindStringSubmatch(text)[1] }
	credentials := t.TempDir()
	key := write(t, filepath.Join(credentials, field(`LoadCredential=(.*):`)), "no key\n")
	write(t, root+"/etc/sediment/serve.yaml", "store: "+t.TempDir())
	expand := strings.NewReplacer(" /etc/", " "+root+"/etc/", "${CREDENTIALS_DIRECTORY}", credentials)
	words := strings.Fields(expand.Replace(field(`ExecStart=(.*)`)))
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = []string{}
	printed, _ = cmd.CombinedOutput()
	require.Contains(t, string(printed), "identity file "+key+": line 1", "it must read the credential as its keys")
}
