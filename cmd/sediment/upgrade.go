package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/manifest"
)

type upgradeCommand struct {
	binding *config.Binding
	yes     bool
}

func newUpgrade() *cobra.Command {
	var u upgradeCommand
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Move the archive to the newest format",
		Long: `Move the archive to the newest format, which compression, encryption, merging
and erasing need.
It changes one record of the catalog, and rewrites no entry. Agents can keep running.
Releases that do not know the format then refuse the archive, and there is no way
back, so first update every agent and reader. Without --yes, upgrade shows what it would do.`,
		Example: `  sediment upgrade --store s3://archive/kafka
  sediment upgrade --store s3://archive/kafka --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return u.run(cmd) },
	}
	u.binding = bind(cmd)
	cmd.Flags().BoolVar(&u.yes, "yes", false, "really upgrade it")
	return cmd
}

func (u *upgradeCommand) run(cmd *cobra.Command) error {
	ctx, stdout := cmd.Context(), cmd.OutOrStdout()
	settings, err := load(u.binding)
	if err != nil {
		return err
	}
	a, err := openToChange(ctx, settings, !u.yes)
	if err != nil {
		return err
	}
	if a.Format() < manifest.NewestFormat {
		warnOfCopy(cmd, a, !u.yes, outrunsSource)
	}
	const consequence = "Agents and readers of a release that does not know that format"
	change := fmt.Sprintf("archive %s from format %d to format %d", a.Cluster(), a.Format(), manifest.NewestFormat)
	switch {
	case a.Format() == manifest.NewestFormat:
		fmt.Fprintf(stdout, "Archive %s already has format %d, which is the newest.\n", a.Cluster(), a.Format())
	case !u.yes:
		fmt.Fprintf(stdout, "Would upgrade %s. This cannot be undone.\n%s would stop, so update them first.\n"+
			"Add --yes to upgrade.\n", change, consequence)
	default:
		if err := a.Upgrade(ctx); err != nil {
			return err
		}
		fmt.Fprintf(stdout, "Upgraded %s.\n%s now refuse the archive.\n", change, consequence)
	}
	return nil
}
