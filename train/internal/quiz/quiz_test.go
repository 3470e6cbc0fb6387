package quiz

import (
	"slices"
	"strings"
	"testing"
)

// background gives the lexicon what a real corpus would.
const background = `People move, build, keep, use, employ, cross and open things. The river is wide, and a river floods, as any river may.
Ada Byron said that she was in Bath. The rule is to return a value. They met in Turin.`

func ask(t testing.TB, text string, seed uint64) []Question {
	w, err := New()
	if err != nil {
		t.Fatal(err)
	}
	w.Study(background)
	w.Study(text)
	return w.Ask(text, seed)
}

// asked gathers the wordings of several seeds.
func asked(t *testing.T, text string) (all []string) {
	for seed := range uint64(24) {
		for _, q := range ask(t, text, seed) {
			all = append(all, q.Text+" "+q.Answer)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func TestQuestions(t *testing.T) {
	for text, wanted := range map[string][]string{
		"In 1843, Ada Byron moved to Bath.": {
			"Who moved to Bath in 1843? Ada Byron", "When did Ada Byron move to Bath? 1843", "Where did Ada Byron move to in 1843? Bath",
		},
		"The Pulteney Bridge (pictured) was built by Robert Adam on 5 May 1774.": {
			"Who was the Pulteney Bridge built by on 5 May 1774? Robert Adam",
			"When was the Pulteney Bridge built by Robert Adam? 5 May 1774",
		},
		"The Stothert company employed about 300 workers.": {"How many workers did the Stothert company employ? about 300"},
		"The Avon River crosses the old city of Bath.":     {"Which river crosses the old city of Bath? the Avon River"},
		"Ada Byron lived in Turin. She opened a school for weavers in 1850.": {
			"What year did Ada Byron open a school for weavers? 1850",
		},
		"Ada Byron, a poet's daughter, left London and built a water mill in 1851.": {"What did Ada Byron build in 1851? a water mill"},
		"The function os.getcwd() returns the current working directory of a process.": {
			"Which function returns the current working directory of a process? os.getcwd()",
		},
		"Robert Adam opened a quarry in Bath.":                    {"Robert Adam opened a quarry in what? Bath"},
		"Ada Byron moved to Bath because the air was clean.":      {"Why did Ada Byron move to Bath? the air was clean"},
		"Robert Adam crossed the Avon by building a bridge.":      {"How did Robert Adam cross the Avon? by building a bridge"},
		"Robert Adam moved to Turin to study the palaces.":        {"Why did Robert Adam move to Turin? to study the palaces"},
		"The Avon River, also known as the Afon Water, floods.":   {"What is another name for the Avon River? the Afon Water"},
		"Ada Byron, the first mayor of Bath, opened it.":          {"Who was the first mayor of Bath? Ada Byron"},
		"Robert Adam used limestone, timber and bricks\nin Bath.": {"What did Robert Adam use in Bath? limestone, timber and bricks"},
	} {
		got := asked(t, text)
		for _, want := range wanted {
			if !slices.Contains(got, want) {
				t.Errorf("%q lacks %q, and gave:\n%s", text, want, strings.Join(got, "\n"))
			}
		}
	}
}

func TestWhatGivesNoQuestion(t *testing.T) {
	for why, text := range map[string]string{
		"a heading":                  "Ada Byron moved to Bath in 1843",
		"a negation":                 "Ada Byron did not move to Bath in 1843.",
		"a condition":                "If the Avon floods, Ada Byron keeps the boats in Bath.",
		"a pronoun with no referent": "She moved to Bath with Robert Adam in 1843.",
		"a word that points":         "These builders moved those stones from their quarry near Bath in 1769.",
		"nothing specific":           "The rule returns a value.",
		"another language":           "艾达于1843年搬到了巴斯。",
	} {
		if got := asked(t, text); got != nil {
			t.Errorf("%s gave %q", why, got)
		}
	}
}

func TestWhatBridgesTwoQuestions(t *testing.T) {
	questions := ask(t, "Ada Byron moved to Bath in 1843.", 1)
	who := questions[slices.IndexFunc(questions, func(q Question) bool { return q.Answer == "Ada Byron" })]
	when := questions[slices.IndexFunc(questions, func(q Question) bool { return q.Kind == Date })]
	if who.Description != "the one who moved to Bath in 1843" || when.Description != "" {
		t.Errorf("the descriptions are %q and %q", who.Description, when.Description)
	}
	if !slices.Equal(when.Names, []string{"Ada Byron", "Bath"}) {
		t.Errorf("%q has the names %q", when.Text, when.Names)
	}
}

func FuzzEveryAnswerIsInItsPassage(f *testing.F) {
	f.Add("In 1843, Ada Byron, who wrote (much), also moved 3 looms to Bath; it was 5% of $2 million, and is called f().")
	f.Add("In. However, . , who was. \"Then\" later [1] — then.")
	w, err := New()
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		w.Study(text)
		unwrapped := strings.Join(strings.Fields(text), " ")
		for _, q := range w.Ask(text, 1) {
			if !strings.Contains(strings.ToLower(unwrapped), strings.ToLower(q.Answer)) {
				t.Errorf("%q is not in the passage", q.Answer)
			}
		}
	})
}
