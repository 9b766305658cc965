package deploy

import (
	"crypto/sha256"
	"crypto/x509"
	"debug/buildinfo"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// image is what "make image" builds, after a way through a registry.
type image struct {
	// layout has only this machine's architecture, and root its files.
	layout, root string
	// process is what umoci has made of the image's configuration and its /etc/passwd.
	process struct {
		User      struct{ UID, GID uint32 }
		Args, Env []string
		Cwd       string
	}
}

func TestTheImage(t *testing.T) {
	t.Parallel()
	testenv.NeedsRoot(t)
	i := pushAndUnpack(t)
	t.Run("the Dockerfile has its files", i.compareFiles) // first, since the program then writes there
	t.Run("the Dockerfile has its configuration", i.compareConfig)
	t.Run("its program is built as the released one is", i.compareProgram)
	t.Run("it trusts the public authorities", i.checkAuthorities)
	t.Run("its user runs a backfill", i.backfill)
}

func pushAndUnpack(t *testing.T) *image {
	skopeo, umoci := testenv.Installed(t, "skopeo"), testenv.Installed(t, "umoci")
	testenv.StaticProgram(t) // compiles all that the image needs, once
	dir := t.TempDir()
	printed := output(t, atRoot(t, "make", "-s", "image", "ARCHES="+runtime.GOARCH, "IMAGE_DIR="+dir+"/built"))

	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	pushed := "docker://" + server.Listener.Addr().String() + "/sediment:0.1.0"
	output(t, exec.Command(skopeo, "copy", "--all", "--dest-tls-verify=false", "--digestfile", dir+"/digest",
		"oci:"+dir+"/built", pushed))
	require.Contains(t, printed, "with digest "+read(t, dir+"/digest"))

	i := &image{layout: dir + "/pulled:latest", root: dir + "/bundle/rootfs"}
	output(t, exec.Command(skopeo, "copy", "--src-tls-verify=false", pushed, "oci:"+i.layout))
	output(t, exec.Command(umoci, "unpack", "--image", i.layout, dir+"/bundle"))
	var bundle struct{ Process json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(read(t, dir+"/bundle/config.json")), &bundle))
	require.NoError(t, json.Unmarshal(bundle.Process, &i.process))
	return i
}

// describeFiles has the mode, owner and digest of all that lies below root.
func describeFiles(t *testing.T, root string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		stat, name := info.Sys().(*syscall.Stat_t), strings.TrimPrefix(path, root)
		files[name] = fmt.Sprintf("%s %d:%d", info.Mode(), stat.Uid, stat.Gid)
		if !info.IsDir() {
			files[name] += fmt.Sprintf(" %x", sha256.Sum256([]byte(read(t, path))))
		}
		return nil
	}))
	return files
}

// compareFiles runs the Dockerfile's own command. That builds the program again, which shows it to be reproducible.
func (i *image) compareFiles(t *testing.T) {
	dockerfile, out := read(t, "Dockerfile"), t.TempDir()+"/out"
	require.Contains(t, dockerfile, "\nFROM scratch\nCOPY --from=build /out/ /\n")
	command := regexp.MustCompile(`(?m)^RUN (.*) /out$`).FindStringSubmatch(dockerfile)
	require.NotNil(t, command)
	build := atRoot(t, "sh", "-c", "umask 077 && "+command[1]+` "$0"`, out)
	build.Env = append(build.Env, "TARGETARCH="+runtime.GOARCH, "TZ=Asia/Tokyo")
	output(t, build)
	files := describeFiles(t, i.root)
	require.Equal(t, files, describeFiles(t, out))
	require.Equal(t, "dtrwxrwxrwx 0:0", files["/tmp"])
}

func (i *image) compareConfig(t *testing.T) {
	_, stage, _ := strings.Cut(read(t, "Dockerfile"), "\nCOPY --from=build /out/ /\n")
	fields := map[string]json.RawMessage{}
	var env []string
	ports := map[string]struct{}{}
	for line := range strings.Lines(stage) {
		switch instruction, value, _ := strings.Cut(strings.TrimSpace(line), " "); instruction {
		case "ENV":
			env = append(env, value)
		case "EXPOSE":
			ports[value] = struct{}{}
		case "USER":
			fields["User"] = toJSON(t, value)
		case "WORKDIR":
			fields["WorkingDir"] = toJSON(t, value)
		case "ENTRYPOINT":
			fields["Entrypoint"] = json.RawMessage(value)
		case "CMD":
			fields["Cmd"] = json.RawMessage(value)
		default:
			require.FailNow(t, "make image has nothing like "+line)
		}
	}
	fields["Env"], fields["ExposedPorts"] = toJSON(t, env), toJSON(t, ports)

	var built struct{ Config json.RawMessage }
	inspect := exec.Command(testenv.Installed(t, "skopeo"), "inspect", "--config", "--raw", "oci:"+i.layout)
	require.NoError(t, json.Unmarshal([]byte(output(t, inspect)), &built))
	require.JSONEq(t, string(toJSON(t, fields)), string(built.Config))
}

func toJSON[T string | []string | map[string]struct{} | map[string]json.RawMessage](t *testing.T, value T) []byte {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return text
}

func (i *image) compareProgram(t *testing.T) {
	settings := func(path string) []debug.BuildSetting {
		info, err := buildinfo.ReadFile(path)
		require.NoError(t, err)
		for _, module := range info.Deps {
			require.NotRegexp(t, "containerregistry|x509roots", module.Path, "only the image's builder needs it")
		}
		return slices.DeleteFunc(info.Settings, func(s debug.BuildSetting) bool { return strings.HasPrefix(s.Key, "vcs") })
	}
	require.Equal(t, settings(testenv.StaticProgram(t)), settings(i.program(t)))
}

// checkAuthorities looks where Go does first, for those that S3, Azure and Google Cloud use.
func (i *image) checkAuthorities(t *testing.T) {
	names := certificateNames(t, read(t, i.root+"/etc/ssl/certs/ca-certificates.crt"))
	require.Subset(t, names, []string{"Amazon Root CA 1", "DigiCert Global Root G2", "GTS Root R1"})
}

func certificateNames(t *testing.T, text string) (names []string) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		require.NoError(t, err)
		names = append(names, certificate.Subject.CommonName)
	}
	return names
}

func (i *image) variable(t *testing.T, name string) string {
	at := slices.IndexFunc(i.process.Env, func(v string) bool { return strings.HasPrefix(v, name+"=") })
	require.GreaterOrEqual(t, at, 0, "%s is not in %v", name, i.process.Env)
	return strings.TrimPrefix(i.process.Env[at], name+"=")
}

// program finds the entry point on the image's PATH.
func (i *image) program(t *testing.T) string {
	for _, dir := range filepath.SplitList(i.variable(t, "PATH")) {
		if path, err := exec.LookPath(filepath.Join(i.root, dir, i.process.Args[0])); err == nil {
			return path
		}
	}
	require.FailNow(t, "the entry point is not on the PATH")
	return ""
}

// command runs the entry point as a container would, though with no /proc and no /dev.
func (i *image) command(t *testing.T, env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(strings.TrimPrefix(i.program(t), i.root), args...)
	cmd.Dir, cmd.Env = i.process.Cwd, slices.Concat(i.process.Env, env)
	user := &syscall.Credential{Uid: i.process.User.UID, Gid: i.process.User.GID}
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: i.root, Credential: user, Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (i *image) backfill(t *testing.T) {
	security := render(t, minimalValues).pod(t, "DaemonSet").Security
	require.NotZero(t, i.process.User.UID)
	require.Equal(t, security.User, i.process.User.UID, "the chart runs as the image's user")
	require.NoError(t, testenv.CopyRecordedLogDir(i.root+"/kafka"))

	bucket := testenv.MinIO(t)
	for _, target := range []string{bucket.URL, "/tmp/archive", i.variable(t, "STATE_DIRECTORY"), i.variable(t, "HOME")} {
		printed := output(t, i.command(t, bucket.Env, "backfill", "--log-dir", "/kafka", "--store", target))
		require.Regexp(t, `Copied [1-9][\d,]* records`, printed)
		output(t, i.command(t, bucket.Env, "verify", "--deep", "--store", target))
	}
	printed, err := i.command(t, nil, "backfill", "--log-dir", "/kafka", "--store", "/usr/local/bin").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(printed), "permission denied")

	printed, err = i.command(t, []string{"TZ=Asia/Tokyo"}, "backfill", "--log-dir", "/kafka", "--store", "/tmp/zoned",
		"--log-level", "debug").CombinedOutput()
	require.NoError(t, err, "%s", printed)
	require.Contains(t, string(printed), "+09:00")
}
