package deploy

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyReadersGetTheSecretKeys(t *testing.T) {
	all := render(t, "strimzi", "backfill", "relay", "verify", "encryption")
	for kind, want := range map[string]bool{"DaemonSet": false, "Job": false, "Deployment": true, "CronJob": true} {
		mounted := false
		for _, v := range all.pod(t, kind).Volumes {
			mounted = mounted || v.Secret != nil && v.Secret.Name == "sediment-keys"
		}
		assert.Equal(t, want, mounted, kind)
	}
	settings := func(owner string) string { return all.find(t, "ConfigMap", "sediment-"+owner).Data["sediment.yaml"] }
	assert.Contains(t, settings("agent"), "compression: zstd\nencrypt_to:\n- age1")
	assert.NotContains(t, settings("agent"), "identity_file")
	assert.Contains(t, settings("serve"), "identity_file: /secrets/sediment-keys/team.key")
	assert.Contains(t, settings("verify"), "identity_file: /secrets/sediment-keys/team.key")
}

func TestValuesThatWouldExposeKeysOrRecordsAreRefused(t *testing.T) {
	const (
		serve  = "serve: {enabled: true, fileSecrets: [keys], config: {insecure: true, identity_file: /secrets/keys/a}}"
		verify = "verify: {enabled: true, fileSecrets: [keys], config: {identity_file: [/other, /secrets/keys/a]}}"
	)
	for _, c := range []struct{ reader, wrong, want string }{
		{serve, "config: {identity_file: /key}", "need no secret key"},
		{serve, "config: {encrypt_to: ''}", "in the clear"},
		{serve, "config: {encrypt_to: []}", "in the clear"},
		{serve, "config: {encrypt_to: }", "in the clear"},
		{serve, "serve: {fileSecrets: []}", "add keys to serve.fileSecrets"},
		{serve, "agent: {fileSecrets: [keys]}", "the agents would get the Secret keys"},
		{verify, "agent: {envSecrets: [keys]}", "the agents would get the Secret keys"},
		{verify, "{agent: {enabled: false, fileSecrets: [keys]}, backfill: {enabled: true, claim: a}}", "the agents would get"},
		{serve, "strimzi", "serve.nodeSelector"},
		{verify, "config: {log_dir: /var/lib/*/data}", "verify.nodeSelector"},
		{verify, "config: {log_dir: /data/kubelet/pods/*/a}", "verify.nodeSelector"},
	} {
		printed, err := template(t, minimalValues, c.reader, c.wrong).CombinedOutput()
		require.Error(t, err, c.wrong)
		assert.Contains(t, string(printed), c.want)
	}
	render(t, minimalValues, serve, verify, "{config: {encrypt_to: off}, agent: {fileSecrets: [other]}}")
}
