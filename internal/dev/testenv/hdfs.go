package testenv

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/store"
)

const (
	// HDFSUser is an ordinary user, who may make directories in the root.
	HDFSUser = storeUser
	// HDFSSuperuser may do anything.
	HDFSSuperuser = "hdfs"

	hdfsStartTimeout = 3 * time.Minute
)

//go:embed tools/MiniHDFS.java
var miniHDFS []byte

var sharedHDFS shared[*HDFSCluster]

// HDFSOptions describes a cluster. The zero value has one NameNode, plain HTTP and simple sign-in.
type HDFSOptions struct {
	// NameNodes above one make a cluster with high availability, in which the first is active.
	NameNodes int
	// TLS is the identity of all servers.
	TLS *Identity
	// Settings are Hadoop's, and override the test's own.
	Settings map[string]string

	krb5Conf string
}

// HDFSCluster is Hadoop's minicluster, with one DataNode.
type HDFSCluster struct {
	// NameNodes has the host:port of each one's WebHDFS.
	NameNodes []string

	scheme, commands string
}

// HDFS returns a new directory on the shared cluster.
func HDFS(tb testing.TB) Bucket {
	tb.Helper()
	b := Bucket{URL: SharedHDFS(tb).NewURL() + "?user=" + HDFSUser, Env: storeEnv()}
	_, err := storeurl.Open(tb.Context(), b.URL, storeurl.Options{CreateBucket: true})
	require.NoError(tb, err)
	return b
}

// SharedHDFS returns the cluster that all tests of a binary use. They must not change its NameNode's state.
func SharedHDFS(tb testing.TB) *HDFSCluster {
	tb.Helper()
	toolDir(tb, "hadoop")
	return sharedHDFS.get(tb, startWarmHDFS)
}

// startWarmHDFS makes the first write and read itself. Java loads its classes for those,
// which on a busy machine can take longer than a command waits for a store.
func startWarmHDFS(dir string) (*HDFSCluster, func(), error) {
	cluster, stop, err := HDFSOptions{}.start(dir)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), hdfsStartTimeout)
	defer cancel()
	err = cluster.probe(ctx)
	for errors.Is(err, store.ErrUnavailable) && ctx.Err() == nil {
		err = cluster.probe(ctx)
	}
	if err != nil {
		stop()
		return nil, nil, err
	}
	return cluster, stop, nil
}

func (c *HDFSCluster) probe(ctx context.Context) error {
	s, err := storeurl.Open(ctx, c.NewURL()+"?user="+HDFSUser, storeurl.Options{CreateBucket: true})
	if err != nil {
		return err
	}
	return store.Probe(ctx, s, "")
}

// NewHDFS starts a cluster that ends with the test.
func NewHDFS(tb testing.TB, o HDFSOptions) *HDFSCluster {
	tb.Helper()
	toolDir(tb, "hadoop")
	cluster, stop, err := o.start(tb.TempDir())
	require.NoError(tb, err)
	tb.Cleanup(stop)
	return cluster
}

// WithKerberos returns the options of a cluster that takes only kdc's tickets, and its own delegation tokens.
func (o HDFSOptions) WithKerberos(tb testing.TB, kdc *KDC) HDFSOptions {
	tb.Helper()
	server, web := HDFSSuperuser+"/127.0.0.1@"+Realm, "HTTP/127.0.0.1@"+Realm
	serverKeys, webKeys := kdc.Keytab(tb, server), kdc.Keytab(tb, web)
	settings := map[string]string{
		"hadoop.security.authentication":  "kerberos",
		"hadoop.http.authentication.type": "kerberos",
		"dfs.block.access.token.enable":   "true",
		"ignore.secure.ports.for.testing": "true",

		"dfs.namenode.kerberos.principal": server, "dfs.namenode.keytab.file": serverKeys,
		"dfs.datanode.kerberos.principal": server, "dfs.datanode.keytab.file": serverKeys,
		"dfs.web.authentication.kerberos.principal": web, "dfs.web.authentication.kerberos.keytab": webKeys,
		"hadoop.http.authentication.kerberos.principal": web, "hadoop.http.authentication.kerberos.keytab": webKeys,
	}
	maps.Copy(settings, o.Settings)
	o.Settings, o.krb5Conf = settings, kdc.ConfigPath
	return o
}

// NewURL returns the URL, without parameters, of a directory that does not exist yet.
func (c *HDFSCluster) NewURL() string {
	return fmt.Sprintf("%s://%s/test-%s/archive", c.scheme, strings.Join(c.NameNodes, ","), strings.ToLower(rand.Text()))
}

// Admin runs a command on a NameNode: "active", "standby", "observer", "stop", "safemode ENTER",
// "safemode LEAVE", "quota PATH NAMES BYTES", or "fetchdt USER FILE". "expire-tokens" returns their number,
// and "rpc-address" a host:port.
func (c *HDFSCluster) Admin(tb testing.TB, nameNode int, command string) string {
	tb.Helper()
	verb, rest, _ := strings.Cut(command, " ")
	answer, err := c.run(tb.Context(), fmt.Sprintf("%s %d %s", verb, nameNode, rest))
	require.NoError(tb, err)
	return answer
}

func (c *HDFSCluster) run(ctx context.Context, command string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.commands, strings.NewReader(command))
	if err != nil {
		return "", err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("HDFS refuses %q: %s", command, answer)
	}
	return string(answer), err
}

func (o HDFSOptions) start(dir string) (*HDFSCluster, func(), error) {
	jars, err := findTool("hadoop")
	if err != nil {
		return nil, nil, err
	}
	ports, err := freePorts(1)
	if err != nil {
		return nil, nil, err
	}
	if err := o.writeFiles(dir); err != nil {
		return nil, nil, fmt.Errorf("write the settings of HDFS: %w", err)
	}
	cmd := exec.Command("java", "-Xms64m", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"-XX:-UsePerfData", "-Djava.io.tmpdir="+dir, "-Djava.net.preferIPv4Stack=true",
		"-Djava.security.krb5.conf="+o.krb5Conf, "--add-opens=java.base/java.lang=ALL-UNNAMED",
		"-cp", dir+":"+filepath.Join(jars, "*"),
		"MiniHDFS.java", "hdfs.properties", strconv.Itoa(max(o.NameNodes, 1)), strconv.Itoa(ports[0]))
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "HADOOP_USER_NAME="+HDFSSuperuser, "KRB5CCNAME="+os.DevNull)
	server, err := startProcess(cmd, filepath.Join(dir, "server.log"))
	if err != nil {
		return nil, nil, err
	}
	c := &HDFSCluster{scheme: "webhdfs", commands: "http://" + loopback(ports[0])}
	if o.TLS != nil {
		c.scheme = "swebhdfs"
	}
	ctx, cancel := context.WithTimeout(context.Background(), hdfsStartTimeout)
	defer cancel()
	if err := server.waitReady(ctx, c.findNameNodes); err != nil {
		server.kill()
		return nil, nil, err
	}
	return c, server.kill, nil
}

func (c *HDFSCluster) findNameNodes(ctx context.Context) error {
	ports, err := c.run(ctx, "ports")
	if err != nil {
		return err
	}
	for port := range strings.FieldsSeq(ports) {
		c.NameNodes = append(c.NameNodes, "127.0.0.1:"+port)
	}
	return nil
}

const hdfsSettings = `
dfs.replication=1
dfs.ls.limit=8
dfs.namenode.https-address=127.0.0.1:0
dfs.datanode.https.address=127.0.0.1:0
dfs.namenode.fs-limits.min-block-size=0
dfs.namenode.metrics.logger.period.seconds=0
dfs.datanode.metrics.logger.period.seconds=0
dfs.datanode.directoryscan.interval=-1
dfs.datanode.scan.period.hours=-1
dfs.heartbeat.interval=1
dfs.client.block.write.locateFollowingBlock.initial.delay.ms=20
dfs.client.block.write.locateFollowingBlock.retries=12
hadoop.security.group.mapping=org.apache.hadoop.security.NullGroupsMapping
`

// With these the DataNode finds the active NameNode by the name service, as in production.
const hdfsFailoverSettings = `
fs.defaultFS=hdfs://minidfs-ns
dfs.ha.standby.checkpoints=false
dfs.namenode.state.context.enabled=true
dfs.client.failover.sleep.base.millis=50
dfs.client.failover.proxy.provider.minidfs-ns=\
  org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider
`

const hdfsTLSSettings = `<configuration>
<property><name>ssl.server.keystore.location</name><value>server.p12</value></property>
<property><name>ssl.server.keystore.type</name><value>pkcs12</value></property>
<property><name>ssl.server.keystore.password</name><value>` + storePassword + `</value></property>
</configuration>`

func (o HDFSOptions) writeFiles(dir string) (err error) {
	files := map[string][]byte{"MiniHDFS.java": miniHDFS}
	settings := []byte(hdfsSettings)
	if o.NameNodes > 1 {
		settings = append(settings, hdfsFailoverSettings...)
	}
	if o.TLS != nil {
		settings = append(settings, "dfs.http.policy=HTTPS_ONLY\n"...)
		files["ssl-server.xml"] = []byte(hdfsTLSSettings)
		files["server.p12"], err = pkcs12.Modern.Encode(o.TLS.PrivateKey, o.TLS.Leaf, nil, storePassword)
	}
	for key, value := range o.Settings {
		settings = fmt.Appendf(settings, "%s=%s\n", key, value)
	}
	files["hdfs.properties"] = settings
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return err
}
