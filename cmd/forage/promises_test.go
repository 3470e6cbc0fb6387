package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/train/recipe"
)

// packageDir is found before any test changes the working folder.
var packageDir, _ = os.Getwd()

// checkPromises compares what is offered today with a list in testdata/promised.
func checkPromises(t *testing.T, list string, offered []string) {
	t.Helper()
	golden.CheckGrowing(t, filepath.Join(packageDir, "testdata/promised", list), offered)
}

func TestPromisesOfCommandsAndSettings(t *testing.T) {
	lines := listFlags("forage", newApp().Commands)
	for _, key := range recipe.Keys() {
		lines = append(lines, "setting "+key)
	}
	checkPromises(t, "commands.list", lines)
}

func listFlags(parent string, commands []*cli.Command) (lines []string) {
	for _, command := range commands {
		name := parent + " " + command.Name
		lines = append(lines, name)
		lines = append(lines, listFlags(name, command.Subcommands)...)
		for _, flag := range command.Flags {
			lines = append(lines, name+" --"+flag.Names()[0])
		}
	}
	return lines
}
