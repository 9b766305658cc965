package manifest_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The fields come from the source, so that a new type cannot be overlooked.
func TestEveryFieldIsDocumentedAndPinned(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/format.md")
	require.NoError(t, err)
	documented := strings.Join(regexp.MustCompile("(?m)^\\| `[^|]*").FindAllString(string(page), -1), "")
	pinned := strings.Join(slices.Collect(maps.Keys(jsonObjects(golden(t)))), "")

	sources, err := filepath.Glob("*.go")
	require.NoError(t, err)
	fields := 0
	for _, path := range sources {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(`\x60json:"(\w+)`).FindAllStringSubmatch(string(source), -1) {
			field := match[1]
			fields++
			require.True(t, strings.Contains(documented, "`"+field+"`"), "no table of docs/format.md has a row for %q, of %s", field, path)
			// No encoding is known yet, so none is ever written. TestOptionalFieldsKeepTheirSpelling pins the others.
			optional := slices.Contains([]string{"encoding", "deletions", "offloaded"}, field)
			require.True(t, strings.Contains(pinned, `"`+field+`":`) || optional, "%s lacks %q, of %s", goldenDir, field, path)
		}
	}
	require.Greater(t, fields, 50)
}
