package kerberos

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/stretchr/testify/require"
)

// stockConf has what distributions and FreeIPA write, and gokrb5 cannot read.
const stockConf = `Managed by the directory team.
[logging]
[libdefaults]
  dns_canonicalize_hostname = fallback
  default_ccache_name = KEYRING:persistent:%{uid}
  dns_lookup_kdc = Off
  udp_preference_limit = 0
  default_realm = "A.TEST"   # ours
  default_realm = B.TEST
[realms]
  A.TEST = {
    kdc = 127.0.0.1
    auth_to_local_names = {
      kdc = root
    }
    auth_to_local = RULE:[1:$1@$0](^.*@A.TEST$)s/@.{1,9}//
    kdc* = [::1]
  }*
; kdc = 127.0.0.3
[domain_realm]
  .A.test = A.TEST
`

func TestKrb5ConfAsItIsFoundOnHosts(t *testing.T) {
	dir := t.TempDir()
	save(t, dir, "conf.d/more", "[realms]\nA.TEST =\n{\nkdc = 127.0.0.2:750\n}")
	save(t, dir, "conf.d/more.rpmsave", "[broken]\nbroken")
	text := stockConf + "includedir " + filepath.Join(dir, "conf.d") + "/\n"
	_, sections, _ := strings.Cut(text, "[logging]\n")
	windows := "\ufeff" + strings.ReplaceAll(sections, "\n", "\r\n")
	for _, saved := range []string{text, windows, strings.ReplaceAll(text, "\n", "\r")} {
		c, err := readConfig(filepath.Join(dir, "absent") + ":" + save(t, dir, "krb5.conf", saved))
		require.NoError(t, err)
		require.Equal(t, []config.Realm{{Realm: "A.TEST", KDC: []string{"127.0.0.1:88", "[::1]:88", "127.0.0.2:750"}}}, c.Realms)
		require.Equal(t, "A.TEST", c.LibDefaults.DefaultRealm)
		require.Equal(t, "A.TEST", c.ResolveRealm("broker.a.test"))
		require.False(t, c.LibDefaults.DNSLookupKDC)
		require.Equal(t, 1, c.LibDefaults.UDPPreferenceLimit)
	}
	require.True(t, new(profile).config().LibDefaults.DNSLookupKDC)
}

func FuzzKrb5Conf(f *testing.F) {
	f.Add(stockConf)
	f.Fuzz(func(t *testing.T, text string) {
		var p profile
		if p.parse("krb5.conf", text, func(string, string) error { return nil }) != nil {
			return
		}
		for _, realm := range p.config().Realms {
			require.NotEmpty(t, realm.KDC)
			for _, address := range realm.KDC {
				if _, _, err := net.SplitHostPort(address); !strings.ContainsAny(address, "[]") {
					require.NoError(t, err)
				}
			}
		}
	})
}
