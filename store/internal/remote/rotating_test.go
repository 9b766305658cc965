package remote

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
)

func parseNumber(content []byte) (int, error) { return strconv.Atoi(string(content)) }

func TestABrokenFileIsLoggedAndLeavesTheLastGoodValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		file := filepath.Join(t.TempDir(), "number")
		write := func(content string) { require.NoError(t, os.WriteFile(file, []byte(content), 0o600)) }
		write("1")
		r, err := NewRotating(zerolog.New(&log).WithContext(t.Context()), file, parseNumber)
		require.NoError(t, err)
		requireOneLine := func(value int, text string) {
			t.Helper()
			log.Reset()
			for range 3 {
				require.Equal(t, value, r.Get())
			}
			require.Equal(t, 1, strings.Count(log.String(), "\n"), log.String())
			require.Contains(t, log.String(), text)
		}

		write("broken")
		requireOneLine(1, "invalid syntax")
		time.Sleep(warnEvery)
		requireOneLine(1, "invalid syntax")
		require.NoError(t, os.Remove(file))
		requireOneLine(1, "no such file")
		write("22")
		requireOneLine(22, "loads again")
	})
}

func TestWithoutALoggerABrokenFileIsLoggedToStandardError(t *testing.T) {
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	defer stderr.Close()
	defer func(original *os.File) { os.Stderr = original }(os.Stderr)
	os.Stderr = stderr

	file := filepath.Join(t.TempDir(), "number")
	require.NoError(t, os.WriteFile(file, []byte("1"), 0o600))
	r, err := NewRotating(t.Context(), file, parseNumber)
	require.NoError(t, err)
	require.NoError(t, os.Remove(file))
	require.Equal(t, 1, r.Get())
	logged, err := os.ReadFile(stderr.Name())
	require.NoError(t, err)
	require.Contains(t, string(logged), "the last good one stays in use")
}
