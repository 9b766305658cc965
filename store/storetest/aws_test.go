package storetest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/storeurl"
)

func TestEveryAnswerThatNamesTheRegionIsFollowedUnlessOneIsGiven(t *testing.T) {
	const optIn, constraint = "IllegalLocationConstraintException", "The %s location constraint is incompatible"
	withHeader := func(status int, code string) testenv.Fault {
		return func(e *testenv.Exchange) {
			e.Reply(testenv.Response{
				Status: status, Header: http.Header{"X-Amz-Bucket-Region": {"af-south-1"}},
				Body: []byte("<Error><Code>" + code + "</Code></Error>"),
			})
		}
	}
	r := newFixture(t, "s3")
	t.Setenv("AWS_REGION", "me-south-1")
	for _, c := range []struct {
		region string
		answer testenv.Fault
	}{
		{"af-south-1", withHeader(http.StatusMovedPermanently, "PermanentRedirect")},
		{"af-south-1", withHeader(http.StatusTemporaryRedirect, "TemporaryRedirect")},
		{"af-south-1", withHeader(http.StatusBadRequest, optIn)},
		{"af-south-1", s3Error(http.StatusBadRequest, optIn, fmt.Sprintf(constraint, "af-south-1"))},
		{"us-east-1", s3Error(http.StatusBadRequest, optIn, fmt.Sprintf(constraint, "unspecified"))},
		{"eu-west-1", s3Error(http.StatusBadRequest, optIn, fmt.Sprintf(constraint, "EU"))},
		{"rack-2", s3Error(http.StatusBadRequest, "AuthorizationHeaderMalformed", "the region is wrong; expecting 'rack-2'")},
	} {
		r.Heal()
		r.Inject(testenv.Rule{Fault: c.answer, Match: func(r testenv.Request) bool {
			return !strings.Contains(r.Header.Get("Authorization"), "/"+c.region+"/")
		}})
		require.NoError(t, r.openError(r.Bucket.URL))
		require.ErrorContains(t, r.openError(r.Bucket.URL+"&region=us-west-1"), "region="+c.region)
	}
	r.Heal()
	r.Inject(testenv.Rule{Fault: s3Error(http.StatusBadRequest, optIn, "")})
	require.ErrorContains(t, r.openError(r.Bucket.URL), "set region=")
}

func TestVersityGWNamesItsRegion(t *testing.T) {
	r := newFixture(t, "versitygw")
	t.Setenv("AWS_REGION", "eu-west-3")
	require.NoError(t, r.openError(r.Bucket.URL))
	require.ErrorContains(t, r.openError(r.Bucket.URL+"&region=eu-west-3"), "region=us-east-1")
}

// takeKeys moves the server's keys out of the environment.
func takeKeys(t *testing.T) (id, secret string) {
	id, secret = os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	return id, secret
}

func (r *fixture) file(content string) string {
	path := filepath.Join(r.TempDir(), "file")
	r.replace(path, content)
	return path
}

// Only a signed request shows which region STS was given, so the web identity goes on to assume a second role.
func TestRolesNeedNoRegion(t *testing.T) {
	r := newFixture(t, "s3")
	id, secret := takeKeys(t)
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		hasRegion := strings.Contains(request.Header.Get("Authorization"), "/us-east-1/sts/")
		if request.FormValue("WebIdentityToken") != "valid" && !hasRegion {
			http.Error(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>", http.StatusForbidden)
			return
		}
		fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials>
			<AccessKeyId>%[2]s</AccessKeyId><SecretAccessKey>%[3]s</SecretAccessKey><SessionToken/>
			<Expiration>2100-01-01T00:00:00Z</Expiration>
			</Credentials></%[1]sResult></%[1]sResponse>`, request.FormValue("Action"), id, secret)
	}))
	defer sts.Close()
	t.Setenv("AWS_ENDPOINT_URL_STS", sts.URL)
	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::111122223333:role/agent")
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", r.file("valid"))
	require.NoError(t, r.openError(r.Bucket.URL))
	t.Setenv("AWS_CONFIG_FILE", r.file("[profile web]\nrole_arn = first\nweb_identity_token_file = "+r.file("valid")+
		"\n[profile second]\nrole_arn = second\nsource_profile = web\n"))
	require.NoError(t, r.openError(r.Bucket.URL+"&profile=second"))

	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", r.file("of another partition"))
	require.ErrorContains(t, r.openError(r.Bucket.URL), "set region=")
}

func TestWhatACredentialProcessPrintsIsNeverShown(t *testing.T) {
	r := newFixture(t, "s3")
	id, secret := takeKeys(t)
	const expired = `{"Version":1,"AccessKeyId":%q,"SecretAccessKey":%q,"Expiration":"2020-01-01T00:00:00Z"}`
	output := r.file(fmt.Sprintf(expired, id, secret))
	_, endpoint := r.address()
	t.Setenv("AWS_ENDPOINT_URL_STS", endpoint)
	t.Setenv("AWS_CONFIG_FILE", r.file("[default]\ncredential_process = cat "+output+"\n"+
		"[profile role]\nsource_profile = default\nrole_arn = arn:aws:iam::111122223333:role/agent\n"))
	r.reopen(time.Minute, storeurl.Options{})

	r.replace(output, "a stray secret")
	for _, err := range []error{r.put("key", nil), r.openError(r.Bucket.URL), r.openError(r.Bucket.URL + "&profile=role")} {
		require.ErrorContains(t, err, "credential_process")
		require.NotContains(t, err.Error(), "stray")
	}
}
