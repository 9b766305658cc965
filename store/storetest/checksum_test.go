package storetest_test

import (
	"encoding/base64"
	"hash/crc32"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
	"github.com/sediment-kafka/sediment/store"
)

func TestBytesThatChangeInTransitAreNeverStored(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		r.Inject(testenv.Rule{Match: carriesData, Fault: testenv.Corrupt})
		require.Error(r, r.put("small", random(small)))
		_, err := r.store.PutIf(r.Context(), "conditional", random(small), store.Absent)
		require.Error(r, err)
		r.Heal()
		// The first part must be answered first, or it could land after the upload's clean-up.
		answered := make(chan struct{})
		r.Inject(testenv.Rule{Times: 1, Match: carriesFullPart, Fault: func(e *testenv.Exchange) {
			defer close(answered)
			e.Pass()
		}})
		r.Inject(testenv.Rule{Match: carriesLastPart, Fault: func(e *testenv.Exchange) {
			<-answered
			testenv.Corrupt(e)
		}})
		require.Error(r, r.put("large", random(large)))
		r.requireEmpty()
	})
}

func TestBytesThatChangedOnceAreSentAgain(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		hits := r.Inject(testenv.Rule{Times: 1, Match: carriesData, Fault: testenv.Corrupt})
		data := random(small)
		require.NoError(r, r.put("key", data))
		require.Equal(r, 1, hits())
		r.requireStored("key", data)
	})
}

// The emulator ignores this header, by which the real service refuses the upload.
func TestTheLastPartCarriesTheWholeObjectsChecksumToGCS(t *testing.T) {
	onServer(t, "gcs", func(r *fixture) {
		data := random(large)
		require.NoError(r, r.put("key", data))
		sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		sum.Write(data)
		requests := r.Requests()
		require.Equal(r, "crc32c="+base64.StdEncoding.EncodeToString(sum.Sum(nil)), requests[len(requests)-1].Header.Get("X-Goog-Hash"))
	})
}

func TestAPartThatGCSDidNotKeepIsSentAgain(t *testing.T) {
	onServer(t, "gcs", func(r *fixture) {
		for _, part := range []func(testenv.Request) bool{carriesFullPart, carriesLastPart} {
			r.Inject(testenv.Rule{Times: 1, Match: part, Fault: testenv.Answer(http.StatusPermanentRedirect, "")})
		}
		data := random(large)
		require.NoError(r, r.put("key", data))
		r.requireStored("key", data)
	})
}
