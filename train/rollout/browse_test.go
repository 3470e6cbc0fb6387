package rollout_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

var books = scripted.Shelf{
	{ID: "1", Title: "Bath", Text: "Bath is a city in Somerset."},
	{ID: "2", Title: "1984", Text: "A novel."},
	{ID: "3", Title: "Bath", Text: "Its river is the Avon (é.g.)."},
	{ID: "4", Title: "Blank page 2", Text: "Nothing."},
}

func browser(actions ...string) *rollout.Env {
	env := scripted.Env(scripted.Says(append(actions, answer)...), books)
	env.Tools, env.PageTitle, env.ToolError, env.SnippetBytes = "search,open,find", "{title} {page}/{pages}", "{cause}", 9
	env.Observation, env.Passage, env.Turns = "{passages}", "{heading}{text}\n", 99
	return env
}

func TestSearchOpenAndFind(t *testing.T) {
	const whole = "Bath 1/1. Bath is a city in Somerset.\nIts river is the Avon (é.g.)."
	steps := [][2]string{
		{"<find>city</find>", "no document is open"},
		{"<open>1</open>", "no document has that title or number"},
		{"<search>1984 Bath</search>", "1984. A novel.\nBath. Bath is a\nBath. Its river"},
		{"<open>3</open>", whole},
		{"<open>1984</open>", "1984 1/1. A novel."},
		{"<find>city</find>", "the open document does not hold that text"},
		{"<open>Blank page 2</open>", "Blank page 2 1/1. Nothing."},
		{"<open>Bath, Page 1</open>", whole},
		{"<open>Bath page 99999999999999999999</open>", "that document's pages are 1 to 1"},
		{"<find>AVON (É.</find>", whole},
		{"<find>.*</find>", "the open document does not hold that text"},
	}
	var actions []string
	for _, step := range steps {
		actions = append(actions, step[0])
	}
	a := play(t, browser(actions...))
	for i, step := range steps {
		if got := scripted.Text(a.Turns()[i].Observation); got != step[1] {
			t.Errorf("%s showed %q, want %q", step[0], got, step[1])
		}
	}
	if a.Searches() != 1 || a.Calls(rollout.Open) != 6 || a.Calls(rollout.Find) != 4 || len(a.Turns()[3].Uncut) != 2 {
		t.Errorf("counted %d, %d and %d calls", a.Searches(), a.Calls(rollout.Open), a.Calls(rollout.Find))
	}
	if a := play(t, scripted.Env(scripted.Says("<open>Bath</open>", answer), books)); a.First.Call.Tool != rollout.Invalid {
		t.Error("a tool that was not offered was used")
	}
}

func TestAnOpenedPageKeepsItsSource(t *testing.T) {
	env := browser("<open>Bath</open>")
	env.Searcher = scripted.Shelf{{ID: "bath.md#1", Title: "Bath", Text: "A city.", Source: "bath.md"}}
	if hits := play(t, env).First.Hits; len(hits) != 1 || hits[0].Source != "bath.md" {
		t.Errorf("got %v", hits)
	}
}

func TestPagesFitAndLoseNothing(t *testing.T) {
	var words, actions []string
	for i := range 120 {
		words = append(words, fmt.Sprint("wörd", i))
	}
	for page := range 20 {
		actions = append(actions, fmt.Sprint("<open>Long page ", page+1, "</open>"))
	}
	env := browser(append(actions, "<find>wörd119</find>")...)
	env.Searcher = scripted.Shelf{
		{Title: "Long", Text: strings.Join(words[:50], " ")},
		{Title: "Long", Text: strings.Join(words[50:], " ")},
	}
	env.ObservationTokens = 150
	turns := play(t, env).Turns()
	var read []string
	last := ""
	for _, turn := range turns[:20] {
		if len(turn.Hits) > 0 && !turn.Trimmed {
			read = append(read, strings.Fields(turn.Hits[0].Text)...)
			last = turn.Hits[0].Title
		}
	}
	found := turns[20].Hits[0]
	if fmt.Sprint(read) != fmt.Sprint(words) || last == "Long 1/1" || found.Title != last || !strings.HasSuffix(found.Text, "wörd119") {
		t.Errorf("read %v up to %s, and found %+v", read, last, found)
	}
}
