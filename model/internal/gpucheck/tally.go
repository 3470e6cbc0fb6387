package main

import (
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/forage/forage/internal/device/fmha"
	"github.com/forage/forage/internal/doubles/mockcudnn"
)

// A tally counts what a rehearsal compiles, since that is where most of a command's time goes on a card.
type tally struct {
	programs         int
	products, graphs map[string]bool
}

var productPattern = regexp.MustCompile(`(?s)"stablehlo\.dot_general"\(.*?\)( \{.*?\} : .*?)\n`)

// rewrite is the stand-in's. The check has one device, which compiles one program at a time.
func (t *tally) rewrite(stablehlo []byte) ([]byte, error) {
	if t.programs == 0 {
		t.products, t.graphs = map[string]bool{}, map[string]bool{}
	}
	t.programs++
	for _, product := range productPattern.FindAllSubmatch(stablehlo, -1) {
		t.products[string(product[1])] = true
	}
	calls, err := fmha.Calls(stablehlo)
	if err != nil {
		return nil, err
	}
	for _, call := range calls {
		graph, _ := json.Marshal(call) // which has only numbers and names
		t.graphs[string(graph)] = true
	}
	return mockcudnn.Rewrite(stablehlo)
}

func (t *tally) report() {
	const aProgram, aProduct, aGraph = 0.5, 3.5, 2 // guessed seconds to compile, to tune, and to build
	seconds := aProgram*float64(t.programs) + aProduct*float64(len(t.products)) + aGraph*float64(len(t.graphs))
	fmt.Printf("\nA card would compile %d programs, tune %d products and build %d of cuDNN's graphs, in a guessed %.0f s.\n",
		t.programs, len(t.products), len(t.graphs), seconds)
}
