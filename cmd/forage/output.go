package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/internal/progress"
)

// stderr is standard error with the bars of progress on it, which a write to os.Stderr itself would garble.
var stderr = progress.On(os.Stderr)

func init() { progress.Show(stderr) }

// note tells the user of something, on standard error.
func note(format string, args ...any) { fmt.Fprintf(stderr, format+"\n", args...) }

// noteOn notes something about a file.
func noteOn(path, text string) { note("%s", display.Printable(path+": "+text+".")) }

// report prints a result: value as a line of JSON with --json, and otherwise the text.
func report(c *cli.Context, value any, format string, args ...any) error {
	stdout := stderr.Beside(os.Stdout)
	if !c.Bool("json") {
		_, err := fmt.Fprintln(stdout, display.Printable(fmt.Sprintf(format, args...)))
		return err
	}
	line := json.NewEncoder(stdout)
	line.SetEscapeHTML(false)
	return line.Encode(value)
}
