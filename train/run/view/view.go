// Package view shows runs in a browser: from a server that follows them, or in one file.
package view

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/webserve"
	"github.com/forage/forage/train/reward"
)

var (
	//go:embed page/page.html
	markup string
	//go:embed page/page.css
	style string
	//go:embed page/curves.js
	curvesScript string
	//go:embed page/episodes.js
	episodesScript string
	//go:embed page/list.js
	listScript string
	//go:embed page/page.js
	pageScript string
)

// page holds all that it needs. Its policy lets no other script run, and nothing load from elsewhere.
func page(data any) ([]byte, error) {
	encoded, err := json.Marshal(data) // which escapes <, so no text can close the element
	script := curvesScript + episodesScript + listScript + pageScript
	hash := sha256.Sum256([]byte(script))
	filler := strings.NewReplacer(
		"{{style}}", style,
		"{{script}}", script,
		"{{hash}}", base64.StdEncoding.EncodeToString(hash[:]),
		"{{data}}", string(encoded),
	)
	return []byte(filler.Replace(markup)), err
}

// A Viewer reads runs, and never writes to them.
type Viewer struct{ runs []*run }

type run struct {
	*rundir.Run
	match   reward.Match
	speller func() (speller, error)
}

// Open reads only the runs' manifests and settings.
func Open(dirs ...string) (*Viewer, error) {
	v := &Viewer{}
	for _, dir := range dirs {
		opened, err := rundir.Open(dir)
		if err != nil {
			return nil, err
		}
		match, err := matchOf(opened)
		if err != nil {
			return nil, err
		}
		v.runs = append(v.runs, &run{opened, match, sync.OnceValues(func() (speller, error) { return opened.Tokens() })})
	}
	return v, nil
}

// matchOf reads that one setting, so that a run of any method can be viewed.
func matchOf(r *rundir.Run) (reward.Match, error) {
	text, err := os.ReadFile(r.ConfigPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a log may have been copied without it
		return "", err
	}
	var config struct{ Reward struct{ Match reward.Match } }
	if err := yaml.Unmarshal(text, &config); err != nil {
		return "", fmt.Errorf("%s: %w", r.ConfigPath(), err)
	}
	return config.Reward.Match, nil
}

func (v *Viewer) overview() (runs []object, err error) {
	for _, r := range v.runs {
		metrics, metricsErr := r.Metrics()
		steps, stepsErr := r.RolloutSteps()
		alarms, alarmsErr := r.Alarms()
		err = errors.Join(err, metricsErr, stepsErr, alarmsErr)
		curves := map[string][][2]float64{}
		for _, line := range metrics {
			for name, value := range line {
				curves[name] = append(curves[name], [2]float64{line["step"], value})
			}
		}
		written := make([]int64, len(steps))
		for i, step := range steps {
			written[i] = r.RolloutsWritten(step).UnixMicro()
		}
		runs = append(runs, object{"name": r.Dir, "curves": curves, "steps": steps, "written": written, "alarms": alarms})
	}
	return runs, err
}

// Handler serves the page and what it asks for.
func (v *Viewer) Handler() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		html, _ := page(nil) // null can be encoded
		_, _ = w.Write(html)
	})
	routes.HandleFunc("GET /runs", func(w http.ResponseWriter, _ *http.Request) {
		runs, err := v.overview()
		respond(w, runs, err)
	})
	routes.HandleFunc("GET /questions", v.serveQuestions)
	return routes
}

func (v *Viewer) serveQuestions(w http.ResponseWriter, r *http.Request) {
	number := func(name string) int {
		n, _ := strconv.Atoi(r.FormValue(name)) // absent is 0
		return max(n, 0)
	}
	if number("run") >= len(v.runs) {
		webserve.Refuse(w, http.StatusNotFound, errors.New("there is no such run"))
		return
	}
	f := filter{step: number("step"), outcome: r.FormValue("outcome"), text: strings.ToLower(r.FormValue("text"))}
	from := place{Step: number("fromStep"), Number: number("fromNumber")}
	found, err := v.runs[number("run")].find(f, from)
	respond(w, found, err)
}

func respond(w http.ResponseWriter, value any, err error) {
	if err != nil {
		webserve.Refuse(w, http.StatusInternalServerError, err)
		return
	}
	webserve.Write(w, http.StatusOK, value)
}

// HTML returns a page that needs no server. It has up to this many questions of each run, spread over its steps.
func (v *Viewer) HTML(most int) ([]byte, error) {
	runs, err := v.overview()
	if err != nil {
		return nil, err
	}
	for i, overview := range runs {
		v.runs[i].addQuestions(overview, most)
	}
	return page(runs)
}
