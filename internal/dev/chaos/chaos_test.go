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
	faults := countFromEnv(t, "FAULTS", len(quickKinds)+len(slowKinds))
	slow := countFromEnv(t, "SLOW", len(slowKinds))

	var kafka *testenv.Cluster
	for _, seed := range seeds {
		if kafka == nil {
			kafka = testenv.NewKafka(t, clusterOptions)
		}
		passed := t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			if err := newScenario(t, kafka, seed).run(t.Context(), plan(seed, faults, slow)); err != nil {
				t.Fatalf("%v\nTo run these faults again: SEEDS=%d FAULTS=%d SLOW=%d make chaos", err, seed, faults, slow)
			}
		})
		if !passed { // It may have left a broker down, or a move half done.
			kafka.Close()
			kafka = nil
		}
	}
}

func countFromEnv(t *testing.T, name string, fallback int) int {
	t.Helper()
	text := cmp.Or(os.Getenv("CHAOS_"+name), strconv.Itoa(fallback))
	count, err := strconv.Atoi(strings.TrimSpace(text))
	require.True(t, err == nil && count > 0, "%s is %q, and must be a number above 0", name, text)
	return count
}
