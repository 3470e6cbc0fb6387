package search_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/forage/forage/search"
)

// readSite returns a line for each passage of a folder of these files, and one for all else that the reader told.
func readSite(t *testing.T, contents map[string]string) (passages, told []string) {
	t.Chdir(t.TempDir())
	files := fstest.MapFS{}
	for name, content := range contents {
		files[name] = &fstest.MapFile{Data: []byte(content)}
	}
	if err := os.CopyFS("site", files); err != nil {
		t.Fatal(err)
	}
	o := search.CorpusOptions{
		Skipped: func(path string) { told = append(told, "skipped "+path) },
		Note:    func(path, text string) { told = append(told, path+": "+text) },
		BadFile: func(err error) { told = append(told, err.Error()) },
	}
	for d, err := range search.ReadCorpus(o, "site") {
		if err != nil || !strings.HasPrefix(d.ID, d.Source+"#") {
			t.Fatalf("got %+v and %v", d, err)
		}
		passages = append(passages, d.ID+" ["+d.Title+"] "+d.Text)
	}
	return passages, told
}

func TestPassagesFollowHeadingsAndTitlesStayApart(t *testing.T) {
	sixty := strings.Repeat("word ", 59) + "end."
	got, _ := readSite(t, map[string]string{
		"a.html": "<h1>Boats</h1>short<h2>Locks</h2><p>" + sixty + "<p>" + sixty,
		"b.rst":  "Boats\n=====\n\nagain",
		"c.html": "untitled",
		"c.txt":  "# as\n*typed*",
	})
	want := []string{
		"site/a.html#1 [Boats] short", "site/a.html#2 [Boats: Locks] " + sixty, "site/a.html#3 [Boats: Locks] " + sixty,
		"site/b.rst#1 [Boats (site/b.rst)] again", "site/c.html#1 [site/c.html] untitled", "site/c.txt#1 [site/c] # as\n*typed*",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestASphinxSiteGivesOnlyItsPages(t *testing.T) {
	got, told := readSite(t, map[string]string{
		"a.html": "page", "_sources/a.rst.txt": "page", "genindex-A.html": "x", "py-modindex.html": "x", "search.html": "x",
		"searchindex.js": "", "topics/search.html": "how to search",
	})
	want := []string{"site/a.html#1 [site/a.html] page", "site/topics/search.html#1 [site/topics/search.html] how to search"}
	if !slices.Equal(got, want) || len(told) != 2 || !strings.HasSuffix(told[1], "_sources, genindex-A.html, py-modindex.html and 1 more") {
		t.Errorf("got %q, and was told %q", got, told)
	}
}

func TestABrokenFileDoesNotStopTheRest(t *testing.T) {
	got, told := readSite(t, map[string]string{"a.pdf": "%PDF-1.4", "b.txt": "caf\xe9", "c.md": "fine", "d.png": ""})
	starts := []string{"site/a.pdf: the PDF is cut off", "site/b.txt:1: invalid UTF-8", "skipped site/d.png"}
	if !slices.Equal(got, []string{"site/c.md#1 [site/c] fine"}) || !slices.EqualFunc(told, starts, strings.HasPrefix) {
		t.Errorf("got %q, and was told %q", got, told)
	}
	if _, err := readCorpus("site/a.pdf"); err == nil || !strings.HasPrefix(err.Error(), starts[0]) {
		t.Errorf("with no BadFile, a file that is named gave %v", err)
	}
}
