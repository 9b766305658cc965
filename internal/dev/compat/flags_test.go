package compat

import (
	"regexp"
	"strings"
	"testing"

	"github.com/sediment-kafka/sediment/internal/dev/testenv"
)

func TestReleasedCommandsAndFlagsRemain(t *testing.T) {
	today := flagFacts(t, testenv.Program(t))
	eachRelease(t, func(t *testing.T, r release) { r.requireKept(t, flagsFile, today) })
}

var (
	commandList = regexp.MustCompile(`(?m)^Available Commands:\n((?:  .*\n)+)`)
	flagLine    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)(?: ([^\s\[]+))?(\[=\S+\])?  +(.*)$`)
	// flagDefault leaves out the defaults that help describes in a phrase.
	flagDefault = regexp.MustCompile(`\(default "?([^\s"]+)"?\)$`)
)

// flagFacts describes every command and flag that the binary's help shows.
func flagFacts(t *testing.T, binary string) facts {
	t.Helper()
	h := helpReader{installation: newInstallation(t, binary), facts: facts{}, choices: map[string][]string{}}
	h.readCommand(nil)
	return h.facts
}

type helpReader struct {
	installation *installation
	facts        facts
	// choices saves asking about a flag again for each command that has it.
	choices map[string][]string
}

func (h helpReader) readCommand(path []string) {
	command := strings.Join(append([]string{"sediment"}, path...), " ")
	h.facts.add(command)
	help := h.installation.run(append(path, "--help")...)
	_, flags, _ := strings.Cut(help, "\nFlags:\n")
	for _, match := range flagLine.FindAllStringSubmatch(flags, -1) {
		shorthand, name, kind, implied, usage := match[1], match[2], match[3], match[4], match[5]
		fallback := flagDefault.FindStringSubmatch(usage)
		h.facts.add(command, name)
		if shorthand != "" {
			h.facts.add(command, name, "is also", shorthand)
		}
		if fallback != nil {
			h.facts.add(command, name, "defaults to", fallback[1])
		} else if kind == "" {
			h.facts.add(command, name, "is a switch that is off")
		}
		if implied != "" {
			h.facts.add(command, name, "alone means", strings.Trim(implied, "[=]"))
			h.facts.add(command, name, "takes", kind)
			continue // the next word is not its value, so completion would offer something else
		}
		for _, word := range h.values(path, name, kind) {
			h.facts.add(command, name, "takes", word)
		}
	}
	if list := commandList.FindStringSubmatch(help); list != nil {
		for line := range strings.Lines(list[1]) {
			h.readCommand(append(path[:len(path):len(path)], strings.Fields(line)[0]))
		}
	}
}

// values returns the words that a flag takes if it has a fixed choice, and otherwise its kind of value.
func (h helpReader) values(path []string, name, kind string) []string {
	if kind == "" {
		return nil
	}
	if strings.Contains(kind, "|") {
		return strings.Split(kind, "|")
	}
	key := name + " " + kind
	if h.choices[key] == nil {
		completed := h.installation.run(append(append([]string{"__completeNoDesc"}, path...), name, "")...)
		words := strings.Fields(completed)
		h.choices[key] = words[:len(words)-1] // the last is a directive to the shell
		if len(h.choices[key]) == 0 {
			h.choices[key] = []string{kind}
		}
	}
	return h.choices[key]
}
