package dataset

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/search"
)

func write(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "questions")
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustRead(t *testing.T, path string) *File {
	t.Helper()
	file, err := Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

type documents = []search.Document

var (
	ada  = newParagraph("Ada", "Ada wrote. She was born in Bath.")
	bath = newParagraph("Bath", "Bath is on the Avon.")
	cork = newParagraph("Cork", "Cork is a city.")
)

func TestStepSearchRows(t *testing.T) {
	file := mustRead(t, write(t, `{"question":"q","final_answer":"Avon","answer_aliases":["River Avon"],
		"sub_searchs":[["Ada born"," ","Ada born"],[],"Bath river"],
		"sub_support_docs":[{"title":"Bath","paragraph_text":"Bath is on the Avon."}]}`))
	want := Question{
		ID: "0", Text: "q", Answers: []string{"Avon", "River Avon"}, Line: 1,
		Keys: [][]string{{"Ada born"}, {"Bath river"}}, Gold: documents{bath}, Paragraphs: documents{bath},
	}
	if file.Format != "stepsearch" || !reflect.DeepEqual(file.Questions[0], want) {
		t.Errorf("got %+v", file)
	}
}

func TestStepSearchsParquetRows(t *testing.T) {
	file := mustRead(t, write(t, `{"data_source":"musique","question":"q","level":3,"answerable":false,
		"reward_model":{"ground_truth":{"target":["Avon"],"search_keys":[["Bath river"]]}},
		"extra_info":{"split":"train","support_docs":[{"title":"Bath","paragraph_text":"Bath is on the Avon."}]}}`))
	want := Question{
		ID: "0", Text: "q", Answers: []string{"Avon"}, Line: 1,
		Keys: [][]string{{"Bath river"}}, Gold: documents{bath}, Paragraphs: documents{bath},
		Source: "musique", Unanswerable: true,
		Extra: map[string]json.RawMessage{"level": []byte("3"), "extra_info": []byte(`{"split":"train"}`)},
	}
	if file.Format != "stepsearch" || !reflect.DeepEqual(file.Questions[0], want) {
		t.Errorf("got %+v", file)
	}
}

func FuzzAQuestionIsWholeOrAFault(f *testing.F) {
	const verlRow = `{"prompt":[{"role":"user","content":"q"}],"reward_model":{"ground_truth":{"target":1}},"metadata":{"a":1}}`
	for _, row := range []string{hotpotRow, musiqueRow, "question,answer,context\nq,['a'],c", verlRow} {
		f.Add(row)
	}
	path := filepath.Join(f.TempDir(), "questions")
	f.Fuzz(func(t *testing.T, content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		file, _ := ReadAround(path, func(int, error) {})
		for _, q := range file.Questions {
			if isBlank(q.Text) || len(q.Answers) == 0 || q.Line < 1 || slices.ContainsFunc(q.Answers, isBlank) {
				t.Errorf("got %+v", q)
			}
		}
	})
}

func TestFormats(t *testing.T) {
	for _, c := range []struct {
		name, format, row string
		paragraphs, gold  documents
		hops              []Hop
		sentences         map[string][]string
		missing           int
		prompt            []Message
	}{
		{
			name: "MuSiQue", format: "musique",
			row: `{"id":"x","question":"q","answer":"Avon","answer_aliases":["River Avon","Avon"],"paragraphs":[
				{"idx":5,"title":"Bath","paragraph_text":"Bath is on the Avon.","is_supporting":true},
				{"idx":0,"title":"Cork","paragraph_text":"Cork is a city.","is_supporting":false},
				{"idx":1,"title":"Ada","paragraph_text":"Ada wrote. She was born in Bath.","is_supporting":true}],
				"question_decomposition":[
				{"question":"Ada >> birthplace","answer":"Bath","paragraph_support_idx":1},
				{"question":"#1 >> river","answer":"Avon","paragraph_support_idx":5}]}`,
			paragraphs: documents{bath, cork, ada}, gold: documents{ada, bath},
			hops: []Hop{{"Ada >> birthplace", "Bath", &ada}, {"#1 >> river", "Avon", &bath}},
		},
		{
			name: "MuSiQue with partial evidence", format: "musique",
			row: `{"id":"x","question":"q","answer":"Avon","answer_aliases":["River Avon"],"paragraphs":[
				{"idx":0,"title":"Cork","paragraph_text":"Cork is a city."},
				{"title":"Bath","paragraph_text":"Bath is on the Avon.","is_supporting":true}],
				"question_decomposition":[
				{"question":"a","answer":1815,"paragraph_support_idx":null},
				{"question":"b","answer":"Avon","paragraph_support_idx":9}]}`,
			paragraphs: documents{cork, bath}, gold: documents{bath},
			hops: []Hop{{"a", "1815", nil}, {"b", "Avon", nil}}, missing: 2,
		},
		{
			name: "HotpotQA", format: "hotpotqa",
			row: `[{"_id":"x","question":"q","answer":["Avon","River Avon"],
				"supporting_facts":[["Ada",0],["Ada",1],["Bath",0]],"context":[["Cork",["Cork is a city."]],
				["Bath",["Bath is on the Avon."]],["Ada",["Ada wrote."," She was born in Bath."]]]}]`,
			paragraphs: documents{cork, bath, ada}, gold: documents{ada, bath},
			sentences: map[string][]string{"Ada": {"Ada wrote.", "She was born in Bath."}, "Bath": {bath.Text}},
		},
		{
			name: "2Wiki with partial evidence", format: "2wiki",
			row: `[{"_id":"x","question":"q","answer":["Avon","River Avon"],"evidences":[],
				"supporting_facts":[["Ada",7],["Bath",0]],"context":[["Ada",["Ada wrote.","She was born in Bath."]]]}]`,
			paragraphs: documents{ada}, gold: documents{ada}, missing: 1,
		},
		{
			name: "FlashRAG's MuSiQue", format: "flashrag",
			row: `{"id":"x","question":"q","golden_answers":["Avon","River Avon"],"metadata":{"question_decomposition":[
				{"question":"#1 >> river","answer":"Avon","support_paragraph":{"title":"Bath","paragraph_text":"Bath is on the Avon."}}]}}`,
			paragraphs: documents{bath}, gold: documents{bath},
			hops: []Hop{{"#1 >> river", "Avon", &bath}},
		},
		{
			name: "FlashRAG's HotpotQA", format: "flashrag",
			row: `{"id":"x","question":"q","golden_answers":["Avon","River Avon"],"metadata":{
				"supporting_facts":{"title":["Bath"],"sent_id":[0]},
				"context":{"title":["Cork","Bath"],"sentences":[["Cork is a city."],["Bath is on the Avon."]]}}}`,
			paragraphs: documents{cork, bath}, gold: documents{bath},
			sentences: map[string][]string{"Bath": {bath.Text}},
		},
		{
			name: "FlashRAG without metadata", format: "flashrag",
			row: `{"id":"x","question":"q","golden_answers":["Avon"," ","River Avon"],"metadata":null}`,
		},
		{
			name: "Search-R1", format: "search-r1",
			row: `{"id":"x","prompt":[{"role":"user","content":"Answer the Question: so. Question: q\n"}],
				"reward_model":{"ground_truth":{"target":["Avon","River Avon"]}}}`,
			prompt: []Message{{"user", "Answer the Question: so. Question: q\n"}},
		},
		{
			name: "a message with no role", format: "verl", prompt: []Message{{"", "Question: q"}},
			row: `{"id":"x","prompt":[{"content":"Question: q"}],"reward_model":{"ground_truth":["Avon","River Avon"]}}`,
		},
		{
			name: "verl", format: "verl", prompt: []Message{{"user", "Think: q"}},
			row: `{"id":"x","prompt":"Think: q","reward_model":{"ground_truth":"[\"Avon\",\"River Avon\"]"},"extra_info":{"question":"q"}}`,
		},
		{
			name: "BrowseComp-Plus", format: "browsecomp-plus",
			row: `{"query_id":"x","query":"q","answer":["Avon","River Avon"],"gold_docs":[{"docid":"2","text":"b","url":"u"}],
				"evidence_docs":[{"docid":"1","text":"a"},{"docid":"2","text":"b"}],"negative_docs":[{"docid":"3","text":"c"}]}`,
			paragraphs: documents{{ID: "1", Text: "a"}, {ID: "2", Text: "b"}, {ID: "3", Text: "c"}},
			gold:       documents{{ID: "1", Text: "a"}, {ID: "2", Text: "b"}},
		},
		{
			name: "CofCA", format: "cofca",
			row: `{"_id":"x","question":"q","answer":["Avon","River Avon"],"context":[["Cork",["Cork is a city."]]],
				"sub_questions":["a"],"sub_answers":[1815]}`,
			paragraphs: documents{cork}, hops: []Hop{{"a", "1815", nil}}, missing: 1,
		},
		{
			name: "a spreadsheet", format: "plain",
			row:        "ID;Question;Answers;Context\nx;q;['Avon', 'River Avon'];Some text.",
			paragraphs: documents{newParagraph("", "Some text.")},
		},
		{
			name: "common names for other things", format: "plain",
			row: `{"id":"x","question":"q","answer":["Avon","River Avon"],
				"prompt":3,"query":{},"reward_model":"rm","gold_docs":[1],"answerable":"yes"}`,
		},
		{
			name: "plain", format: "plain",
			row: `{"idx":"x","Question":"q","answers":["Avon","River Avon"],"context":null}`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := write(t, "", c.row)
			if c.name == "a spreadsheet" {
				path = write(t, c.row)
			}
			want := &File{Path: path, Format: c.format, Paragraphs: c.paragraphs, Questions: []Question{{
				ID: "x", Text: "q", Answers: []string{"Avon", "River Avon"}, Line: 2, Prompt: c.prompt,
				Gold: c.gold, Hops: c.hops, Paragraphs: c.paragraphs, GoldSentences: c.sentences, MissingGold: c.missing,
			}}}
			if got := mustRead(t, path); !reflect.DeepEqual(got, want) {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
		})
	}
}

const (
	plainRow   = `{"question":"q","answer":1755}`
	hotpotRow  = `{"_id":"h","question":"q","answer":"a","context":[["Cork",["Cork is a city."]],["Bath",["Bath is on the Avon."]]]}`
	musiqueRow = `{"id":"m","question":"q","answer":"a","paragraphs":[` +
		`{"title":"Bath","paragraph_text":"Bath is on the Avon."},{"title":"Bath","paragraph_text":"Other."}]}`
)

func TestATablesOtherColumns(t *testing.T) {
	path := write(t, "question,answer,answerable,metadata,context", `q,a,False,wiki,"[{'title': 'Cork', 'text': 'Cork is a city.'}]"`)
	q := mustRead(t, path).Questions[0]
	if !q.Unanswerable || string(q.Extra["metadata"]) != `"wiki"` || !slices.Equal(q.Paragraphs, documents{cork}) {
		t.Errorf("got %+v", q)
	}
}

func TestAWholeNumberMayHaveAPoint(t *testing.T) {
	got := mustRead(t, write(t, `{"question":"q","answer":[1923.0,2.05]}`)).Questions[0].Answers
	if !slices.Equal(got, []string{"1923.0", "2.05", "1923"}) {
		t.Errorf("got %q", got)
	}
}

func TestRowsOfOneFile(t *testing.T) {
	file := mustRead(t, write(t, plainRow, hotpotRow, hotpotRow, plainRow))
	var ids []string
	for _, question := range file.Questions {
		ids = append(ids, question.ID)
	}
	if want := []string{"0", "h", "h", "3"}; !slices.Equal(ids, want) {
		t.Errorf("ids are %q, want %q", ids, want)
	}
	if file.Format != "hotpotqa" || !slices.Equal(file.Paragraphs, documents{cork, bath}) {
		t.Errorf("got format %v and paragraphs %v", file.Format, file.Paragraphs)
	}
	if format := mustRead(t, write(t, hotpotRow, musiqueRow, hotpotRow)).Format; format != "mixed" {
		t.Errorf("got format %q, want mixed", format)
	}
}

func TestParagraphsOfSeveralFiles(t *testing.T) {
	got := Paragraphs(mustRead(t, write(t, hotpotRow)), mustRead(t, write(t, musiqueRow)))
	if want := (documents{cork, bath, newParagraph("Bath", "Other.")}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestParagraphIDsAreStable(t *testing.T) {
	// printf '4:CorkCork is a city.' | sha256sum
	if want := "ad894c042ef73733"; cork.ID != want {
		t.Errorf("got %s, want %s", cork.ID, want)
	}
}

func TestMalformedRows(t *testing.T) {
	for row, want := range map[string]string{
		`{"id":"0","contents":"a"}`:                                                    `the row has no "question": this is a corpus`,
		`{"question":"q","reward_model":{"ground_truth":true}}`:                        `"ground_truth" should be`,
		`{"question":"q","answer":"a","extra_info":{"support_docs":["a"]}}`:            `"support_docs" should list`,
		`{"query":"` + strings.Repeat("AbC+", 10) + `","answer":"a","gold_docs":[{}]}`: "BrowseComp-Plus is published encrypted",
		`{"answer":"a"}`:                                               `the row has no "question"`,
		`{"question":" ","answer":"a"}`:                                `the row has no "question"`,
		`{"question":"q"}`:                                             "the row has no answer",
		`{"question":"q","golden_answers":[""]}`:                       "the row has no answer",
		`{"question":"q","answer":true}`:                               `field "answer" has true or false`,
		`{"question":"q","answer":"a","context":[["T"]]}`:              `"context" should be`,
		`{"question":"q","answer":"a","context":{"title":["T"]}}`:      `"context" should be`,
		`{"question":"q","answer":"a","supporting_facts":[[]]}`:        `"supporting_facts" should be`,
		`{"question":"q","answer":"a","paragraphs":[{"text":"body"}]}`: `a paragraph has no "paragraph_text"`,
	} {
		path := write(t, plainRow, row)
		if _, err := Read(path); err == nil || !strings.HasPrefix(err.Error(), path+":2: "+want) {
			t.Errorf("%s: got %v, want %s", row, err, want)
		}
	}
}

func TestEmptyFile(t *testing.T) {
	for _, content := range []string{"", "[]"} {
		path := write(t, content)
		if _, err := Read(path); err == nil || err.Error() != path+":1: the file holds no questions" {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func TestPublicFiles(t *testing.T) {
	type counts struct {
		format                            string
		questions, paragraphs, gold, hops int
	}
	// Counted apart from this package, with Python's json module.
	for name, want := range map[string]counts{
		"musique/migres_musique_200.jsonl":           {"musique", 200, 3141, 478, 145*2 + 32*3 + 23*4},
		"musique/hipporag_musique_train_100.json":    {"musique", 100, 1890, 237, 68*2 + 27*3 + 5*4},
		"hotpotqa/hotpot_minidev_distractor_v1.json": {"hotpotqa", 500, 4956, 1000, 0},
		"hotpotqa/hipporag_hotpotqa_train_100.json":  {"hotpotqa", 100, 994, 200, 0},
		"2wiki/minidev.json":                         {"2wiki", 500, 3347, 1224, 0},
		"flashrag/nq_test.jsonl":                     {"flashrag", 17, 0, 0, 0},
		"flashrag/musique_dev_200.jsonl":             {"flashrag", 200, 319, 400, 400},
		"flashrag/hotpotqa_dev_200.jsonl":            {"flashrag", 200, 1987, 218, 0},
		"bamboogle/r1searcher_bamboogle.jsonl":       {"plain", 125, 0, 0, 0},
		"parquet/searchr1_nq_test.parquet":           {"search-r1", 3610, 0, 0, 0},
		"parquet/verl_musique_test.parquet":          {"verl", 2417, 0, 0, 0},
		"singlehop/prunerag_popqa_500.json":          {"plain", 500, 0, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			file := mustRead(t, shareddata.Path(t, name))
			got := counts{format: file.Format, questions: len(file.Questions), paragraphs: len(file.Paragraphs)}
			for _, question := range file.Questions {
				got.gold += len(question.Gold)
				got.hops += len(question.Hops)
				for _, gold := range question.Gold {
					if !slices.Contains(file.Paragraphs, gold) {
						t.Errorf("gold paragraph %q is not among the file's", gold.Title)
					}
				}
			}
			if got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}
