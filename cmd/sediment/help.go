package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sediment-kafka/sediment/internal/config"
)

// finishHelp adds the examples and completions that no single command declares.
func finishHelp(root *cobra.Command) {
	root.Example = `  sediment doctor --config /etc/sediment/sediment.yaml
  sediment run --log-dir /var/lib/kafka --brokers localhost:9092 --store s3://archive/kafka --retention 90d
  sediment consume --store s3://archive/kafka --topic orders --from-time 2h`
	for _, cmd := range root.Commands() {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if complete := completionOf(flag); complete != nil {
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // fails where the command has its own
			}
		})
	}
	root.AddCommand(newCompletion())
}

// completionOf goes by the word that stands for the flag's value in help. It
// returns nil to let the shell offer files.
func completionOf(flag *pflag.Flag) cobra.CompletionFunc {
	arg, _ := pflag.UnquoteUsage(flag)
	switch text := config.Choices(flag.Name); {
	case text != nil:
		return cobra.FixedCompletions(text, cobra.ShellCompDirectiveNoFileComp)
	case strings.Contains(arg, "|"):
		return cobra.FixedCompletions(strings.Split(arg, "|"), cobra.ShellCompDirectiveNoFileComp)
	case arg == "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case arg == "FILE", arg == "URL", arg == "":
		return nil
	}
	return cobra.NoFileCompletions
}

// newCompletion replaces cobra's own, which has no examples and takes an unknown shell for success.
func newCompletion() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print a script that completes commands, flags and their values",
		Example: `  source <(sediment completion bash)    # needs the bash-completion package
  sediment completion zsh > "${fpath[1]}/_sediment"
  sediment completion fish > ~/.config/fish/completions/sediment.fish`,
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root, out := cmd.Root(), cmd.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			default:
				return root.GenPowerShellCompletionWithDesc(out)
			}
		},
	}
}
