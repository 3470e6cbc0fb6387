package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestOnlyAListOrASwitchMayBeRepeated(t *testing.T) {
	var try func(path []string, commands []*cli.Command)
	refusals := 0
	try = func(path []string, commands []*cli.Command) {
		for _, command := range commands {
			path := append(slices.Clip(path), command.Name)
			try(path, command.Subcommands)
			for _, f := range command.Flags {
				name := "--" + f.Names()[0]
				given, want := []string{name, "1", "argument", name + "=2"}, name+` takes one value, and was given "1" and "2"`
				switch f.(type) {
				case *cli.BoolFlag:
					given, want = []string{name, name}, "<nil>"
				case *cli.StringSliceFlag:
					want = "<nil>"
				default:
					refusals++
				}
				app := newApp()
				doNothing(app.Commands)
				err := app.Run(append([]string{"forage"}, flagsFirst(app.Commands, slices.Concat(path, given))...))
				if !strings.HasPrefix(fmt.Sprint(err), want) {
					t.Errorf("%s %s: got %v, want %s", path, given, err, want)
				}
			}
		}
	}
	try(nil, newApp().Commands)
	if refusals < 50 {
		t.Errorf("only %d flags were tried", refusals)
	}
}
