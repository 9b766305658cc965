package config

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const referencePath = "../../docs/settings.md"

var update = flag.Bool("update", false, "rewrite the table in docs/settings.md")

func reference(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile(referencePath)
	require.NoError(t, err)
	return string(page)
}

func referenceTable() string {
	code := func(text string) string {
		if text == "" {
			return ""
		}
		return "`" + strings.ReplaceAll(text, "|", `\|`) + "`"
	}
	var table strings.Builder
	table.WriteString("| Key | Value | Default | Meaning |\n| --- | --- | --- | --- |\n")
	for _, s := range declare(&Settings{}) {
		meaning := regexp.MustCompile(`--[a-z-]+|\w+://[\w/]+`).ReplaceAllStringFunc(s.usage, code)
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s |\n", s.key, code(s.arg), code(s.defaultText), meaning)
	}
	return table.String()
}

func TestReferenceIsInStepWithTheDeclarations(t *testing.T) {
	t.Setenv("STATE_DIRECTORY", stateDirFor(0, func(string) string { return "" }))
	table := regexp.MustCompile(`(?m)^\| Key \| Value \|.*\n(\|.*\n)*`)
	if *update {
		require.NoError(t, os.WriteFile(referencePath, []byte(table.ReplaceAllLiteralString(reference(t), referenceTable())), 0o644))
	}
	require.Equal(t, referenceTable(), table.FindString(reference(t)), "run: go test ./internal/config -update")
}

func TestReferenceExampleLoads(t *testing.T) {
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(reference(t))
	require.NotNil(t, example)
	require.False(t, load(t, example[1]).Topic("scratch.1").Upload)
}

func TestWordsAreValid(t *testing.T) {
	checked := 0
	for _, s := range declare(&Settings{}) {
		for _, word := range Choices(s.key.Flag()) {
			require.NoError(t, s.set(word))
			checked++
		}
	}
	require.Positive(t, checked)
}
