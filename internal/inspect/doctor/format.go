package doctor

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

func plural(n int, noun string) string { return english.Plural(n, noun, "") }

// formatNames joins the first few names.
func formatNames(names []string) string {
	const shown = 3
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

func thisUser() string { return fmt.Sprint("uid ", os.Geteuid()) }
