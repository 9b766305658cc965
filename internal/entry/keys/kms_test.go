package keys

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/require"
)

// fakeKMS gives the answers that moto cannot. The commands are tested against moto.
type fakeKMS struct {
	mu       sync.Mutex
	blobSize int
	// answers replace its own, by the request's key.
	answers  map[string]answer
	requests int
}

type answer struct {
	status int
	body   string
}

func exception(status int, code string) answer {
	return answer{status, `{"__type": "` + code + `", "message": "a\u001b[2Jb"}`}
}

// newFakeKMS becomes the endpoint of every AWS service, for the rest of the test.
func newFakeKMS(t *testing.T) *fakeKMS {
	f := &fakeKMS{answers: map[string]answer{}}
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.URL)
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	return f
}

func (f *fakeKMS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests++
	var message struct {
		KeyID                     string `json:"KeyId"`
		Plaintext, CiphertextBlob []byte
	}
	_ = json.NewDecoder(r.Body).Decode(&message) // the client sees an empty answer
	if a, ok := f.answers[message.KeyID]; ok {
		w.WriteHeader(a.status)
		fmt.Fprint(w, a.body)
		return
	}
	if !keyARN.MatchString(message.KeyID) {
		message.KeyID = testARN
	}
	padded := fmt.Appendf(nil, "%*s", f.blobSize, message.Plaintext)
	message.Plaintext, message.CiphertextBlob = bytes.TrimSpace(message.CiphertextBlob), padded
	_ = json.NewEncoder(w).Encode(message) // fails only if the client has gone
}

func (f *fakeKMS) set(key string, a answer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answers[key] = a
}

func (f *fakeKMS) takeCount() (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, f.requests = f.requests, 0
	return n
}

func unlockError(t *testing.T, k *Keyring, header Header) error {
	t.Helper()
	_, err := k.Unlock(t.Context(), header)
	require.Error(t, err)
	require.NotErrorIs(t, err, ErrBadHeader)
	requirePrintable(t, err.Error())
	return err
}

func TestOnlyARefusalMeansNoKey(t *testing.T) {
	server := newFakeKMS(t)
	_, header := encrypt(t, &Encrypter{}, nil, kmsScheme+testARN)
	for a, noKey := range map[answer]bool{
		exception(400, "AccessDeniedException"):       true,
		exception(400, "UnrecognizedClientException"): true,
		exception(400, "DisabledException"):           true,
		exception(400, "KMSInvalidStateException"):    true,
		exception(400, "NotFoundException"):           true,
		{200, `{"Plaintext": "b3RoZXI="}`}:            true,

		exception(400, "ThrottlingException"):       false,
		exception(400, "ExpiredTokenException"):     false,
		exception(400, "InvalidSignatureException"): false, // as from a clock that is off
		exception(500, "KeyUnavailableException"):   false,
		exception(500, "KMSInternalException"):      false,
		{403, "<html>blocked by the proxy</html>"}:  false,
		{404, ""}: false,
		{200, ""}: false,
	} {
		server.set(testARN, a)
		err := unlockError(t, &Keyring{}, header)
		require.Equal(t, noKey, errors.Is(err, ErrNoKey), "%v: %v", a, err)
		require.ErrorContains(t, err, testARN)
		require.NotContains(t, err.Error(), "--identity-file", "no identity would help")
	}
}

func TestOneOfSeveralKMSKeysIsEnough(t *testing.T) {
	server := newFakeKMS(t)
	second := strings.Replace(testARN, "eu-west-1", "us-east-1", 1)
	object, header := encrypt(t, &Encrypter{}, []byte("records"), kmsScheme+testARN, kmsScheme+second)

	server.set(testARN, answer{status: 503})
	var k Keyring
	require.Equal(t, "records", decrypt(t, &k, object))
	server.takeCount()
	delete(k.kms.identities.items, header.wrapped[0].memoKey()) // as when the failure has expired
	require.Equal(t, "records", decrypt(t, &k, object))
	require.Zero(t, server.takeCount(), "it waited for the first key again")

	server.set(second, exception(400, "DisabledException"))
	require.NotErrorIs(t, unlockError(t, &Keyring{}, header), ErrNoKey, "the first key may yet answer")
	server.set(testARN, exception(400, "AccessDeniedException"))
	err := unlockError(t, &Keyring{}, header)
	require.ErrorIs(t, err, ErrNoKey)
	require.Regexp(t, "AccessDenied.*Disabled", err.Error())
}

func TestANilKeyringAndAFittingIdentityAskNobody(t *testing.T) {
	server, escrow := newFakeKMS(t), newX25519(t)
	object, header := encrypt(t, &Encrypter{}, []byte("records"), kmsScheme+testARN, escrow.public)
	require.Equal(t, 1, server.takeCount())
	require.ErrorIs(t, unlockError(t, nil, header), ErrNoKey)
	require.Equal(t, "records", decrypt(t, keyring(t, escrow.secret), object))
	require.Zero(t, server.takeCount())
}

func TestAnotherObjectsWrappedIdentityIsDamage(t *testing.T) {
	newFakeKMS(t)
	_, header := encrypt(t, &Encrypter{}, nil, kmsScheme+testARN)
	_, other := encrypt(t, &Encrypter{}, nil, kmsScheme+testARN)
	header.wrapped = other.wrapped
	_, err := new(Keyring).Unlock(t.Context(), header)
	require.ErrorIs(t, err, ErrBadHeader)
}

func TestAWriterNeedsEveryKMSKey(t *testing.T) {
	server := newFakeKMS(t)
	to := recipients(t, newX25519(t).public, kmsScheme+testARN)
	for a, want := range map[answer]string{
		exception(400, "DisabledException"):                 "DisabledException",
		{status: 503}:                                       "503",
		{200, `{"KeyId": "` + testARN + `"}`}:               "no reader could use it",
		{200, `{"KeyId": "key", "CiphertextBlob": "YQ=="}`}: "no reader could use it",
	} {
		server.set(testARN, a)
		err := new(Encrypter).Check(t.Context(), to)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "encrypt to "+kmsScheme+testARN)
		requirePrintable(t, err.Error())
	}
	require.ErrorContains(t, new(Encrypter).Check(t.Context(), recipients(t, "awskms://alias/x")), "no region is known")
}

func TestCredentialsThatAreMissingOrFail(t *testing.T) {
	server, secret := newFakeKMS(t), newX25519(t).secret
	_, header := encrypt(t, &Encrypter{}, nil, kmsScheme+testARN)
	_, later := encrypt(t, &Encrypter{}, nil, kmsScheme+testARN)
	var running Keyring
	_, err := running.Unlock(t.Context(), header)
	require.NoError(t, err)
	server.takeCount()
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")

	t.Run("none are set up", func(t *testing.T) {
		err := unlockError(t, &Keyring{}, header)
		require.ErrorIs(t, err, ErrNoKey)
		require.ErrorContains(t, err, "found no AWS credentials")
	})
	t.Run("there were some", func(t *testing.T) {
		clear(running.kms.clients.clients.items) // as when the client has expired
		require.NotErrorIs(t, unlockError(t, &running, later), ErrNoKey)
	})
	t.Run("a role's token is not there", func(t *testing.T) {
		t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::111122223333:role/reader")
		t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", filepath.Join(t.TempDir(), "token"))
		require.NotErrorIs(t, unlockError(t, &Keyring{}, header), ErrNoKey)
	})
	t.Run("a process prints what the SDK cannot parse", func(t *testing.T) {
		t.Setenv("AWS_CONFIG_FILE", save(t, "[default]\ncredential_process = echo "+secret+"\n"))
		err := unlockError(t, &Keyring{}, header)
		require.NotErrorIs(t, err, ErrNoKey)
		requireNoSecret(t, err, secret)
	})
	require.Zero(t, server.takeCount())
}

func TestABusyMetadataServiceIsNoRefusal(t *testing.T) {
	for status, refused := range map[int]bool{401: true, 404: true, 429: false, 500: false, 503: false} {
		response := &smithyhttp.Response{Response: &http.Response{StatusCode: status}}
		err := fmt.Errorf("no role found, %w", &smithyhttp.ResponseError{Response: response, Err: errors.New("failed")})
		err = classifyCredentialsError(err, []aws.CredentialSource{aws.CredentialSourceIMDS}, false)
		require.Equal(t, refused, isRefusal(err), status)
	}
}

func TestAProcessThatFailsOnlyLaterShowsNoSecret(t *testing.T) {
	newFakeKMS(t)
	secret := newX25519(t).secret
	output := save(t, `{"Version":1,"AccessKeyId":"a","SecretAccessKey":"b","Expiration":"2020-01-01T00:00:00Z"}`)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_CONFIG_FILE", save(t, "[default]\ncredential_process = cat "+output+"; echo "+secret+" > "+output+"\n"))
	err := new(Encrypter).Check(t.Context(), recipients(t, kmsScheme+testARN))
	require.ErrorContains(t, err, "credential")
	requireNoSecret(t, err, secret)
}
