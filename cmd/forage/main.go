// Forage trains a language model, by reinforcement learning, to answer questions by searching.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/train/recipe"
)

// version is set by the linker.
var version = "development"

func main() { os.Exit(execute(os.Args)) }

// execute returns the exit status: 2 for a wrong call, and 1 for a failure.
func execute(args []string) int {
	ctx, stop := untilSignal()
	defer stop()
	app := newApp()
	err := app.RunContext(ctx, append(args[:1:1], flagsFirst(app.Commands, args[1:])...))
	_, isHelpError := errors.AsType[cli.ExitCoder](err) // from asking for help on what is no command
	switch {
	case err == nil:
		return 0
	case usage.Is(err) || isHelpError:
		fmt.Fprintln(os.Stderr, "forage:", err)
		return 2
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "forage: interrupted")
	default:
		fmt.Fprintln(os.Stderr, "forage:", err)
	}
	return 1
}

// untilSignal ends a context at the first signal. Only a second interrupt ends the process at once: a
// closing terminal or a scheduler may send its signal twice, while a checkpoint is being saved.
func untilSignal() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, func() { signal.Reset(os.Interrupt) })
	return ctx, stop
}

func newApp() *cli.App {
	app := &cli.App{
		Name: "forage", Usage: "Train a language model to answer questions by searching.", Version: version,
		Commands: []*cli.Command{
			demoCommand(), learnCommand(), trainCommand(), sftCommand(), synthCommand(), evalCommand(), compareCommand(),
			viewCommand(), askCommand(), indexCommand(), searchCommand(), dataCommand(), splitCommand(),
			serveCommand(), scoreCommand(), exportCommand(), planCommand(), doctorCommand(), completionCommand(),
		},
		Action:                    chooseCommand,
		OnUsageError:              wrongFlag,
		ExitErrHandler:            func(*cli.Context, error) {},
		DisableSliceFlagSeparator: true,
	}
	prepare(app.Commands)
	return app
}

func prepare(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError = wrongFlag
		command.HideHelpCommand = true
		command.Before = refuseRepeats
		prepare(command.Subcommands)
	}
}

func usagef(c *cli.Context, format string, args ...any) error {
	return usage.Errorf("%s (see %s --help)", fmt.Sprintf(format, args...), c.Command.HelpName)
}

// wrongFlag looks an unknown flag up among the settings, which TRL takes as flags.
func wrongFlag(c *cli.Context, err error, _ bool) error {
	_, key, isUnknown := strings.Cut(err.Error(), "not defined: -")
	if !isUnknown {
		return usagef(c, "%v", err)
	}
	if slices.Contains(recipe.Keys(), key) {
		return usagef(c, "%v; %s is a setting, which is given as --set %[2]s=VALUE", err, key)
	}
	if _, refusal := recipe.ParseSet(key + "="); refusal != nil && strings.Contains(key, "_") {
		return usagef(c, "%v; as a setting, %v", err, errors.Unwrap(refusal))
	}
	return usagef(c, "%v", err)
}

// chooseCommand is the action of a command that only holds others.
func chooseCommand(c *cli.Context) error {
	var names []string
	for _, command := range c.Command.VisibleCommands() {
		names = append(names, command.Name)
	}
	if c.Args().Present() {
		return usagef(c, "unknown command %q; choose one of %s", c.Args().First(), strings.Join(names, ", "))
	}
	return usagef(c, "choose a command: %s", strings.Join(names, ", "))
}

// flagsFirst lets flags follow arguments, as in "export RUN --out DIR". The flag parser
// stops at the first argument.
func flagsFirst(commands []*cli.Command, args []string) []string {
	i := slices.IndexFunc(commands, func(c *cli.Command) bool { return len(args) > 0 && c.Name == args[0] })
	if i < 0 {
		return args
	}
	if commands[i].Subcommands != nil {
		return append(args[:1:1], flagsFirst(commands[i].Subcommands, args[1:])...)
	}
	takesValue := func(arg string) bool {
		return slices.ContainsFunc(commands[i].Flags, func(flag cli.Flag) bool {
			_, isSwitch := flag.(*cli.BoolFlag)
			return !isSwitch && slices.Contains(flag.Names(), strings.TrimLeft(arg, "-"))
		})
	}
	flags, rest := []string{args[0]}, []string{"--"}
	for at := 1; at < len(args); at++ {
		switch arg := args[at]; {
		case arg == "--":
			return slices.Concat(flags, rest, args[at+1:])
		case len(arg) < 2 || arg[0] != '-':
			rest = append(rest, arg)
		case !takesValue(arg):
			flags = append(flags, arg)
		case at+1 == len(args):
			return append(flags, arg) // for the parser to refuse
		default:
			flags = append(flags, arg, args[at+1])
			at++
			for at+1 < len(args) && isNextOfAShellsList(arg, args[at], args[at+1]) {
				flags = append(flags, arg, args[at+1])
				at++
			}
		}
	}
	return append(flags, rest...)
}

// isNextOfAShellsList tells the files that a shell has made of --data shards/*.parquet, which a command's own
// arguments are taken not to resemble. --vectors takes all that follows it, up to the next flag.
func isNextOfAShellsList(flag, value, next string) bool {
	name := strings.TrimLeft(flag, "-")
	namesData := slices.Contains([]string{"data", "eval-data"}, name)
	isNextShard := namesData && filepath.Ext(value) != "" && filepath.Ext(next) == filepath.Ext(value)
	return !strings.HasPrefix(next, "-") && (isNextShard || name == "vectors")
}
