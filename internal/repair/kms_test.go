package repair

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/entry"
	"github.com/sediment-kafka/sediment/internal/entry/keys"
	st "github.com/sediment-kafka/sediment/internal/segment/segmenttest"
	"github.com/sediment-kafka/sediment/manifest"
)

const kmsARN = "arn:aws:kms:eu-west-1:111122223333:key/1234abcd"

// startKMS starts a KMS that wraps nothing. It fails with the status that the result is set to.
func startKMS(t *testing.T) (status *atomic.Int64) {
	status = &atomic.Int64{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code := int(status.Load()); code != 0 {
			w.WriteHeader(code)
			fmt.Fprintf(w, `{"__type": %q}`, map[int]string{400: "AccessDeniedException", 500: "KMSInternalException"}[code])
			return
		}
		var message struct {
			KeyID                     string `json:"KeyId"`
			Plaintext, CiphertextBlob []byte
		}
		_ = json.NewDecoder(r.Body).Decode(&message) // the client sees an empty answer
		message.KeyID, message.Plaintext, message.CiphertextBlob = kmsARN, message.CiphertextBlob, message.Plaintext
		_ = json.NewEncoder(w).Encode(message) // fails only if the client has gone
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL_KMS": server.URL, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_PROFILE": "", "AWS_REGION": "us-east-1", "AWS_MAX_ATTEMPTS": "1",
	} {
		t.Setenv(name, value)
	}
	return status
}

// newKMSFixture runs on the real clock, since it makes requests.
func newKMSFixture(t *testing.T, key string) *fixture {
	f := newFixture(t, manifest.Age)
	to, err := keys.ParseRecipients(key, f.escrow.Public)
	require.NoError(t, err)
	f.encodings = []entry.Encoding{{EncryptTo: to}}
	f.changeTopic(func(t *manifest.Topic) { t.AddRecipients(to.Names()...) })
	return f
}

func TestAKMSThatFailsIsNeverTakenForDamage(t *testing.T) {
	status := startKMS(t)
	f := newKMSFixture(t, "awskms://"+kmsARN)
	e := f.addRuns(0, 0, 100)[0]
	for _, code := range []int64{http.StatusBadRequest, http.StatusInternalServerError} {
		status.Store(code)
		summary, notes := f.run(t.Context(), Options{Keyring: &keys.Keyring{}})
		require.Empty(t, notes)
		require.Equal(t, 1, summary.Locked)

		putBack := f.backUp()
		f.store.Remove(f.manifestKey())
		f.requireRefused(Options{Keyring: &keys.Keyring{}}, f.logKey(e), kmsARN, f.escrow.Public)
		putBack()
	}
}

func TestACopyForKMSNeedsTheKeysRegion(t *testing.T) {
	startKMS(t)
	for _, key := range []string{"awskms://" + kmsARN, "awskms://alias/team?region=eu-west-1"} {
		f := newKMSFixture(t, key)
		f.needCopy()
		f.store.Remove(f.manifestKey())
		if key != "awskms://"+kmsARN {
			summary, notes := f.run(t.Context(), Options{})
			require.Equal(t, 1, summary.Failed)
			require.Contains(t, notes, "awskms://alias/team; give that in full with --encrypt-to")
			f.repair(func(o *Options) { o.EncryptTo = func(string) keys.Recipients { return f.lastEncoding().EncryptTo } })
		} else {
			f.repair()
		}
		f.requireBytes(st.Run(0, 300, 10))
	}
}
