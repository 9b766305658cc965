package config

import (
	"fmt"
	"strconv"
	"strings"
)

func verbatim(text string) (string, error) { return text, nil }

// oneOf makes a parser for a fixed choice of words, in any letter case.
func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		names := make([]string, len(choices))
		for i, choice := range choices {
			if strings.EqualFold(text, string(choice)) {
				return choice, nil
			}
			names[i] = string(choice)
		}
		return "", fmt.Errorf("%q is not a choice; write one of %s", text, strings.Join(names, ", "))
	}
}

// isOff also takes false, as which YAML tools rewrite an unquoted off.
func isOff(text string) bool {
	return strings.EqualFold(text, "off") || strings.EqualFold(text, "false")
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is not a choice; write true or false", text)
}

func parseIsOff(text string) (bool, error) {
	on, err := parseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is not a choice; write on or off", text)
	}
	return !on, nil
}

func parseLogLevel(text string) (string, error) {
	if strings.EqualFold(text, "warning") {
		return "warn", nil
	}
	return oneOf(logLevels()...)(text)
}

func logLevels() []string { return []string{"trace", "debug", "info", "warn", "error"} }

// Choices returns the words that a setting's flag takes, where its help has no room to list them.
func Choices(flag string) []string {
	return map[string][]string{
		KeyLogLevel.Flag():  logLevels(),
		KeyLogFormat.Flag(): {string(LogAuto), string(LogJSON), string(LogText)},
		KeyMode.Flag():      {string(KafkaPreferred), string(ArchivePreferred), string(ArchiveOnly), string(KafkaOnly)},
		KeyRetention.Flag(): {string(RetainTopic), string(RetainForever)},
	}[flag]
}

func parseEntropyBits(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > 16 {
		return 0, fmt.Errorf("%q is out of range; write a whole number from 0 to 16", text)
	}
	return n, nil
}

// splitList splits at commas, and drops spaces and empty items.
func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}
