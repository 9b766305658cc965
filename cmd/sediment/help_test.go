package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestEveryCommandHasExamplesWithFlagsThatItTakes(t *testing.T) {
	require.Contains(t, sediment(t, "--help").ok(t), "Examples:")
	for _, cmd := range newRoot().Commands() {
		assert.Contains(t, sediment(t, cmd.Name(), "--help").ok(t), "Examples:", cmd.Name())
		assert.Contains(t, cmd.Example, cmd.CommandPath(), "an example of %s", cmd.Name())
		checkCommandLines(t, cmd.Name()+" --help", cmd.Example)
	}
}

func TestDocsUseFlagsThatExist(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		checkCommandLines(t, page, string(text))
	}
}

// checkCommandLines looks up the flags of each "sediment COMMAND ..." in text.
func checkCommandLines(t *testing.T, where, text string) {
	t.Helper()
	root := newRoot()
	commandLine := regexp.MustCompile("(?:^|[\\s`(/])sediment ([a-z]+)( [^\n`|;&#)]*)")
	for _, line := range commandLine.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", ""), -1) {
		cmd, _, err := root.Find(line[1:2])
		if err != nil {
			continue // the word is also a user's, a chart's and a service's name
		}
		cmd.InitDefaultHelpFlag()
		for _, flag := range regexp.MustCompile(` --([a-z-]+)`).FindAllStringSubmatch(line[2], -1) {
			assert.NotNil(t, cmd.Flag(flag[1]), "%s: %s has no --%s", where, cmd.Name(), flag[1])
		}
	}
}

func TestBashCompletes(t *testing.T) {
	const library = "/usr/share/bash-completion/bash_completion"
	testenv.Installed(t, "bash")
	testenv.Needs(t, library)
	path := filepath.Dir(testenv.Program(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	for line, want := range map[string]string{
		"sediment backf":                   "backfill",
		"sediment run --max-he":            "--max-held-bytes",
		"sediment run --on-topic-delete ":  "delete keep",
		"sediment run --log-format ":       "auto json text",
		"sediment serve --mode archive-":   "archive-preferred archive-only",
		"sediment consume --isolation re":  "read-committed read-uncommitted",
		"sediment completion f":            "fish",
		"sediment run --max-memory ":       "",
		"sediment ls --log-level=w":        "warn",
		"sediment run --retention forev":   "forever",
		"sediment consume --encoding base": "base64",
	} {
		bash := exec.Command("bash", "-c", `source "$1"; source <(sediment completion bash)
			COMP_LINE=$2 COMP_POINT=${#2}; read -ra COMP_WORDS <<<"$2"; [[ $2 == *' ' ]] && COMP_WORDS+=('')
			COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMP_TYPE=37; __start_sediment; echo "${COMPREPLY[*]}"`, "bash", library, line)
		bash.Env = []string{"PATH=" + path}
		output, err := bash.Output()
		require.NoError(t, err, line)
		assert.Equal(t, want, strings.TrimSpace(string(output)), line)
	}
}

func TestCompletionNeedsAKnownShell(t *testing.T) {
	for _, shell := range []string{"zsh", "fish", "powershell"} {
		require.Contains(t, sediment(t, "completion", shell).ok(t), shell+" completion for sediment")
	}
	sediment(t, "completion", "csh").failed(t, exitUsage, `"csh"`)
}
