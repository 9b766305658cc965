package main

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/internal/entry/keys/keystest"
)

// kmsArchive is the recorded logs, encrypted to a key in KMS and to an escrow key.
type kmsArchive struct {
	server testenv.KMS
	key    testenv.KMSKey
	escrow keystest.Key
	dir    string
}

// newKMSArchive has yet to be filled. Whatever the SDK might ask of AWS goes to the test's own proxy.
func newKMSArchive(t *testing.T) kmsArchive {
	server := testenv.Moto(t)
	t.Setenv("AWS_ENDPOINT_URL_KMS", server.Endpoint)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.Endpoint)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	return kmsArchive{server, server.NewKey(t), keystest.New(t), t.TempDir()}
}

func filledKMSArchive(t *testing.T) kmsArchive {
	a := newKMSArchive(t)
	a.backfill(t, a.key.ARN).ok(t)
	return a
}

func (a kmsArchive) backfill(t *testing.T, key string) result {
	return sediment(t, "backfill", "--log-dir", testenv.RecordedLogDir(t), "--store", a.dir, "--cluster", "prod",
		"--compression", "zstd", "--encrypt-to", "awskms://"+key, "--encrypt-to", a.escrow.Public)
}

func (a kmsArchive) consume(t *testing.T, flags ...string) result {
	return sediment(t, append([]string{"consume", "--store", a.dir, "--topic", "orders", "--partition", "0"}, flags...)...)
}

func (a kmsArchive) verify(t *testing.T, flags ...string) result {
	return sediment(t, append([]string{"verify", "--store", a.dir, "--deep"}, flags...)...)
}

// logs returns the paths of the objects that have records.
func (a kmsArchive) logs(t *testing.T) (paths []string) {
	require.NoError(t, filepath.WalkDir(a.dir, func(path string, _ fs.DirEntry, err error) error {
		if strings.Contains(filepath.Base(path), ".log") {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func ordersInTheClear(t *testing.T) string {
	records := kmsArchive{dir: recordedArchive(t)}.consume(t).ok(t)
	require.NotEmpty(t, records)
	return records
}

func TestKMSIsAskedOnceForManyEntries(t *testing.T) {
	want := ordersInTheClear(t)
	for _, form := range []string{"id", "alias", "ARN"} {
		t.Run(form, func(t *testing.T) {
			a := newKMSArchive(t)
			name := map[string]string{"id": a.key.ID + "?region=" + testenv.KMSRegion, "alias": a.key.Alias, "ARN": a.key.ARN}[form]
			if form == "alias" {
				t.Setenv("AWS_REGION", testenv.KMSRegion)
			}
			a.backfill(t, name).ok(t)
			require.Len(t, a.logs(t), 19)
			require.Equal(t, 1, a.server.Count("Encrypt"))
			require.Len(t, a.server.Requests(), 1)

			// Readers go by the ARN in each object, wherever they are and wherever the alias points.
			t.Setenv("AWS_REGION", "us-west-2")
			_, err := a.server.Admin.DeleteAlias(t.Context(), &kms.DeleteAliasInput{AliasName: &a.key.Alias})
			require.NoError(t, err)
			require.Equal(t, want, a.consume(t).ok(t))
			require.Equal(t, 1, a.server.Count("Decrypt"))
			require.Contains(t, a.verify(t).ok(t), "read and checked every byte of 19 entries")
			require.Equal(t, 2, a.server.Count("Decrypt"))
			require.Len(t, a.server.Requests(), 3)
		})
	}
}

func TestTheEscrowKeyReadsWhileKMSIsDown(t *testing.T) {
	a := filledKMSArchive(t)
	asked := a.server.Inject(testenv.Rule{Fault: testenv.Outage})
	require.Equal(t, ordersInTheClear(t), a.consume(t, "--identity-file", a.escrow.File).ok(t))
	require.Contains(t, a.verify(t, "--identity-file", a.escrow.File).ok(t), "read and checked every byte of 19 entries")
	require.Zero(t, asked())
}

func TestAReaderDoesNotTakeAnOutageOfKMSForAMissingKey(t *testing.T) {
	a := filledKMSArchive(t)
	for _, fault := range []testenv.Fault{testenv.Outage, testenv.Answer(http.StatusServiceUnavailable, "")} {
		a.server.Inject(testenv.Rule{Fault: fault})
		checked := a.verify(t)
		checked.failed(t, exitFailed, "KMS key "+a.key.ARN)
		require.NotContains(t, checked.stdout+checked.stderr, "no key")
		require.NotContains(t, checked.stdout, "is damaged")
		a.server.Heal()
	}
	failed := a.server.Inject(testenv.Rule{Fault: testenv.Outage, Times: 1})
	require.Equal(t, ordersInTheClear(t), a.consume(t).ok(t), "it tries again")
	require.Equal(t, 1, failed())
}

func TestAWriterStoresNoRecordWhileKMSIsDown(t *testing.T) {
	a := newKMSArchive(t)
	a.server.Inject(testenv.Rule{Fault: testenv.Outage})
	a.backfill(t, a.key.ARN).failed(t, exitFailed, a.key.ARN)
	require.Empty(t, a.logs(t))

	a.server.Heal()
	a.backfill(t, a.key.ARN).ok(t)
	require.Equal(t, ordersInTheClear(t), a.consume(t).ok(t))
}

func TestAKMSKeyThatIsDisabledOrGone(t *testing.T) {
	a := filledKMSArchive(t)
	requireRefused := func(t *testing.T, code string) {
		a.consume(t).failed(t, exitFailed, ".age", "no key", a.key.ARN, code, a.escrow.Public, "--identity-file")
		require.Equal(t, ordersInTheClear(t), a.consume(t, "--identity-file", a.escrow.File).ok(t))
		a.verify(t).failed(t, exitFailed, a.key.ARN, code)
		empty := a
		empty.dir = t.TempDir()
		empty.backfill(t, a.key.ARN).failed(t, exitFailed, a.key.ARN, code)
		require.Empty(t, empty.logs(t))
	}
	t.Run("disabled", func(t *testing.T) {
		_, err := a.server.Admin.DisableKey(t.Context(), &kms.DisableKeyInput{KeyId: &a.key.ID})
		require.NoError(t, err)
		requireRefused(t, "DisabledException")
	})
	t.Run("gone", func(t *testing.T) {
		// Moto never gets to the deletion that it schedules, so it is asked for a key that it has not got.
		a.server.Inject(testenv.Rule{Fault: func(e *testenv.Exchange) {
			e.Body = bytes.ReplaceAll(e.Body, []byte(a.key.ID), []byte("00000000-0000-0000-0000-000000000000"))
			e.Pass()
		}})
		requireRefused(t, "NotFoundException")
	})
}

func TestVerifyWithNoAWSCredentialsChecksTheChecksums(t *testing.T) {
	a := filledKMSArchive(t)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	asked := a.server.Inject(testenv.Rule{Fault: testenv.Outage})
	require.Contains(t, a.verify(t).ok(t), "only the stored checksums were checked")
	a.consume(t).failed(t, exitFailed, "no key", "found no AWS credentials")

	damaged := a.logs(t)[0]
	rewrite(t, damaged, flipAt(-1))
	a.verify(t).failed(t, exitFailed, filepath.Base(damaged)+" is damaged", "1 problem")
	require.Zero(t, asked())
}

func TestStockToolsOpenAnObjectWithWhatKMSDecrypts(t *testing.T) {
	a := filledKMSArchive(t)
	testenv.Installed(t, "age")
	testenv.Installed(t, "zstd")
	object := only(t, a.dir, payments+"00000000000000000112.*.log.zst.age")
	shell := func(script string, stdin []byte) []byte {
		cmd := exec.Command("bash", "-o", "pipefail", "-c", script)
		cmd.Env, cmd.Stdin, cmd.Stderr = append(os.Environ(), "object="+object), bytes.NewReader(stdin), t.Output()
		printed, err := cmd.Output()
		require.NoError(t, err, script)
		return printed
	}
	arn := shell(`grep -a -m1 '^-> sediment-awskms ' "$object" | cut -d' ' -f3`, nil)
	require.Equal(t, a.key.ARN+"\n", string(arn))
	blob := shell(`LC_ALL=C awk -v arn=`+a.key.ARN+` '/^---/ { exit } /^->/ { on = $3 == arn; next } on { s = s $0 }
		END { while (length(s) % 4) s = s "="; print s }' "$object" | base64 -d`, nil)
	unwrapped, err := a.server.Admin.Decrypt(t.Context(), &kms.DecryptInput{KeyId: &a.key.ARN, CiphertextBlob: blob})
	require.NoError(t, err)

	want, err := os.ReadFile(filepath.Join(testenv.RecordedLogDir(t), "payments-0", "00000000000000000112.log"))
	require.NoError(t, err)
	require.Equal(t, want, shell(`age -d -i - "$object" | zstd -d`, unwrapped.Plaintext))
}
