package main

import (
	"cmp"
	"math"
	"net"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/webserve"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/train/run/view"
)

func viewCommand() *cli.Command {
	return &cli.Command{
		Name: "view", Usage: "Show runs' curves and episodes in a browser, while they train or after.", ArgsUsage: "RUN",
		UsageText: "forage view runs/a runs/b\nforage view runs/a --html a.html",
		Flags: append(listenFlags(8765),
			textFlag("html", "Write the page to `FILE`, instead of serving it."),
			countFlag("questions", "Put `N` questions of each run in the file of --html.", "200"),
			jsonFlag(),
		),
		Action: viewRuns,
	}
}

func viewRuns(c *cli.Context) error {
	if err := expect(c, 1, math.MaxInt); err != nil {
		return err
	}
	viewer, err := view.Open(c.Args().Slice()...)
	if err != nil {
		return err
	}
	if path := c.String("html"); c.IsSet("html") {
		page, err := viewer.HTML(cmp.Or(c.Int("questions"), 200))
		if err != nil {
			return err
		}
		if err := whole.Replace(path, page); err != nil {
			return err
		}
		return report(c, map[string]string{"html": path}, "Wrote %s", path)
	}
	listener, url, err := listen(c)
	if err != nil {
		return err
	}
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	note("To open it from another machine, first run this there: ssh -L %d:localhost:%[1]d THIS_HOST", port)
	if err := report(c, map[string]string{"url": url}, "%s", url); err != nil {
		return err
	}
	return webserve.Run(c.Context, listener, "", viewer.Handler())
}
