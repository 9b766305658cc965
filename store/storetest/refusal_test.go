package storetest_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/store"
)

// refusal answers with a code, where each protocol puts one.
func (r *fixture) refusal(status int, code string) testenv.Fault {
	if r.name != "gcs" {
		return s3Error(status, code, "refused") // Azure's errors have the same form.
	}
	const form = `{"error":{"code":%d,"message":"refused","errors":[{"reason":%q}]}}`
	return testenv.Answer(status, fmt.Sprintf(form, status, code))
}

// A writer answers a lost race by reading again and trying again, which never gets past a policy.
func TestALeaseOrAPolicyIsNoLostRace(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		version, err := r.store.PutIf(r.Context(), "key", nil, store.Absent)
		require.NoError(r, err)
		anyChange := func(r testenv.Request) bool { return r.Method != http.MethodGet }
		putLarge := func() error { return r.put("large", make([]byte, large)) }
		steps := map[string]struct {
			match func(testenv.Request) bool
			run   func() error
		}{
			"create":      {anyChange, operations(r.Context(), r.store)["putIf"]},
			"replace":     {anyChange, func() error { _, err := r.store.PutIf(r.Context(), "key", nil, version); return err }},
			"put":         {anyChange, operations(r.Context(), r.store)["put"]},
			"delete":      {anyChange, operations(r.Context(), r.store)["delete"]},
			"probe":       {anyChange, func() error { return store.Probe(r.Context(), r.store, "probe/") }},
			"begin parts": {anyChange, putLarge},
			"last part":   {carriesLastPart, putLarge},
		}
		for code, status := range map[string]map[string]int{
			"s3":    {"ObjectLocked": http.StatusPreconditionFailed, "InvalidBucketState": http.StatusConflict},
			"azure": {"LeaseIdMissing": http.StatusPreconditionFailed, "BlobImmutableDueToPolicy": http.StatusConflict},
			"gcs":   {"orgPolicyConstraintFailed": http.StatusPreconditionFailed, "": http.StatusPreconditionFailed},
		}[r.name] {
			for name, step := range steps {
				r.Heal()
				r.Inject(testenv.Rule{Match: step.match, Fault: r.refusal(status, code)})
				err := step.run()
				require.ErrorContains(r, err, fmt.Sprintf("HTTP %d %s", status, code), name)
				require.NotErrorIs(r, err, store.ErrConflict, name)
			}
		}
	})
}

func TestAnAbortThatALeaseStopsIsNoSuccess(t *testing.T) {
	onServer(t, "azure", func(r *fixture) {
		r.abandon("key")
		r.Inject(testenv.Rule{Match: isWrite, Fault: r.refusal(http.StatusPreconditionFailed, "LeaseIdMissing")})
		require.ErrorContains(r, r.store.Abort(r.Context(), r.unfinished("")[0]), "LeaseIdMissing")
	})
}
