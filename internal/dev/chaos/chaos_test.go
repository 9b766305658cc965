package chaos

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// TestChaos runs one fault of each kind, unless ./run asks for more.
func TestChaos(t *testing.T) {
	seeds, err := parseSeeds(cmp.Or(os.Getenv("CHAOS_SEEDS"), "1"))
	require.NoError(t, err)
	faults, err := strconv.Atoi(strings.TrimSpace(cmp.Or(os.Getenv("CHAOS_FAULTS"), strconv.Itoa(len(kinds)))))
	require.True(t, err == nil && faults > 0, "FAULTS is %q, and must be a number above 0", os.Getenv("CHAOS_FAULTS"))

	var kafka *testenv.Cluster
	for _, seed := range seeds {
		if kafka == nil {
			kafka = testenv.NewKafka(t, clusterOptions)
		}
		passed := t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			if err := newTrial(t, kafka, seed).run(t.Context(), plan(seed, faults)); err != nil {
				t.Fatalf("%v\nTo run these faults again: SEEDS=%d FAULTS=%d make chaos", err, seed, faults)
			}
		})
		if !passed { // It may have left a broker down, or a move half done.
			kafka.Close()
			kafka = nil
		}
	}
}
