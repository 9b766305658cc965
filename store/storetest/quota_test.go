package storetest_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/store"
)

func TestAFullBucketSaysWhatToDo(t *testing.T) {
	onServer(t, "s3", func(r *fixture) {
		for code, status := range map[string]int{
			"XMinioAdminBucketQuotaExceeded": http.StatusBadRequest,
			"QuotaExceeded":                  http.StatusForbidden,
			"XMinioStorageFull":              http.StatusInsufficientStorage,
		} {
			r.Inject(testenv.Rule{Match: isWrite, Fault: testenv.Answer(status, "<Error><Code>"+code+"</Code></Error>")})
			err := store.Probe(r.Context(), r.store, "probe/")
			require.ErrorIs(r, err, store.ErrFull, code)
			require.ErrorContains(r, err, "raise the bucket's quota")
			r.Heal()
		}
	})
}
