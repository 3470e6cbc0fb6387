package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/train/recipe"
)

func completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "Print a shell script that completes commands, flags and settings.", ArgsUsage: "SHELL",
		UsageText: "source <(forage completion bash)\nsource <(forage completion zsh)\nforage completion fish | source",
		Action: func(c *cli.Context) (err error) {
			if err := expect(c, 1, 1); err != nil {
				return err
			}
			script := bashCompletion(c.App)
			switch c.Args().First() {
			case "bash":
			case "zsh":
				script = "autoload -Uz compinit bashcompinit\n(( $+functions[compdef] )) || compinit\nbashcompinit\n" + script
			case "fish":
				script, err = c.App.ToFishCompletion()
			default:
				return usagef(c, "unknown shell %q: use bash, zsh or fish", c.Args().First())
			}
			fmt.Print(script)
			return err
		},
	}
}

const bashScript = `_forage() {
	local current=${COMP_WORDS[COMP_CWORD]} words=
	case ${COMP_WORDS[COMP_CWORD-1]} in
	--set) words='%s' && compopt -o nospace 2>/dev/null ;;
	--recipe) words='%s' ;;
	--device) words='auto cpu cuda' ;;
	*) case "$COMP_CWORD ${COMP_WORDS[1]} ${COMP_WORDS[2]} |$current" in
%s		esac ;;
	esac
	COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -o default -F _forage forage
`

func bashCompletion(app *cli.App) string {
	var cases strings.Builder
	var add func(path string, commands []*cli.Command)
	add = func(path string, commands []*cli.Command) {
		var names []string
		for _, command := range commands {
			names = append(names, command.Name)
		}
		fmt.Fprintf(&cases, "\t\t'%d%s '*) words='%s' ;;\n", len(strings.Fields(path))+1, path, strings.Join(names, " "))
		for _, command := range commands {
			if command.Subcommands != nil {
				add(path+" "+command.Name, command.Subcommands)
				continue
			}
			flags := "--help"
			for _, flag := range command.Flags {
				flags += " --" + flag.Names()[0]
			}
			fmt.Fprintf(&cases, "\t\t*[0-9]'%s %s'*'|-'*) words='%s' ;;\n", path, command.Name, flags)
		}
	}
	add("", app.Commands)
	return fmt.Sprintf(bashScript, strings.Join(recipe.Keys(), "= ")+"=", strings.Join(recipe.Names(), " "), &cases)
}
