package view

import (
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/rollout"
)

const hostile = `</script><script>document.title="ran"</script><img src=x onerror="document.title='ran'">{{script}}`

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bytesOf(text string) (tokens []int32) {
	for _, b := range []byte(text) {
		tokens = append(tokens, int32(b))
	}
	return tokens
}

func saveBytesAsTokens(t testing.TB, run *rundir.Run) {
	var spellings [][]byte
	for b := range 256 {
		spellings = append(spellings, []byte{byte(b)})
	}
	check(t, run.SaveTokens(spellings))
}

// writeRun makes groups of five, of which only those of even steps have a right answer. The last step is a tree.
func writeRun(t testing.TB, steps, groups int, passage string) *Viewer {
	dir := filepath.Join(t.TempDir(), "run")
	run, err := rundir.Create(dir, nil, rundir.Manifest{})
	check(t, err)
	defer run.Close()
	saveBytesAsTokens(t, run)
	check(t, run.AppendAlarm(rundir.Alarm{Step: 1, Message: hostile}))
	for step := 1; step <= steps; step++ {
		var episodes []any
		for i := range 5 * groups {
			e := rollout.Episode{Group: i / 5, Record: rollout.Record{
				Question: fmt.Sprint("Question ", step, ".", i/5, hostile), Gold: []string{"0"}, Answer: fmt.Sprint(i%5 + step%2),
				Prompt: bytesOf(hostile),
				Reward: []rollout.Part{{Name: hostile, Note: hostile}},
				Turns: []rollout.TurnRecord{
					{
						ActionTokens: bytesOf("é<b>"), Advantages: []float32{1}, ObservationTokens: bytesOf(passage),
						Hits: []search.Hit{{Document: search.Document{Title: hostile, Text: passage}}}, GoldHits: []int{0},
					},
					{Call: rollout.Call{Tool: rollout.Answer}, ActionTokens: bytesOf("no"), Advantages: []float32{-0.5, 0}},
				},
			}}
			if step == steps {
				e.Role, e.Continued = rollout.Candidate, i%5 == 1
			}
			episodes = append(episodes, e)
		}
		check(t, run.SaveRollouts(step, episodes, 1<<40))
		check(t, run.AppendMetrics(map[string]float64{"step": float64(step), "reward": float64(step % 2)}))
	}
	v, err := Open(dir, dir)
	check(t, err)
	return v
}

func TestPagesOfQuestionsMissNone(t *testing.T) {
	r, seen := writeRun(t, 5, 25, "text").runs[0], map[any]bool{}
	for from, isLeft := (place{}), true; isLeft; {
		found, err := r.find(filter{outcome: "mixed"}, from)
		check(t, err)
		for _, q := range found["questions"].([]object) {
			if seen[q["question"]] || q["step"].(int)%2 == 1 {
				t.Fatalf("got %v", q["question"])
			}
			seen[q["question"]] = true
		}
		from, isLeft = found["next"].(place)
	}
	if len(seen) != 50 {
		t.Errorf("found %d", len(seen))
	}
}

// render returns the document as the browser has built it, without its scripts.
func (b *browser) render(url string) string {
	b.load(url)
	shown, _, _ := strings.Cut(b.eval("document.documentElement.outerHTML"), `<script type="application/json"`)
	return shown
}

func TestInABrowser(t *testing.T) {
	b, v := startBrowser(t), writeRun(t, 3, 2, hostile)
	server := httptest.NewServer(v.Handler())
	defer server.Close()
	page, err := v.HTML(100)
	check(t, err)
	file := filepath.Join(t.TempDir(), "page.html")
	check(t, os.WriteFile(file, page, 0o600))

	for _, url := range []string{server.URL + "/", "file://" + file} {
		for filter, counts := range map[string]map[string]int{
			"": {
				`<b>step \d`: 5, `class="tree"`: 1, `class="taken"`: 2, `stroke="#7b5fd9"`: 2,
				`<span>Question 3\.0&lt;/script&gt;&lt;script&gt;`: 1,
			},
			"#outcome=right&text=QUESTION+2.1": {
				`<b>step \d`: 1, `class="episode right`: 1, `class="episode wrong`: 4, `passage gold"`: 5,
				`</b>&lt;/script&gt;&lt;script&gt;document.title`: 5, `--up\) 42%[^>]*>é<`: 5, `--down\) 21%[^>]*>n<`: 5,
			},
			"#step=1&outcome=right": {`<b>step \d`: 0, "No episode matches": 1},
		} {
			dom := b.render(url + filter)
			counts["<title>Forage</title>"], counts["<img|<script"] = 1, 0
			for pattern, want := range counts {
				if got := len(regexp.MustCompile(pattern).FindAllString(dom, -1)); got != want {
					t.Errorf("%s%s: %s stands %d times, want %d", url, filter, pattern, got, want)
				}
			}
		}
	}
}

// BenchmarkOpen times a browser from its start until it shows a run of 100,000 episodes, 2,500 a step, with 2 KB of passages each.
func BenchmarkOpen(b *testing.B) {
	v := writeRun(b, 41, 500, strings.Repeat("a word ", 300))
	for b.Loop() {
		opened, err := Open(v.runs[0].Dir)
		check(b, err)
		server := httptest.NewServer(opened.Handler())
		if !strings.Contains(startBrowser(b).render(server.URL+"/#step=40"), `class="episode right`) {
			b.Fatal("no episode is shown")
		}
		server.Close()
	}
}
