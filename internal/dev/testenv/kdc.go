package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The realms of a [KDC]. Realm is the default, and OtherRealm has the hosts under other.test.
const (
	Realm      = "SEDIMENT.TEST"
	OtherRealm = "OTHER.TEST"
)

// KDC is MIT Kerberos's key distribution centre, on loopback.
type KDC struct {
	Address string
	// ConfigPath is a krb5.conf that names this KDC alone, and turns DNS off.
	ConfigPath string

	dir     string
	process *process
}

const krb5Conf = `[libdefaults]
default_realm = %[1]s
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
[realms]
%[1]s = {
kdc = %[3]s
}
%[2]s = {
kdc = %[3]s
}
[domain_realm]
.other.test = %[2]s
`

// NewKDC starts a KDC that ends with the test. It has no users yet.
func NewKDC(tb testing.TB) *KDC {
	tb.Helper()
	Needs(tb, "/usr/sbin/krb5kdc")
	Needs(tb, "/usr/sbin/kadmin.local")
	ports, err := freePorts(1)
	require.NoError(tb, err)
	k := &KDC{Address: loopback(ports[0]), dir: tb.TempDir()}
	k.ConfigPath = filepath.Join(k.dir, "krb5.conf")
	profile := fmt.Sprintf("[kdcdefaults]\nkdc_listen = %[1]s\nkdc_tcp_listen = %[1]s\n[logging]\ndefault = STDERR\n[realms]\n",
		k.Address)
	for _, realm := range []string{Realm, OtherRealm} {
		profile += fmt.Sprintf("%s = {\ndatabase_name = %[2]s\nkey_stash_file = %[2]s.stash\n}\n",
			realm, filepath.Join(k.dir, realm))
	}
	require.NoError(tb, os.WriteFile(filepath.Join(k.dir, "kdc.conf"), []byte(profile), 0o600))
	require.NoError(tb, os.WriteFile(k.ConfigPath, fmt.Appendf(nil, krb5Conf, Realm, OtherRealm, k.Address), 0o600))
	for _, realm := range []string{Realm, OtherRealm} {
		k.run(tb, "kdb5_util", "-r", realm, "-P", "master", "create", "-s")
	}
	k.Start(tb)
	tb.Cleanup(k.Stop)
	return k
}

// Start starts a stopped KDC at its old address.
func (k *KDC) Start(tb testing.TB) {
	tb.Helper()
	var err error
	k.process, err = startProcess(k.command("krb5kdc", "-n", "-r", Realm, "-r", OtherRealm), filepath.Join(k.dir, "kdc.out"))
	require.NoError(tb, err)
	ctx, cancel := context.WithTimeout(tb.Context(), kafkaTimeout)
	defer cancel()
	require.NoError(tb, k.process.waitReady(ctx, func(ctx context.Context) error {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", k.Address)
		if err != nil {
			return err
		}
		return socket.Close()
	}))
}

// Stop ends the KDC, and keeps its principals.
func (k *KDC) Stop() { k.process.kill() }

// Admin runs one command of kadmin, such as "delprinc ann".
func (k *KDC) Admin(tb testing.TB, realm string, command ...string) {
	tb.Helper()
	k.run(tb, "kadmin.local", append([]string{"-r", realm}, command...)...)
}

// Keytab creates a principal that must pre-authenticate, and returns the path of a keytab
// with its keys. The options are those of kadmin's ktadd.
func (k *KDC) Keytab(tb testing.TB, principal string, options ...string) string {
	tb.Helper()
	realm, path := Realm, filepath.Join(tb.TempDir(), "keytab")
	if _, named, ok := strings.Cut(principal, "@"); ok {
		realm = named
	}
	k.Admin(tb, realm, "addprinc", "-randkey", "+requires_preauth", principal)
	k.Admin(tb, realm, append(append([]string{"ktadd", "-k", path}, options...), principal)...)
	return path
}

func (k *KDC) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command("/usr/sbin/"+program, args...)
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+k.ConfigPath, "KRB5_KDC_PROFILE="+filepath.Join(k.dir, "kdc.conf"),
		"KRB5CCNAME=MEMORY:")
	return cmd
}

func (k *KDC) run(tb testing.TB, program string, args ...string) {
	tb.Helper()
	output, err := k.command(program, args...).CombinedOutput()
	require.NoError(tb, err, "%s", output)
}
