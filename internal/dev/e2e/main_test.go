package e2e

import (
	"testing"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// binary returns the path of the program, which the first call builds.
func binary(t *testing.T) string { return testenv.Program(t) }
