package dataset

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/shareddata"
)

func TestWaysToWriteAnswers(t *testing.T) {
	for _, content := range []string{
		`{"question":"q","answer":"Avon <|answer_split|>River Avon"}`,
		`{"prompt":"q","reward_model":{"ground_truth":"Avon<|answer_split|>River Avon"}}`,
		`{"prompt":"q","reward_model":{"ground_truth":"{'target': array(['Avon', 'River Avon'], dtype=object)}"}}`,
		`{"question":"q","golden_answers":"['Avon', 'River Avon']"}`,
		`{"question":"q","answer":"[\"Avon\", \"River Avon\"]"}`,
		`{"question":"q","answer":["['Avon' 'River Avon']"]}`,
		`{"question":"q","answer":" ['Avon', 'River Avon',]"}`,
		`{"question":"q","answer":"array(['Avon', 'River Avon'], dtype=object)"}`,
		"question,answer\nq,\"[np.str_('Avon'), np.str_('River Avon')]\"",
		`{"header":{"dataset":"NQ"}}` + "\n" + `{"context":"c","qas":[{"question":"q","answers":["Avon","River Avon"]}]}`,
		`{"question":"q","answers":[["Avon"],["River Avon"]]}`,
		`{"question":"q","answers":{"text":["Avon","River Avon"],"answer_start":[0,0]}}`,
		`{"question":"q","answer":{"aliases":["River Avon"],"value":"Avon"}}`,
		`{"Data":[{"Question":"q","Answer":{"Aliases":["River Avon"],"Value":"Avon"}}],"Version":1.0}`,
		"metadata,problem,answer\n\"{'topic': 'Rivers'}\",q,\"['Avon', 'River Avon']\"",
		"\tPrompt\tAnswer\twiki_links\n0\tq\t['Avon', 'River Avon']\t['a']",
		"id\tobj\tquestion\tpossible_answers\n1\tAvon\tq\t\"[\"\"Avon\"\", \"\"River Avon\"\"]\"",
		`{"question":"q","answer":["Avon","River Avon"],"possible_answers":["Ouse"],"problem":"rivers"}`,
		"q\t['Avon', 'River Avon']",
	} {
		file, err := Read(write(t, content))
		if err != nil || file.Questions[0].Text != "q" || !slices.Equal(file.Questions[0].Answers, []string{"Avon", "River Avon"}) {
			t.Errorf("%s gave %+v and %v", content, file, err)
		}
	}
}

func TestOtherListsWrittenAsText(t *testing.T) {
	const row = `{"question":"q","answer":"[sic]","context":"[['Cork', ['Cork is a city.']]]","supporting_facts":"[['Cork', 0]]"}`
	if q := mustRead(t, write(t, row)).Questions[0]; !slices.Equal(q.Gold, documents{cork}) || q.Answers[0] != "[sic]" {
		t.Errorf("got %+v", q)
	}
	_, err := Read(write(t, `{"question":"q","answer":"['a' 'b' ... 'z']"}`))
	if !strings.Contains(fmt.Sprint(err), "starts as a list") {
		t.Errorf("a list that NumPy has shortened gave %v", err)
	}
}

func TestABrokenListIsNeverOneAnswer(t *testing.T) {
	for _, content := range []string{
		`{"question":"q","answer":"['Avon', nan]"}`,
		`{"question":"q","golden_answers":"['Avon', 'River"}`,
		`{"prompt":"q","reward_model":{"ground_truth":"['Avon', 'River"}}`,
		"question\tpossible_answers\nq\t['O'Brien', 'Pat']",
	} {
		if file, err := Read(write(t, content)); err == nil {
			t.Errorf("%s gave %q", content, file.Questions[0].Answers)
		}
	}
}

func TestTextThatOnlyLooksLikeAListOrAnObject(t *testing.T) {
	for content, want := range map[string]string{
		`{"question":"q","answer":["[0, 1]"]}`:                              "[0, 1]",
		`{"question":"q","answer":["['Til Tuesday]"]}`:                      "['Til Tuesday]",
		`{"question":"q","answer":"{}"}`:                                    "{}",
		`{"question":"q","answer":"[true]"}`:                                "[true]",
		`{"question":"q","answer":"a","context":"[{\"year\": 1755}]"}`:      "a",
		`{"question":"q","answer":"['a']","metadata":"{'context': [[1]]}"}`: "a",
	} {
		if got := mustRead(t, write(t, content)).Questions[0].Answers; !slices.Equal(got, []string{want}) {
			t.Errorf("%s gave %q, want %q", content, got, want)
		}
	}
}

func TestNamedColumns(t *testing.T) {
	o := Options{Columns: Columns{Question: "Die Frage", Answer: "gold.text"}}
	for content, want := range map[string]string{
		"Die Frage;gold\nq;{'text': ['a', 'b']}":                        "q [a b]",
		`{"Die Frage":"q","question":"no","answer":"no","gold.text":7}`: "q [7]",
		`{"data":[{"die_frage":"q","gold":{"text":"a"}}]}`:              "q [a]",
		`{"question":"q","answer":"a"}`:                                 `the row has no "Die Frage"`,
		`{"Die Frage":"q","gold":{"text":true}}`:                        `"gold.text" should be an answer`,
	} {
		file, err := ReadWith(t.Context(), o, write(t, content))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(file.Questions[0].Text, " ", file.Questions[0].Answers)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want %s", content, got, want)
		}
	}
}

func TestSQuADInEachOfItsShapes(t *testing.T) {
	const answers = `"answers":[{"text":"Avon","answer_start":15}]`
	const article = `{"title":"Bath","paragraphs":[{"context":"Bath is on the Avon.","qas":[{"id":"x","question":"q",` + answers + `}]}]}`
	flat := `{"id":"x","title":"Bath","context":"Bath is on the Avon.","question":"q",` + answers + `}`
	for _, content := range []string{`{"version":"1.1","data":[` + article + `]}`, article, flat} {
		file := mustRead(t, write(t, content))
		q := file.Questions[0]
		if file.Format != "squad" || q.ID != "x" || q.Answers[0] != "Avon" || !slices.Equal(q.Gold, documents{bath}) {
			t.Errorf("%s gave %+v", content, file)
		}
	}

	var faults []string
	withImpossible := strings.Replace(article, `"qas":[`, `"qas":[{"question":"why","answers":[]},`, 1)
	file, err := ReadAround(write(t, withImpossible), func(_ int, err error) { faults = append(faults, err.Error()) })
	if err != nil || len(file.Questions) != 1 || len(faults) != 1 || !strings.HasPrefix(faults[0], "question 1: the row has no answer") {
		t.Errorf("got %+v, %q and %v", file, faults, err)
	}
}

// The counts are those of SQuAD's development set as it is published.
func TestSQuADsOwnFile(t *testing.T) {
	file := mustRead(t, shareddata.Path(t, "squad/dev-v1.1.json.gz"))
	if len(file.Questions) != 10_570 || len(file.Paragraphs) != 2_067 || file.Questions[0].Gold[0].Title != "Super Bowl 50" {
		t.Errorf("got %d questions and %d paragraphs, from %+v on", len(file.Questions), len(file.Paragraphs), file.Questions[0])
	}
}

func TestShardsAreOneFile(t *testing.T) {
	file, err := ReadWith(t.Context(), Options{}, write(t, plainRow, plainRow), write(t, plainRow))
	if err != nil || len(file.Questions) != 3 || file.Questions[2].ID != "2" || file.Questions[2].Line != 3 {
		t.Errorf("got %+v and %v", file, err)
	}
}
