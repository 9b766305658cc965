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

// chaosRun is what decides a scenario.
type chaosRun struct {
	mode         mode
	seed         uint64
	faults, slow int
}

// TestChaos runs one fault of each kind, unless ./run asks for more.
func TestChaos(t *testing.T) {
	var kafka *testenv.Cluster
	for _, r := range runsFromEnv(t) {
		if kafka == nil {
			kafka = testenv.NewKafka(t, clusterOptions)
		}
		passed := t.Run(fmt.Sprintf("%s seed %d", r.mode, r.seed), func(t *testing.T) {
			rounds := r.mode.kinds().plan(r.seed, r.faults, r.slow)
			if err := newScenario(t, kafka, r.mode, r.seed).run(t.Context(), rounds); err != nil {
				t.Fatalf("%v\nTo run these faults again: OFFLOAD=%t SEEDS=%d FAULTS=%d SLOW=%d make chaos",
					err, r.mode == offloading, r.seed, r.faults, r.slow)
			}
		})
		if !passed { // It may have left a broker down, or a move half done.
			kafka.Close()
			kafka = nil
		}
	}
}

func runsFromEnv(t *testing.T) (runs []chaosRun) {
	t.Helper()
	seeds, err := parseSeeds(cmp.Or(os.Getenv("CHAOS_SEEDS"), "1"))
	require.NoError(t, err)
	offload, err := strconv.ParseBool(cmp.Or(os.Getenv("CHAOS_OFFLOAD"), "false"))
	require.NoError(t, err, "OFFLOAD must be true or false")
	m := windowed
	if offload {
		m = offloading
	}
	faults := countFromEnv(t, "FAULTS", len(m.kinds().quick)+len(m.kinds().slow))
	slow := countFromEnv(t, "SLOW", len(m.kinds().slow))
	for _, seed := range seeds {
		runs = append(runs, chaosRun{m, seed, faults, slow})
	}
	return runs
}

func countFromEnv(t *testing.T, name string, fallback int) int {
	t.Helper()
	text := cmp.Or(os.Getenv("CHAOS_"+name), strconv.Itoa(fallback))
	count, err := strconv.Atoi(strings.TrimSpace(text))
	require.True(t, err == nil && count > 0, "%s is %q, and must be a number above 0", name, text)
	return count
}
