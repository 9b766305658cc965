package testenv

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// Kinit fills a ticket cache from a keytab, with a ticket whose life is such as "1h".
func (k *KDC) Kinit(tb testing.TB, principal, keytab, cache, life string) {
	tb.Helper()
	cmd := exec.Command(Installed(tb, "kinit"), "-c", "FILE:"+cache, "-l", life, "-kt", keytab, principal)
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+k.ConfigPath)
	output, err := cmd.CombinedOutput()
	require.NoError(tb, err, "%s", output)
}
