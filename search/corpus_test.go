package search_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/search"
)

func write(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rows.jsonl")
	if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readCorpus(paths ...string) ([]search.Document, error) {
	var documents []search.Document
	for document, err := range search.ReadCorpus(search.CorpusOptions{}, paths...) {
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}

func TestCorpusRows(t *testing.T) {
	for row, want := range map[string]search.Document{
		`{"id":"a","contents":"\"Ao Oni\"\none\ntwo"}`: {ID: "a", Title: "Ao Oni", Text: "one\ntwo"},
		`{"id":7,"contents":" Asolo\r\na town"}`:       {ID: "7", Title: "Asolo", Text: "a town", BareTitle: true},
		`{"contents":"\"Heroes\" (song)\nby Bowie"}`:   {ID: "0", Title: `"Heroes" (song)`, Text: "by Bowie", BareTitle: true},
		`{"contents":"one line\r\n"}`:                  {ID: "0", Text: "one line"},
		`{"contents":"\"T\"\n"}`:                       {ID: "0", Title: "T"},
		`{"text":"---\ntitle: A: B\n---\nc"}`:          {ID: "0", Title: "A: B", Text: "---\ntitle: A: B\n---\nc"},
		`{"contents":"---\ntitle: \"T\"\n---"}`:        {ID: "0", Title: "T", Text: "---\ntitle: \"T\"\n---"},
		`{"text":"---\n\n---\ntitle: no"}`:             {ID: "0", Text: "---\n\n---\ntitle: no"},
		"7\t\"a passage":                               {ID: "7", Text: `"a passage`},
		`{"contents":"one line"}`:                      {ID: "0", Text: "one line"},
		`{"title":"T","contents":"T\nbody"}`:           {ID: "0", Title: "T", Text: "body", BareTitle: true},
		`{"title":"T","contents":"one\ntwo"}`:          {ID: "0", Title: "T", Text: "one\ntwo"},
		`{"text":"","contents":"T\nbody"}`:             {ID: "0", Title: "T", Text: "body", BareTitle: true},
		`{"_id":"b","title":1984,"text":"a novel"}`:    {ID: "b", Title: "1984", Text: "a novel"},
		`{"_id":"c","title":"","text":""}`:             {ID: "c"},
		`{"docid":"5","text":"a page","url":"u"}`:      {ID: "5", Text: "a page"},
		"id\ttext\ttitle\n1\t\"a \"\"b\"\"\"\tT":       {ID: "1", Title: "T", Text: `a "b"`},
		"Title,Text\nT,1.50":                           {ID: "0", Title: "T", Text: "1.50"},
	} {
		if got, err := readCorpus(write(t, row)); err != nil || !slices.Equal(got, []search.Document{want}) {
			t.Errorf("%s: got %+v, %v; want %+v", row, got, err, want)
		}
	}
}

func TestPositionsRunAcrossFiles(t *testing.T) {
	got, err := readCorpus(write(t, `{"text":"a"}`, "", `{"text":"b"}`), write(t, `[{"text":"c"}]`))
	want := []search.Document{{ID: "0", Text: "a"}, {ID: "1", Text: "b"}, {ID: "2", Text: "c"}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestCorpusStopsWhenTheCallerDoes(t *testing.T) {
	path := write(t, `{"text":"a"}`, "broken")
	for document, err := range search.ReadCorpus(search.CorpusOptions{}, path, path) {
		if err != nil || document.Text != "a" {
			t.Errorf("got %+v, %v", document, err)
		}
		break
	}
}

func TestAFolderOfProse(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "notes")
	long := strings.Repeat("word ", 100)
	if err := os.CopyFS(dir, fstest.MapFS{
		"a.md": {Data: []byte("\ufeff[A](b)\r\n\r\ntext, id")}, "b/c.TXT": {Data: []byte(long + "more")}, "empty.txt": {},
		".git/d.txt": {Data: []byte("hidden")}, "e.pdf": {Data: []byte("\xff")},
	}); err != nil {
		t.Fatal(err)
	}
	var got []search.Document
	var skipped []string
	o := search.CorpusOptions{Skipped: func(path string) { skipped = append(skipped, filepath.Base(path)) }}
	for document, err := range search.ReadCorpus(o, dir, dir+"/a.md") {
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, document)
	}
	want := []search.Document{
		{ID: "notes/a.md#1", Title: "notes/a", Text: "A\n\ntext, id", Source: "notes/a.md"},
		{ID: "notes/b/c.TXT#1", Title: "notes/b/c", Text: strings.TrimSpace(long), Source: "notes/b/c.TXT"},
		{ID: "notes/b/c.TXT#2", Title: "notes/b/c", Text: "more", Source: "notes/b/c.TXT"},
		{ID: "a.md#1", Title: "a", Text: "A\n\ntext, id", Source: "a.md"},
	}
	if !slices.Equal(got, want) || !slices.Equal(skipped, []string{"e.pdf"}) {
		t.Errorf("got %+v, and skipped %+v", got, skipped)
	}
	if err := os.WriteFile(dir+"/empty.txt", []byte("fine\ncaf\xe9"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := readCorpus(dir); err == nil || !strings.Contains(err.Error(), "empty.txt:2: invalid UTF-8") {
		t.Errorf("got %v", err)
	}
}

func TestFilesNamedAlike(t *testing.T) {
	t.Chdir(t.TempDir())
	files := fstest.MapFS{
		"a/x.txt": {Data: []byte("[00:01] Hello")},
		"b/x.md":  {Data: []byte("| id | text |\n|---|---|")},
		"c.txt":   {Data: []byte(`{"text":"row"}`)},
	}
	if err := os.CopyFS(".", files); err != nil {
		t.Fatal(err)
	}
	want := []search.Document{
		{ID: "x.txt#1", Title: "x", Text: "[00:01] Hello", Source: "x.txt"},
		{ID: "b/x.md#1", Title: "b/x.md", Text: "id | text", Source: "b/x.md"},
		{ID: "2", Title: "", Text: "row"},
	}
	if got, err := readCorpus("a/x.txt", "b/x.md", "c.txt"); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestCorpusErrors(t *testing.T) {
	for content, want := range map[string]string{
		"\n" + `{"question":"q","answer":"a"}`: ":2: this is a question file",
		`{"title":"T","body":"b"}`:             `:1: a document needs "contents" or "text"`,
		`{"text":["a"]}`:                       `:1: field "text" has a list`,
		"":                                     ":1: the file holds no documents",
	} {
		path := write(t, content)
		_, err := readCorpus(write(t, `{"text":"fine"}`), path)
		if err == nil || !strings.HasPrefix(err.Error(), path+want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestPublicCorpora(t *testing.T) {
	for name, want := range map[string]int{
		"corpus/searchr1_corpus.jsonl":                10,
		"corpus/flashrag_sample_data.jsonl":           1000,
		"corpus/hipporag_2wikimultihopqa_corpus.json": 6119,
		"corpus/primeqa_dpr_style_collection.tsv":     6,
		"scifact/corpus.jsonl":                        5183,
	} {
		documents, err := readCorpus(shareddata.Path(t, name))
		if err != nil || len(documents) != want {
			t.Errorf("%s: got %d documents, %v; want %d", name, len(documents), err, want)
		}
		for _, document := range documents {
			if document.Title == "" || document.Text == "" {
				t.Fatalf("%s: document %s lacks a title or text", name, document.ID)
			}
		}
	}
}
