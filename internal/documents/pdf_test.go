package documents

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/golden"
)

func TestPDFsHaveTheWordsThatPopplerFinds(t *testing.T) {
	words := func(text string) []string {
		return regexp.MustCompile(`[\pL\pN]+`).FindAllString(strings.ReplaceAll(text, "-\n", ""), -1)
	}
	for _, producer := range []string{"groff", "ghostscript", "pdftex", "libreoffice"} {
		d, err := Read("testdata/"+producer+".pdf", nil)
		pages := strings.Split(strings.TrimSuffix(golden.Read(t, "testdata/"+producer+".pdftotext"), "\f"), "\f")
		if err != nil || len(d.Sections) != len(pages) || len(d.Remarks) > 0 {
			t.Fatalf("%s gave %v and %v", producer, d, err)
		}
		for i, page := range pages {
			if got, want := words(d.Sections[i].Text), words(page); !slices.Equal(got, want) {
				t.Errorf("%s gave %q, want %q", producer, got, want)
			}
		}
	}
}

func TestAPDFsTitlePagesAndParagraphs(t *testing.T) {
	for name, wants := range map[string][]string{
		"pdftex":    {"[The River Avon: page 1] The first office", "disagreement.\n\nBoats", "[The River Avon: page 2] Locks … 12"},
		"groff":     {"[: page 1] They show", "they are\nproud", "basin.\n\nThe bridge", "[: page 2] The second"},
		"read-only": {"[: page 2] The second"},
	} {
		got := show(t, "testdata/"+name+".pdf")
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("%s gave %q, which lacks %q", name, got, want)
			}
		}
	}
}

func TestWhatAPDFLacksIsRemarkedOn(t *testing.T) {
	shifted := strings.Replace(golden.Read(t, "testdata/groff.pdf"), "startxref\n", "startxref\n1", 1)
	for path, want := range map[string]string{
		"testdata/half-scanned.pdf": "found no text on 1 page of 2, of which the first is page 2",
		save(t, "a.pdf", shifted):   "the PDF is damaged, and was read as far as it could be repaired",
	} {
		if d, err := Read(path, nil); err != nil || len(d.Sections) == 0 || !slices.Equal(d.Remarks, []string{want}) {
			t.Errorf("%s gave %v and %v", path, d, err)
		}
	}
}
