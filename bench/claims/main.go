// Claims tests what each paper says of its method's parts, by training with and without each in the demo's world. It prints a table,
// and writes a plot for each paper. Runs that it finds finished are kept, so the same command resumes.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/curves"
	"github.com/forage/forage/internal/table"
	"github.com/forage/forage/internal/whole"
)

var (
	forage = flag.String("forage", "bin/forage", "the program")
	out    = flag.String("out", "runs/claims", "the folder for the runs and the plots")
	seeds  = flag.Int("seeds", 5, "runs of each arm")
	paper  = flag.String("paper", "", "the only paper to test, such as SLATE")
)

const heldOut = "eval/em"

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := testClaims(); err != nil {
		log.Fatal(err)
	}
}

func testClaims() error {
	rows := [][]string{heading}
	armsOfPaper := map[string]map[string][]curves.Run{}
	for _, c := range claims() {
		if *paper != "" && *paper != c.paper {
			continue
		}
		if armsOfPaper[c.paper] == nil {
			armsOfPaper[c.paper] = map[string][]curves.Run{}
		}
		runsOfArm := armsOfPaper[c.paper]
		for _, a := range []arm{c.with, c.without} {
			runs, err := a.runs()
			if err != nil {
				return err
			}
			runsOfArm[a.name] = runs
		}
		rows = append(rows, c.judge(runsOfArm[c.with.name], runsOfArm[c.without.name]))
	}
	if len(armsOfPaper) == 0 {
		return fmt.Errorf("no paper is called %q", *paper)
	}
	fmt.Print(table.Markdown(rows))
	for name, runsOfArm := range armsOfPaper {
		if err := plot(name, runsOfArm); err != nil {
			return err
		}
	}
	return nil
}

func plot(paper string, runsOfArm map[string][]curves.Run) error {
	panel := curves.Panel{Metric: paper + ": held-out exact match"}
	for _, name := range slices.Sorted(maps.Keys(runsOfArm)) {
		curve, err := curves.Of(name, runsOfArm[name], heldOut)
		if err != nil {
			return err
		}
		panel.Curves = append(panel.Curves, curve)
	}
	return whole.Replace(filepath.Join(*out, strings.ToLower(paper)+".svg"), curves.SVG([]curves.Panel{panel}))
}
