package e2e

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/inspect/coverage"
	"github.com/sediment-kafka/sediment/internal/inspect/doctor"
)

const minioRegion = "us-east-1"

// rootCredentials are those that testenv gives its own MinIO.
var rootCredentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
	return aws.Credentials{AccessKeyID: os.Getenv("AWS_ACCESS_KEY_ID"), SecretAccessKey: os.Getenv("AWS_SECRET_ACCESS_KEY")}, nil
})

func locate(t *testing.T, bucket testenv.Bucket) (name, endpoint string) {
	address, err := url.Parse(bucket.URL)
	require.NoError(t, err)
	return address.Host, address.Query().Get("endpoint")
}

type s3Policy struct {
	Version   string
	Statement []s3Statement
}

type s3Statement struct {
	Sid, Effect      string
	Resource, Action []string
}

// documentedPolicy is the one in the docs, for the rig's bucket.
func (r *rig) documentedPolicy() s3Policy {
	text := regexp.MustCompile("(?s)```json\n(.*?)```").FindSubmatch(readFile(r.t, "../../../docs/permissions.md"))[1]
	name, _ := locate(r.t, r.bucket)
	return decode[s3Policy](r.t, []byte(strings.NewReplacer(":::archive/kafka", ":::"+name+"/archive", ":::archive", ":::"+name).Replace(string(text))))
}

func (p s3Policy) without(action string) s3Policy {
	less := s3Policy{Version: p.Version}
	for _, s := range p.Statement {
		s.Action = slices.DeleteFunc(slices.Clone(s.Action), func(a string) bool { return a == action })
		if len(s.Action) > 0 {
			less.Statement = append(less.Statement, s)
		}
	}
	return less
}

// under gives cmd temporary credentials, which MinIO holds to the policy.
func (r *rig) under(policy s3Policy, cmd *exec.Cmd) *exec.Cmd {
	t := r.t
	text, err := json.Marshal(policy)
	require.NoError(t, err)
	form := url.Values{"Action": {"AssumeRole"}, "Version": {"2011-06-15"}, "Policy": {string(text)}}.Encode()
	_, endpoint := locate(t, r.bucket)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, endpoint, strings.NewReader(form))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	root, _ := rootCredentials(t.Context())
	require.NoError(t, signer.NewSigner().SignHTTP(t.Context(), root, request, fmt.Sprintf("%x", sha256.Sum256([]byte(form))), "sts", minioRegion, time.Now()))
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, string(body))
	var answer struct {
		ID     string `xml:"AssumeRoleResult>Credentials>AccessKeyId"`
		Secret string `xml:"AssumeRoleResult>Credentials>SecretAccessKey"`
		Token  string `xml:"AssumeRoleResult>Credentials>SessionToken"`
	}
	require.NoError(t, xml.Unmarshal(body, &answer))
	cmd.Env = append(cmd.Env, "AWS_ACCESS_KEY_ID="+answer.ID, "AWS_SECRET_ACCESS_KEY="+answer.Secret, "AWS_SESSION_TOKEN="+answer.Token)
	return cmd
}

func TestTheDocumentedS3PolicyIsEnoughAndNoMore(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.MinIO(t))
	p, writer := r.newPartition("orders", nil), r.documentedPolicy()
	p.produce(150)
	agent := startAgent(t, r.under(writer, r.agentCommand("--max-upload-interval", "100ms")))
	p.waitEnd(p.end)
	diagnose(t, r.under(writer, r.doctorCommand())).requireHealthy()
	agent.stop()
	start(t, r.under(writer, command(t, "gc", "--store", r.storeURL))).wait().ok(t)

	reader := s3Policy{writer.Version, writer.Statement[:2]}
	start(t, r.under(reader, command(t, "verify", "--deep", "--store", r.storeURL))).wait().ok(t)
	start(t, r.under(reader, r.coverageCommand())).wait().ok(t)

	for _, statement := range writer.Statement {
		for _, action := range statement.Action {
			findings := diagnose(t, r.under(writer.without(action), r.doctorCommand())).findings
			named := slices.ContainsFunc([]string{"store", "store permissions", "bucket lifecycle"}, func(check string) bool {
				return strings.Contains(findings[check].Fix, action)
			})
			require.True(t, named, "without %s: %+v", action, findings)
		}
	}
}

func TestKafkaACLsAsDoctorAndCoverageSeeThem(t *testing.T) {
	t.Parallel()
	const describer = "describer"
	k := securedKafka{testenv.NewSecuredKafka(t, agentUser, describeOnlyUser, noACLUser, describer)}
	r := newRigOn(t, k.Cluster, testenv.MinIO(t))
	allow := func(acls *kadm.ACLBuilder, pattern kadm.ACLPattern, user string, operations ...kadm.ACLOperation) {
		k.Allow(t, acls.ResourcePatternType(pattern).Allow("User:"+user).Operations(operations...))
	}
	allow(kadm.NewACLs().Topics("*"), kadm.ACLPatternLiteral, agentUser, kadm.OpDescribe, kadm.OpDescribeConfigs)
	allow(kadm.NewACLs().Groups("*"), kadm.ACLPatternLiteral, agentUser, kadm.OpDescribe)
	allow(kadm.NewACLs().Topics("*"), kadm.ACLPatternLiteral, describeOnlyUser, kadm.OpDescribe)
	allow(kadm.NewACLs().Topics(r.prefix), kadm.ACLPatternPrefixed, describer, kadm.OpDescribe, kadm.OpDescribeConfigs)
	p := r.newPartition("orders", nil)
	r.archiveAndStop(p)

	r.diagnose(k.bySCRAM(t, agentUser)...).requireHealthy()
	r.diagnose(k.bySCRAM(t, noACLUser)...).names("topic ACLs", doctor.Failed, "no Describe on "+p.topic, "kafka-acls.sh")
	r.diagnose(k.bySCRAM(t, describeOnlyUser)...).names("topic ACLs", doctor.Failed, "no DescribeConfigs on "+p.topic)
	r.diagnose(k.bySCRAM(t, describer)...).names("group ACLs", doctor.Warning, "--group '*'")
	r.diagnose(k.byPassword(t, "SCRAM-SHA-512", agentUser, "misspelt")...).names("brokers", doctor.Failed, "SASL_AUTHENTICATION_FAILED", "sasl.jaas.config")
	r.diagnose("--brokers", k.SASLSSL).names("brokers", doctor.Failed, "security.protocol")
	r.diagnose("--brokers", k.SSL, "--client-config", tempFile(t, "security.protocol=SSL")).names("brokers", doctor.Failed, "ssl.truststore")

	covered := map[string]coverage.State{p.String(): coverage.Covered}
	r.coverage(k.bySCRAM(t, agentUser)...).is(true, covered)
	r.coverage(k.bySCRAM(t, describer)...).is(true, covered)
	r.coverage(k.bySCRAM(t, describeOnlyUser)...).is(false, map[string]coverage.State{p.String(): coverage.Unknown})
	// All that this user can see is covered, but it may not see all.
	partly := r.coverage(append(k.bySCRAM(t, describer), "--topic", "*")...)
	partly.is(false, covered)
	require.Contains(t, partly.stderr, "lacks Describe on *")

	const hidden = "ACLs may hide consumer groups"
	whatIf := []string{"--local-retention-bytes", "1"}
	require.NotContains(t, r.coverage(append(k.bySCRAM(t, agentUser), whatIf...)...).stderr, hidden)
	groupless := r.coverage(append(k.bySCRAM(t, describer), whatIf...)...)
	groupless.is(true, covered)
	require.Contains(t, groupless.stderr, hidden)

	t.Run("Delete", k.testDeleteACL)
}

// testDeleteACL needs agentUser to have the ACLs of an agent that does not offload.
func (k securedKafka) testDeleteACL(t *testing.T) {
	const caveat, blocked = "also permits deleting the topic", `offload_blocked_bytes{cause="acl"}`
	r := newRigOn(t, k.Cluster, testenv.Directory(t))
	r.rules = []string{"local_retention: 1h"}
	partitions, flags := r.newTopic("orders", 2, nil), k.bySCRAM(t, agentUser)
	p := partitions[0]
	for _, p := range partitions {
		p.age = 3 * time.Hour
		p.produce(250)
	}
	r.diagnose(flags...).names("Delete ACL", doctor.Failed, "no Delete on "+p.topic, caveat, "prefixed --topic "+r.prefix)

	agent := startAgent(t, r.runCommand(append(flags, "--log-dir", strings.Join(r.logDirs, ","), "--retention-interval", "100ms")...))
	waitBlocked := func() {
		var due int64
		for _, p := range partitions {
			p.waitEnd(p.rolled())
			due += int64(len(p.written(p.rolled())))
		}
		agent.waitMetric(blocked, due)
	}
	waitBlocked()
	p.produce(200)
	waitBlocked()
	require.Zero(t, p.logStart())
	require.Equal(t, 1, strings.Count(agent.stderr.String(), "needs Delete on the topic"))
	require.Regexp(t, `needs Delete on the topic.*"topic":"`+p.topic+`"`, agent.stderr.String())

	grant := func(pattern kadm.ACLPattern, name string) {
		k.Allow(t, kadm.NewACLs().Topics(name).ResourcePatternType(pattern).Allow("User:"+agentUser).Operations(kadm.OpDelete))
	}
	grant(kadm.ACLPatternLiteral, p.topic)
	waitFor(t, "the log start has moved", func() bool { return p.logStart() == p.rolled() })
	agent.waitMetric(blocked, 0)
	r.diagnose(flags...).names("Delete ACL", doctor.Warning, "a new topic may not be offloaded", caveat)
	grant(kadm.ACLPatternPrefixed, r.prefix)
	r.diagnose(flags...).names("Delete ACL", doctor.OK, "Delete on 1 topic, and on new ones", caveat)
}
