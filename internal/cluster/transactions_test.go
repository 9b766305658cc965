package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

func TestWhatBecomesOfAnOpenTransaction(t *testing.T) {
	// It began at offset 10, and the archive ends at 100.
	for name, c := range map[string]struct {
		evidence TransactionEvidence
		age      time.Duration
		want     TxnStatus
	}{
		"it is under way":                  {TransactionEvidence{Ongoing, StableOffsets{10, 0, 100}}, 0, Pending},
		"it is young, and nobody says":     {TransactionEvidence{Unanswered, StableOffsets{10, 0, 100}}, 0, Pending},
		"no coordinator will end it":       {TransactionEvidence{Finished, StableOffsets{10, 0, 100}}, 0, Hanging},
		"it has outlived every time-out":   {TransactionEvidence{Unanswered, StableOffsets{10, 0, 100}}, time.Hour, Hanging},
		"it is long, and under way":        {TransactionEvidence{Ongoing, StableOffsets{10, 0, 100}}, time.Hour, Pending},
		"it has outlived its own time-out": {TransactionEvidence{Overdue, StableOffsets{10, 0, 101}}, 0, Hanging},
		"Kafka has deleted its start":      {TransactionEvidence{Ongoing, StableOffsets{50, 50, 100}}, time.Hour, Pending},
		"the same, and nobody says":        {TransactionEvidence{Unanswered, StableOffsets{50, 50, 100}}, 0, Pending},
		"an empty log proves nothing":      {TransactionEvidence{Finished, StableOffsets{100, 100, 100}}, time.Hour, Hanging},
		"its marker may be past the end":   {TransactionEvidence{Finished, StableOffsets{20, 0, 101}}, time.Hour, Pending},
		"the log start is past its marker": {TransactionEvidence{Finished, StableOffsets{101, 101, 101}}, time.Hour, Pending},
		"an earlier one holds the leader":  {TransactionEvidence{Finished, StableOffsets{5, 0, 101}}, time.Hour, Pending},
		"the leader's log has no marker":   {TransactionEvidence{Finished, StableOffsets{100, 50, 100}}, 0, EndedWithoutMarker},
		"the leader has all of it":         {TransactionEvidence{Unanswered, StableOffsets{100, 10, 100}}, 0, EndedWithoutMarker},
		"a new replica will get its end":   {TransactionEvidence{Ongoing, StableOffsets{100, 50, 100}}, time.Hour, Pending},
		"its coordinator is late with it":  {TransactionEvidence{Overdue, StableOffsets{100, 50, 100}}, time.Hour, Hanging},
		"a new replica may get its end":    {TransactionEvidence{Unanswered, StableOffsets{100, 50, 100}}, 0, Pending},
		"age is no proof":                  {TransactionEvidence{Unanswered, StableOffsets{100, 11, 100}}, 1000 * time.Hour, Unconfirmed},
	} {
		require.Equal(t, c.want, c.evidence.Status(10, 100, c.age), name)
	}
}

func TestATransactionIsOverdueOnlyAfterItsOwnTimeout(t *testing.T) {
	start := time.Unix(1e9, 0)
	hourLong := kadm.DescribedTransaction{StartTimestamp: start.UnixMilli(), TimeoutMillis: 3_600_000}
	require.Equal(t, Ongoing, ongoingOrOverdue(hourLong, start.Add(61*time.Minute)))
	require.Equal(t, Overdue, ongoingOrOverdue(hourLong, start.Add(66*time.Minute)))
	require.Equal(t, Ongoing, ongoingOrOverdue(kadm.DescribedTransaction{StartTimestamp: -1}, start))
}
