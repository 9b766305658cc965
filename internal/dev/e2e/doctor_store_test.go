package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/inspect/doctor"
)

// ownerOf returns a client that may change a MinIO bucket's settings.
func ownerOf(t *testing.T, bucket testenv.Bucket) (*s3.Client, *string) {
	name, endpoint := locate(t, bucket)
	return s3.New(s3.Options{BaseEndpoint: &endpoint, UsePathStyle: true, Region: minioRegion, Credentials: rootCredentials}), &name
}

func setRule(t *testing.T, bucket testenv.Bucket, prefix string, rule types.LifecycleRule) {
	owner, name := ownerOf(t, bucket)
	rule.Status, rule.Filter = types.ExpirationStatusEnabled, &types.LifecycleRuleFilter{Prefix: &prefix}
	_, err := owner.PutBucketLifecycleConfiguration(t.Context(), &s3.PutBucketLifecycleConfigurationInput{
		Bucket: name, LifecycleConfiguration: &types.BucketLifecycleConfiguration{Rules: []types.LifecycleRule{rule}},
	})
	require.NoError(t, err)
}

func TestDoctorNamesWhatIsWrongWithTheStore(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T, *rig){
		"a wrong secret": func(t *testing.T, r *rig) {
			cmd := r.doctorCommand()
			cmd.Env = append(cmd.Env, "AWS_SECRET_ACCESS_KEY=misspelt")
			d := diagnose(t, cmd)
			d.names("store", doctor.Failed, "AWS_SECRET_ACCESS_KEY")
			require.NotContains(t, d.findings["store"].Detail, "misspelt")
		},
		"no such bucket": func(_ *testing.T, r *rig) {
			r.storeURL = strings.Replace(r.storeURL, "//test-", "//tset-", 1)
			r.diagnose("--create-bucket").names("store", doctor.Warning, "does not exist yet")
			r.diagnose().names("store", doctor.Failed, "no such bucket")
		},
		"versions kept for good": func(t *testing.T, r *rig) {
			owner, name := ownerOf(t, r.bucket)
			_, err := owner.PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
				Bucket: name, VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
			})
			require.NoError(t, err)
			expiry := types.LifecycleRule{NoncurrentVersionExpiration: &types.NoncurrentVersionExpiration{NoncurrentDays: new(int32(7))}}
			setRule(t, r.bucket, "other/", expiry)
			r.diagnose().names("bucket lifecycle", doctor.Warning, "versioning is on", "noncurrent")
			setRule(t, r.bucket, "archive/", expiry)
			r.diagnose().names("bucket lifecycle", doctor.OK, "old versions expire")
		},
		"a rule that deletes the archive": func(t *testing.T, r *rig) {
			setRule(t, r.bucket, "", types.LifecycleRule{ID: new("tidy"), Expiration: &types.LifecycleExpiration{Days: new(int32(30))}})
			r.diagnose().names("bucket lifecycle", doctor.Failed, "tidy", "deletes live objects")
		},
		"conditions ignored": func(_ *testing.T, r *rig) {
			r.proxy().Inject(testenv.Rule{Fault: func(e *testenv.Exchange) {
				answer := e.Forward()
				if answer.Status == http.StatusPreconditionFailed {
					answer = testenv.Response{Status: http.StatusOK, Header: http.Header{"Etag": {`"0"`}}}
				}
				e.Reply(answer)
			}})
			r.diagnose().names("conditional writes", doctor.Failed, "do not hold", "If-Match")
		},
		"a service that takes neither a checksum header nor a quoted ETag": func(_ *testing.T, r *rig) {
			proxy := r.proxy()
			proxy.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusBadRequest, ""), Match: func(q testenv.Request) bool {
				return q.Header.Get("X-Amz-Checksum-Crc32c") != ""
			}})
			proxy.Inject(testenv.Rule{Fault: testenv.Answer(http.StatusPreconditionFailed, ""), Match: func(q testenv.Request) bool {
				return strings.Contains(q.Header.Get("If-Match"), `"`)
			}})
			r.diagnose().names("store permissions", doctor.Failed, "checksum=md5")
			r.storeURL += "&checksum=md5"
			r.diagnose().names("conditional writes", doctor.Failed, "if_match=unquoted")
			r.storeURL += "&if_match=unquoted"
			r.diagnose().names("conditional writes", doctor.OK, "one of several")
		},
		"a proxy that refuses large bodies": func(_ *testing.T, r *rig) {
			r.proxy().Inject(testenv.Rule{
				Match: func(q testenv.Request) bool { return len(q.Body) > 1<<20 }, Fault: testenv.Answer(http.StatusRequestEntityTooLarge, ""),
			})
			r.diagnose().names("store permissions", doctor.Failed, "413", "request's size")
		},
		"a clock ten minutes out": func(_ *testing.T, r *rig) {
			r.proxy().Inject(testenv.Rule{Fault: func(e *testenv.Exchange) {
				answer := e.Forward()
				answer.Header.Set("Date", time.Now().Add(-10*time.Minute).UTC().Format(http.TimeFormat))
				e.Reply(answer)
			}})
			r.diagnose().names("clock", doctor.Failed, "ahead of the store", "NTP")
		},
	} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, testenv.MinIO(t))) })
	}
}

// The emulators have neither versions nor soft delete, so these answers are written from the services' references.
func TestDoctorReadsOtherCloudsLifecycles(t *testing.T) {
	t.Parallel()
	const blobs = `<?xml version="1.0"?><EnumerationResults><Blobs><Blob><Name>k</Name>%s</Blob></Blobs></EnumerationResults>`
	const versioned = `{"versioning":{"enabled":true},"lifecycle":{"rule":[{"action":{"type":"Delete"},"condition":%s}]}}`
	for _, c := range []struct {
		form, value string
		result      doctor.Result
		words       string
	}{
		{blobs, `<VersionId>2026-01-01T00:00:00Z</VersionId><Properties/>`, doctor.Warning, "versioning is on"},
		{blobs, `<Deleted>true</Deleted><Properties><RemainingRetentionDays>90</RemainingRetentionDays></Properties>`, doctor.Warning, "90 days"},
		{versioned, `{"numNewerVersions":3}`, doctor.Warning, "no rule that expires"},
		{versioned, `{"daysSinceNoncurrentTime":7}`, doctor.OK, "old versions expire"},
		{versioned, `{"age":30,"matchesPrefix":["archive/0"]}`, doctor.Failed, "number 1"},
		{`{"softDeletePolicy":%s}`, `{"retentionDurationSeconds":"2592000","effectiveTime":"2026-01-01T00:00:00Z"}`, doctor.Warning, "30 days"},
	} {
		newBucket := testenv.GCS
		if c.form == blobs {
			newBucket = testenv.Azurite
		}
		r := newRig(t, newBucket(t))
		name, _ := locate(t, r.bucket)
		r.proxy().Inject(testenv.Rule{
			Match: func(q testenv.Request) bool {
				return q.URL.Path == "/storage/v1/b/"+name || strings.Contains(q.URL.Query().Get("include"), "versions")
			},
			Fault: testenv.Answer(http.StatusOK, fmt.Sprintf(c.form, c.value)),
		})
		r.diagnose().names("bucket lifecycle", c.result, c.words)
	}
}
