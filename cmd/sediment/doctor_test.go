package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/inspect/doctor"
)

// diagnosis is what doctor found, by check. It has no brokers, which the checks of keys do not need.
type diagnosis map[string]doctor.Finding

func (e encrypted) diagnose(settings ...string) diagnosis {
	file := writeSettings(e.t, filepath.Join(e.t.TempDir(), "s.yaml"), append(settings, "identity_file: /missing")...)
	r := e.run("doctor --json --cluster prod --config " + file + " --log-dir " + e.logDir +
		" --state-dir " + e.t.TempDir() + " --brokers " + deadBroker(e.t))
	found := diagnosis{}
	for _, f := range jsonLines[doctor.Finding](e.t, r.stdout) {
		found[f.Check] = f
	}
	return found
}

func (d diagnosis) has(t *testing.T, check string, result doctor.Result, parts ...string) {
	t.Helper()
	require.Equal(t, result, d[check].Result, d[check])
	for _, part := range parts {
		require.Contains(t, d[check].Detail+d[check].Fix, part)
	}
}

func TestDoctorChecksRecipientsAgainstTheArchive(t *testing.T) {
	e := newEncrypted(t)
	both := "encrypt_to: [" + e.old.Public + ", " + e.current.Public + "]"
	const lost = "a lost key is a lost archive"

	d := e.diagnose(both)
	d.has(t, "recipients", doctor.OK, e.old.Public, e.current.Public, lost)
	d.has(t, "encrypted topics", doctor.OK, "1 encrypted topic")
	d.has(t, "archive", doctor.OK)

	d = e.diagnose(both, "topics: [{match: audit, encrypt_to: "+e.wrong.Public+"}, {match: orders, encrypt_to: off}]")
	d.has(t, "recipients", doctor.Warning, e.wrong.Public, lost, "second recipient")
	d.has(t, "encrypted topics", doctor.Failed, "orders", e.current.Public)

	d = e.diagnose("topics: [{match: orders, upload: false}]")
	d.has(t, "recipients", doctor.OK, "none")
	d.has(t, "encrypted topics", doctor.OK, "none")

	e.store = archiveWithAGap(t)
	e.diagnose("compression: zstd").has(t, "archive", doctor.Failed, "has format 1",
		"sediment upgrade --cluster=prod", "sediment upgrade, which shows")
}

// mockKMS has the one key alias/archive, and is the only endpoint that the AWS SDK knows.
func mockKMS(t *testing.T) {
	address := listening(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			KeyID string `json:"KeyId"`
		}
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&request))
		assert.Equal(t, "TrentService.Encrypt", r.Header.Get("X-Amz-Target"))
		answer := `{"KeyId": "arn:aws:kms:us-east-1:111122223333:key/1", "CiphertextBlob": "d3JhcHBlZA=="}`
		if request.KeyID != "alias/archive" {
			w.WriteHeader(http.StatusBadRequest)
			answer = `{"__type": "AccessDeniedException", "message": "not allowed"}`
		}
		_, _ = io.WriteString(w, answer)
	}))
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": "http://" + address, "AWS_ENDPOINT_URL_KMS": "http://" + address, "AWS_REGION": "us-east-1",
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
}

func TestDoctorAsksKMSAboutEachRulesKey(t *testing.T) {
	mockKMS(t)
	e := newEncrypted(t)
	top := "encrypt_to: [awskms://alias/archive, " + e.current.Public + "]"
	e.diagnose(top).has(t, "recipients", doctor.OK, "awskms://alias/archive")
	e.diagnose(top, "topics: [{match: audit, encrypt_to: 'awskms://alias/other'}]").
		has(t, "recipients", doctor.Failed, "awskms://alias/other", "AccessDenied", "kms:Encrypt")
}
