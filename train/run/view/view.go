// Package view shows runs in a browser: from a server that follows them, or in one file.
package view

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/webserve"
	"github.com/forage/forage/train/rollout"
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
	//go:embed page/page.js
	pageScript string
)

// page holds all that it needs. Its policy lets no other script run, and nothing load from elsewhere.
func page(data any) ([]byte, error) {
	encoded, err := json.Marshal(data) // which escapes <, so no text can close the element
	script := curvesScript + episodesScript + pageScript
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
	speller func() (speller, error)
}

// Open reads only the runs' manifests.
func Open(dirs ...string) (*Viewer, error) {
	v := &Viewer{}
	for _, dir := range dirs {
		opened, err := rundir.Open(dir)
		if err != nil {
			return nil, err
		}
		v.runs = append(v.runs, &run{opened, sync.OnceValues(func() (speller, error) { return opened.Tokens() })})
	}
	return v, nil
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
		runs = append(runs, object{"name": r.Dir, "curves": curves, "steps": steps, "alarms": alarms})
	}
	return runs, err
}

// questions reads a step's first few whole, and the start of one more. It has none for a step that the run has removed meanwhile.
func (r *run) questions(step, wanted int) ([]played, speller, error) {
	episodes, err := rundir.ReadRolloutsUntil(r.Run, step, func(read []rollout.Episode) bool {
		if startsQuestion(read, len(read)-1) {
			wanted--
		}
		return wanted < 0
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	s, spellerErr := r.speller()
	return questionsOf(episodes), s, errors.Join(err, spellerErr)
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

type filter struct {
	step          int // 0 for any
	outcome, text string
}

func (f filter) admits(q played) bool {
	return (f.outcome == "" || slices.Contains(q.outcomes(), f.outcome)) && q.holds(f.text)
}

// A place is where a search goes on from. Step 0 is the latest.
type place struct {
	Step   int `json:"fromStep"`
	Number int `json:"fromNumber"`
}

// find reads from the latest step back, and returns early, with its place, so that a long run is never waited for.
func (r *run) find(f filter, from place) (object, error) {
	const pageSize, patience = 30, 300 * time.Millisecond
	steps, err := r.RolloutSteps()
	found, start := []object{}, time.Now()
	for _, step := range slices.Backward(steps) {
		if f.step != 0 && step != f.step || from.Step != 0 && step > from.Step {
			continue
		}
		if time.Since(start) > patience {
			return object{"questions": found, "next": place{step, 0}}, nil
		}
		wanted := math.MaxInt
		if f.outcome == "" && f.text == "" {
			wanted = min(from.Number, math.MaxInt32) + pageSize
		}
		questions, s, err := r.questions(step, wanted)
		if err != nil {
			return nil, err
		}
		for number, q := range questions {
			if step == from.Step && number < from.Number || !f.admits(q) {
				continue
			}
			if len(found) == pageSize {
				return object{"questions": found, "next": place{step, number}}, nil
			}
			found = append(found, s.describe(q, step, number))
		}
	}
	return object{"questions": found}, err
}

// HTML returns a page that needs no server. It has up to this many questions of each run, spread over its steps.
func (v *Viewer) HTML(most int) ([]byte, error) {
	runs, err := v.overview()
	if err != nil {
		return nil, err
	}
	for i, overview := range runs {
		if err := v.runs[i].addQuestions(overview, most); err != nil {
			return nil, err
		}
	}
	return page(runs)
}

// addQuestions puts up to this many questions into the run's overview, and narrows its steps to those that they are from.
func (r *run) addQuestions(overview object, most int) error {
	steps := overview["steps"].([]int)
	count := min(len(steps), max(most/4, 2), most)
	var chosen []int
	for j := range count {
		chosen = append(chosen, steps[len(steps)-1-j*(len(steps)-1)/max(count-1, 1)])
	}
	isSample := len(chosen) < len(steps)
	found := []object{}
	for j, step := range chosen {
		questions, s, err := r.questions(step, most)
		if err != nil {
			return err
		}
		share := min(len(questions), (most-len(found))/(len(chosen)-j))
		for number, q := range questions[:share] {
			found = append(found, s.describe(q, step, number))
		}
		isSample = isSample || share < len(questions)
	}
	slices.Reverse(chosen)
	overview["questions"] = found
	overview["steps"] = chosen
	overview["isSample"] = isSample
	return nil
}
