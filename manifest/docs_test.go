package manifest_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The fields come from the source, so that a new type cannot be overlooked.
func TestEveryFieldIsDocumentedAndPinned(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/format.md")
	require.NoError(t, err)
	documented := strings.Join(regexp.MustCompile("(?m)^\\| `[^|]*").FindAllString(string(page), -1), "")
	pinned := ""
	for _, dir := range []string{goldenDir, goldenDirOfFormat2, goldenDirOfLinks, goldenDirOfReplaced} {
		pinned += strings.Join(slices.Collect(maps.Keys(jsonObjects(goldenIn(t, dir)))), "")
	}

	sources, err := filepath.Glob("*.go")
	require.NoError(t, err)
	fields := 0
	for _, path := range sources {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(`\x60json:"(\w+)`).FindAllStringSubmatch(string(source), -1) {
			field := match[1]
			fields++
			assert.True(t, strings.Contains(documented, "`"+field+"`"), "no table of docs/format.md has a row for %q, of %s", field, path)
			// TestOptionalFieldsKeepTheirSpelling and TestACopysFieldsKeepTheirSpelling pin these.
			optional := slices.Contains([]string{"deletions", "offloaded"}, field) || strings.Contains(copyFields, `"`+field+`":`)
			assert.True(t, strings.Contains(pinned, `"`+field+`":`) || optional, "testdata lacks %q, of %s", field, path)
		}
	}
	require.Greater(t, fields, 50)
}
