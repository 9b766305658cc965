package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/archive"
	"github.com/sediment-kafka/sediment/internal/audit"
	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/manifest"
)

// topicChoice is the --topic and --topic-id flags.
type topicChoice struct {
	patterns []string
	id       string
	// elsewhere is set if read has found the chosen topics only in other archives.
	elsewhere string
}

func (c *topicChoice) bind(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&c.patterns, "topic", nil, "only topics that match this `GLOB`; repeatable")
	cmd.Flags().Var((*nonEmpty)(&c.id), "topic-id", "only the incarnation of a topic with this `ID`")
}

func (c *topicChoice) given() bool { return len(c.patterns) > 0 || c.id != "" }

func (c *topicChoice) String() string {
	return strings.TrimSpace(strings.Join(c.patterns, ", ") + " " + c.id)
}

func (c *topicChoice) noMatch(a *manifest.Archive) error {
	var hint string
	if earlier := a.Succeeds().Continues; len(earlier) > 0 {
		hint = "; for a topic from before the restore, pass " + clusterFlags(earlier)
	}
	return fmt.Errorf("archive %s has no topic that matches %s%s", a.Cluster(), c, cmp.Or(c.elsewhere, hint))
}

func (c *topicChoice) nameMatcher() (func(name string) bool, error) {
	globs, err := config.ParseGlobs(c.patterns)
	if err != nil {
		return nil, usageError{fmt.Errorf("--topic: %w", err)}
	}
	return globs.Match, nil
}

func (c *topicChoice) matcher() (func(name, id string) bool, error) {
	match, err := c.nameMatcher()
	return func(name, id string) bool { return match(name) && (c.id == "" || c.id == id) }, err
}

// selection is some topics of an open archive.
type selection struct {
	settings *config.Settings
	archive  *manifest.Archive
	topics   []manifest.Topic
	// unread has an error for each chosen topic whose record cannot be read.
	unread []error
}

// read opens an archive for reading, and chooses among its topics.
func (c *topicChoice) read(ctx context.Context, binding *config.Binding) (s selection, err error) {
	s.settings, err = load(binding)
	if err != nil {
		return s, err
	}
	match, err := c.matcher()
	if err != nil {
		return s, err
	}
	s.archive, err = openArchive(ctx, s.settings)
	if err != nil {
		return s, err
	}
	s.topics, s.unread, err = s.archive.Topics(ctx, match)
	if err == nil && c.given() && len(s.topics)+len(s.unread) == 0 {
		c.elsewhere = archive.Elsewhere(ctx, s.archive, match)
	}
	return s, err
}

// findUncatalogued adds to the unread records those that are lost. Only their topics' objects show them.
func (c *topicChoice) findUncatalogued(ctx context.Context, s *selection) error {
	match, err := c.nameMatcher()
	if err != nil {
		return err
	}
	lost, err := audit.Uncatalogued(ctx, s.archive, s.topics, match, c.id)
	s.unread = append(s.unread, lost...)
	return err
}
