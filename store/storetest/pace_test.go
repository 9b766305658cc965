package storetest_test

import (
	"bytes"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

// paced counts the bytes that it has allowed to be sent.
type paced struct {
	*bytes.Reader
	allowed atomic.Int64
}

func (p *paced) Pace() func(int) (int, error) {
	return func(want int) (int, error) {
		want = min(want, 3000)
		p.allowed.Add(int64(want))
		return want, nil
	}
}

func TestEveryByteThatIsSentPassesThePace(t *testing.T) {
	onEachServer(t, func(r *fixture) {
		for _, size := range []int{small, large} {
			r.Inject(testenv.Rule{Times: 1, Fault: testenv.Answer(http.StatusServiceUnavailable, ""), Match: func(r testenv.Request) bool {
				return carriesData(r) && !carriesFullPart(r)
			}})
			data := random(size)
			body := &paced{Reader: bytes.NewReader(data)}
			require.NoError(r, r.store.Put(r.Context(), "key", body, int64(size)))
			require.EqualValues(r, size+small, body.allowed.Load(), "what is sent again counts again")
			r.requireStored("key", data)
		}
	})
}
