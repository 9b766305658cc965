package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWhatBecomesOfAnOpenTransaction(t *testing.T) {
	// It began at offset 10, and the archive ends at 100.
	for name, c := range map[string]struct {
		evidence TransactionEvidence
		age      time.Duration
		want     Prospect
	}{
		"it is under way":                  {TransactionEvidence{Ongoing, Stability{10, 0, 100}}, 0, Pending},
		"it is young, and nobody says":     {TransactionEvidence{Unanswered, Stability{10, 0, 100}}, 0, Pending},
		"no coordinator will end it":       {TransactionEvidence{Finished, Stability{10, 0, 100}}, 0, Hanging},
		"it has outlived every time-out":   {TransactionEvidence{Unanswered, Stability{10, 0, 100}}, time.Hour, Hanging},
		"Kafka has deleted its start":      {TransactionEvidence{Ongoing, Stability{50, 50, 100}}, 0, Hanging},
		"an empty log proves nothing":      {TransactionEvidence{Finished, Stability{100, 100, 100}}, time.Hour, Hanging},
		"its marker may be past the end":   {TransactionEvidence{Finished, Stability{20, 0, 101}}, time.Hour, Pending},
		"the leader's log has no marker":   {TransactionEvidence{Finished, Stability{100, 50, 100}}, 0, Over},
		"a new replica will get its end":   {TransactionEvidence{Ongoing, Stability{100, 50, 100}}, time.Hour, Pending},
		"a new replica may get its end":    {TransactionEvidence{Unanswered, Stability{100, 50, 100}}, 0, Pending},
		"it is too late for it to get one": {TransactionEvidence{Unanswered, Stability{100, 50, 100}}, time.Hour, Over},
	} {
		require.Equal(t, c.want, c.evidence.Judge(10, 100, c.age), name)
	}
}
