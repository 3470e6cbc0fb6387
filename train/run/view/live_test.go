package view

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/rollout"
)

// A trainee is a run that a test takes steps of.
type trainee struct {
	*rundir.Run
	t         *testing.T
	questions int
}

func newTrainee(t *testing.T, name string, steps, questions int) trainee {
	run, err := rundir.Create(name, []byte("reward: {match: characters}"), rundir.Manifest{})
	check(t, err)
	t.Cleanup(func() { _ = run.Close() })
	saveBytesAsTokens(t, run)
	r := trainee{run, t, questions}
	for step := 1; step <= steps; step++ {
		r.take(step, name)
	}
	return r
}

// take logs a reward of 1 in odd steps and 0 in even ones. Its observations are trained, and the second passage is gold.
func (r trainee) take(step int, title string) {
	var episodes []any
	for i := range r.questions {
		episodes = append(episodes, rollout.Episode{Group: i, Record: rollout.Record{
			Question: fmt.Sprint(title, " ", step, ".", i), Gold: []string{"洛阳"}, Answer: "洛阳。", Prompt: bytesOf("the prompt"),
			Turns: []rollout.TurnRecord{
				{
					ActionTokens: bytesOf("<search>"), Advantages: []float32{1},
					ObservationTokens: bytesOf("1 chaff 2 grain"), ObservationAdvantages: []float32{1}, GoldHits: []int{1},
					Hits: []search.Hit{{Document: search.Document{Text: "chaff"}}, {Document: search.Document{Text: "grain"}}},
				},
				{Call: rollout.Call{Tool: rollout.Answer}, ActionTokens: bytesOf("<answer>"), Advantages: []float32{1}},
			},
		}})
	}
	if episodes != nil {
		check(r.t, r.SaveRollouts(step, episodes, 1<<40))
	}
	n := float64(step)
	check(r.t, r.AppendMetrics(map[string]float64{
		"step": n, "reward": float64(step % 2), "em": 0.123 * n, "eval/em": 0.00456 * n, "entropy": 1 / n, "kl": 1e-5 * n,
		"a": n, "b": n, "c": n,
	}))
}

// A site serves some runs, and can be made to fail.
type site struct {
	url    string
	isDown atomic.Bool
}

func serve(t *testing.T, names ...string) *site {
	v, err := Open(names...)
	check(t, err)
	s, routes := &site{}, v.Handler()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.isDown.Load() {
			panic(http.ErrAbortHandler)
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL + "/"
	return s
}

func saveAsFile(t *testing.T, name string, questions int) (url string) {
	v, err := Open(name)
	check(t, err)
	page, err := v.HTML(questions)
	check(t, err)
	path := filepath.Join(t.TempDir(), "page.html")
	check(t, os.WriteFile(path, page, 0o600))
	return "file://" + path
}

const (
	heading = `texts("#detail h2")`
	rows    = `texts("#questions span")`
	curves  = `all("figcaption b").map(b => b.title)`
	values  = `texts("figure:first-child .reading")`
	plot    = "figure:first-child svg"
)

// shareOfPlot gives a step's place across a chart.
func shareOfPlot(step, last float64) float64 { return (38 + 212*step/last) / 260 }

func TestThePage(t *testing.T) {
	b := startBrowser(t)
	for name, test := range map[string]func(*testing.T, *browser){
		"what is being read stays while a run goes on": testFollowing,
		"the address is the view":                      testAddress,
		"a chart gives logged values":                  testReadings,
		"charts are within reach":                      testReach,
		"the list says what it lacks":                  testGaps,
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			b.t = t
			b.resize(desk)
			test(t, b)
		})
	}
}

func testFollowing(t *testing.T, b *browser) {
	run := newTrainee(t, "a", 0, 2)
	b.load(serve(t, "a").url)
	run.take(1, "a")
	b.want(heading, "a 1.0") // by the page's own polling
	b.click("summary")
	for _, focused := range []string{"summary", plot, "#questions button", "#more"} {
		b.eval(fmt.Sprintf("one(%q).focus()", focused))
		steps, err := run.RolloutSteps()
		check(t, err)
		run.take(len(steps)+1, "a")
		b.eval("refresh()")
		b.want(fmt.Sprintf(`[%s, one("details").open, document.activeElement === one(%q)]`, heading, focused), "a 1.0,true,true")
	}
	b.click("#questions button:last-child")
	b.want(`texts("#newer")`, "Show 4 new steps")
	b.click("#newer")
	b.want(`[`+rows+`[0], `+heading+`, texts("[aria-current] span"), $("newer").hidden]`, "a 5.0,a 1.1,a 1.1,true")

	b.press("Enter") // on the first new row, which has the focus
	b.want(heading, "a 5.0")
	check(t, run.Rewind(rundir.Checkpoint{Step: 1}))
	run.take(2, "again")
	b.eval("refresh()")
	b.want(`[`+rows+`, `+heading+`, texts("#newer")]`, "a 1.0,a 1.1,a 5.0,Show 1 new step")
	b.want(`texts("#notice")[0].includes("undone")`, "true")
	b.photograph("rewound")
	b.click("#newer")
	b.want(rows, "again 2.0,again 2.1,a 1.0,a 1.1")
}

func testAddress(t *testing.T, b *browser) {
	newTrainee(t, "a", 4, 2)
	newTrainee(t, "b", 4, 40)
	b.load(serve(t, "a", "b").url)
	b.eval(`$("run").focus()`)
	b.press("ArrowDown")
	b.want(heading, "b 4.0")
	b.mouse(b.placeIn(plot, shareOfPlot(2, 4)), "mouseMoved", "mousePressed", "mouseReleased")
	b.want(heading, "b 2.0")
	b.click("#older")
	b.want(rows+".length", "40")
	b.click("#questions button:last-child")
	b.click("#adding button")
	b.click("figcaption button")
	b.eval(`$("smoothing").focus()`)
	b.press("End")
	const view = `[` + heading + `, $("step").value, $("smoothing").value, ` + curves + `]`
	const chosen = "b 2.39,2,10,em,eval/em,entropy,kl,a"
	b.want(view, chosen)

	reordered := serve(t, "b", "a").url
	b.load(reordered + b.eval("location.hash"))
	b.want(view, chosen)
	b.eval(`location.hash = "run=a&step=3&curve=c"`)
	b.want(view, "a 3.0,3,4,c")
	b.eval(`location.hash = "run=1&curve="`)
	b.want(view, "a 4.0,,4,")
	b.eval(`location.hash = "run=gone"`)
	b.want(`texts("#notice")`, "The address names the run gone, which is not among these.")
}

func testReadings(t *testing.T, b *browser) {
	const steps = 500 // so that a pixel spans two
	long := newTrainee(t, "long", 1, 1)
	long.questions = 0
	for step := 2; step <= steps; step++ {
		long.take(step, "")
	}
	newTrainee(t, "short", 3, 0)
	b.load(serve(t, "short", "long").url)
	b.want(values, "latest 1 at 3 0 at 500")
	for _, step := range []int{2, 3, 301, 302, 303} {
		place := b.placeIn(plot, shareOfPlot(float64(step), steps))
		b.mouse(place, "mouseMoved")
		shorter := "–"
		if step <= 3 {
			shorter = fmt.Sprint(step % 2)
		}
		b.want(values, fmt.Sprint("step ", step, " ", shorter, " ", step%2))
		b.mouse(place, "mousePressed", "mouseReleased")
		b.want(`$("step").value`, fmt.Sprint(step))
	}
}

func testReach(t *testing.T, b *browser) {
	for i, name := range []string{"a", "b", "c"} {
		newTrainee(t, name, 4+i, 2)
	}
	url := serve(t, "a", "b", "c").url
	const isCut = `[document.documentElement, ...all("figure, figcaption b, .reading")].some(e => e.scrollWidth > e.clientWidth)`
	b.load(url)
	b.want(isCut, "false")
	b.photograph("desk")

	b.eval(`$("more").focus()`)
	b.press("ArrowDown", "ArrowDown", "Tab", "Enter")
	b.want(curves, "reward,em,eval/em,entropy,kl,c")
	b.press("Tab", "Enter") // the first chart's button
	b.want(curves, "em,eval/em,entropy,kl,c")
	b.press("Tab", "Tab", "Tab", "Home", "ArrowRight", "ArrowRight", "ArrowLeft")
	b.want(values, "step 2 0.246 0.246 0.246")
	b.press("Enter")
	b.want(heading, "a 2.0")

	b.resize(phone)
	b.load(url)
	b.want("["+isCut+", innerWidth]", "false,390")
	b.tap(b.placeIn(plot, shareOfPlot(3, 6)))
	b.want("["+values+", "+heading+"]", "step 3 1 1 1,a 3.0")
	b.photograph("phone")
	b.tap(b.placeIn("figcaption button", 0.5))
	b.want(curves, "em,eval/em,entropy,kl")
	b.tap(b.placeIn("#questions button:last-child", 0.5))
	b.want(heading, "a 3.1")
	b.eval(`one("article").scrollIntoView(false)`)
	b.photograph("phone-episode")
}

func testGaps(t *testing.T, b *browser) {
	newTrainee(t, "a", 3, 16)
	b.load(saveAsFile(t, "a", 8))
	b.want(`texts("#listNotes")`, "This file holds 8 of the 32 questions of 2 of the run's 3 steps.")
	b.eval(`location.hash = "step=3"`)
	b.want(`texts("#listNotes")`, "This file holds 4 of the 16 questions of step 3.")
	b.want(`$("listNotes").getBoundingClientRect().bottom <= $("list").getBoundingClientRect().top`, "true")
	b.want(`[texts("mark").join(""), all(".episode.right").length]`, "grain,1")
	b.photograph("file")

	check(t, os.Truncate("a/rollouts/step-000003.jsonl.gz", 100))
	s := serve(t, "a")
	for _, url := range []string{saveAsFile(t, "a", 100), s.url} {
		b.load(url)
		b.want(`[`+heading+`, texts("#listNotes")[0].includes("Step 3 is left out, since its episodes cannot be read")]`, "a 2.0,true")
	}
	s.isDown.Store(true)
	b.click("#text")
	b.call("Input.insertText", object{"text": "1.5"}, nil)
	b.want(`[`+rows+`.length, texts("#listNotes")[0].startsWith("The questions could not be read")]`, "0,true")
	s.isDown.Store(false)
	b.click("#older")
	b.want(rows, "a 1.5")
}
