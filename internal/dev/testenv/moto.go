package testenv

import (
	"context"
	"crypto/rand"
	"net/url"
	"os/exec"
	"strconv"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/stretchr/testify/require"
)

// KMSRegion is where [KMS.NewKey] makes its keys. It is no SDK's default.
const KMSRegion = "eu-west-1"

var sharedMoto shared[string]

// KMS is an emulator of AWS KMS, behind a proxy of one test's own.
type KMS struct {
	*Proxy
	// Endpoint is the proxy's, for AWS_ENDPOINT_URL_KMS.
	Endpoint string
	// Admin goes around the proxy.
	Admin *kms.Client
}

// KMSKey is the three names of a key.
type KMSKey struct{ ID, Alias, ARN string }

// Moto returns AWS KMS as moto emulates it. It takes any credentials.
func Moto(tb testing.TB) KMS {
	tb.Helper()
	program := Fetched(tb, "moto", "moto_server")
	server := storeServer{readyPath: "/moto-api/", command: func(_ string, ports []int) *exec.Cmd {
		return exec.Command(program, "--host", "127.0.0.1", "--port", strconv.Itoa(ports[0]))
	}}
	endpoint := sharedMoto.get(tb, server.start)
	address, err := url.Parse(endpoint)
	require.NoError(tb, err)
	proxy, host := startProxy(tb, address.Host)
	admin := kms.New(kms.Options{Region: KMSRegion, BaseEndpoint: &endpoint, Credentials: staticCredentials{}})
	return KMS{Proxy: proxy, Endpoint: "http://" + host, Admin: admin}
}

// NewKey makes a symmetric key with an alias.
func (k KMS) NewKey(tb testing.TB) KMSKey {
	tb.Helper()
	created, err := k.Admin.CreateKey(tb.Context(), &kms.CreateKeyInput{})
	require.NoError(tb, err)
	key := KMSKey{ID: *created.KeyMetadata.KeyId, Alias: "alias/test-" + rand.Text(), ARN: *created.KeyMetadata.Arn}
	_, err = k.Admin.CreateAlias(tb.Context(), &kms.CreateAliasInput{AliasName: &key.Alias, TargetKeyId: &key.ID})
	require.NoError(tb, err)
	return key
}

// Count returns how many requests for an operation, such as Decrypt, have reached the proxy.
func (k KMS) Count(operation string) (n int) {
	for _, request := range k.Requests() {
		if request.Header.Get("X-Amz-Target") == "TrentService."+operation {
			n++
		}
	}
	return n
}

type staticCredentials struct{}

func (staticCredentials) Retrieve(context.Context) (aws.Credentials, error) {
	return aws.Credentials{AccessKeyID: storeUser, SecretAccessKey: storePassword}, nil
}
