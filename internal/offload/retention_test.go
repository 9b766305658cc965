package offload

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Kafka applies its size limit to the log, and then its time limit to what is left.
func TestDueIsWhatKafkaWouldDeleteOfTheRolledSegments(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Unix(1e9, 0)
	for range 5000 {
		r := Retention{Age: time.Duration(random.IntN(6)) * time.Hour, Bytes: random.Int64N(3) * random.Int64N(12)}
		log := make([]Segment, random.IntN(7))
		for i := range log {
			newest := now.Add(-time.Duration(random.IntN(8)) * time.Hour)
			log[i] = Segment{Size: random.Int64N(5), Newest: func() time.Time { return newest }}
		}
		want, rolled := 0, len(log)-1
		for excess := sizeOf(log) - r.Bytes; r.Bytes > 0 && want < rolled && excess >= log[want].Size; want++ {
			excess -= log[want].Size
		}
		for r.Age > 0 && want < rolled && now.Sub(log[want].Newest()) > r.Age {
			want++
		}

		due, next := r.Due(log, now)
		require.Len(t, due, want)
		require.Equal(t, r.Age > 0 && want < rolled, !next.IsZero())
		if !next.IsZero() {
			before, _ := r.Due(log, next)
			after, _ := r.Due(log, next.Add(1))
			require.Len(t, before, want)
			require.Greater(t, len(after), want)
		}
	}
}
