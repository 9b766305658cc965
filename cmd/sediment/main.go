// Command sediment archives a Kafka cluster's logs in object storage.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sediment-kafka/sediment/internal/config"
	"github.com/sediment-kafka/sediment/internal/storeurl"
	"github.com/sediment-kafka/sediment/manifest"
	"github.com/sediment-kafka/sediment/uploader"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(context.WithValue(ctx, ownsProcess{}, true), os.Args[1:], os.Stdout, os.Stderr))
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "sediment",
		Short:         "Unlimited retention for Apache Kafka, in object storage",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newRun(), newBackfill(), newLs(), newConsume(), newServe(), newRestore(),
		newCoverage(), newVerify(), newRepair(), newDoctor(), newStatus(), newAgents(),
		newCopy(),
		newGC(), newTrim(), newRepack(), newErase(), newHold(), newUpgrade(), newVersion(),
	)
	finishHelp(root)
	return root
}

// execute runs a command line, and returns the exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	watchRepeats(root)
	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), checkRepeats(cmd))
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	fmt.Fprintf(stderr, "%s: %s\n", cmd.CommandPath(), config.HideSecretKeys(err.Error()))
	if !parsed || isUsage(err) {
		fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailed
}

// usageError is a mistake in the flags or settings.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func isUsage(err error) bool {
	_, marked := errors.AsType[usageError](err)
	return marked || errors.Is(err, storeurl.ErrURL) || errors.Is(err, uploader.ErrOptions) ||
		errors.Is(err, manifest.ErrWhichArchive)
}
