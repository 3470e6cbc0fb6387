package documents

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"

	"github.com/forage/forage/internal/golden"
)

func save(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// show writes each section as [its title] and its text.
func show(t *testing.T, path string) string {
	t.Helper()
	d, err := Read(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	var sections []string
	for _, section := range d.Sections {
		sections = append(sections, "["+section.Title(Shorten(d.Title))+"] "+section.Text)
	}
	return strings.Join(sections, " ")
}

func checkAll(t *testing.T, name string, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		if got := show(t, save(t, name, c[0])); got != c[1] {
			t.Errorf("%q\n gave %q\n want %q", c[0], got, c[1])
		}
	}
}

func gzipped(t *testing.T, content string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write([]byte(content)); err != nil || w.Close() != nil {
		t.Fatal("could not pack")
	}
	return packed.String()
}

func TestKinds(t *testing.T) {
	for name, want := range map[string]Kind{
		"a.TXT": Text, "a.Md": Markdown, "a.HTM": HTML, "a.html.GZ": HTML, "a.rst": ReStructuredText, "a.RST.txt": ReStructuredText,
		"a.Pdf": PDF, "a.pdf.gz": PDF, "a.txt.gz": None, "a.gz": None, "pdf": None, "a.pdf/b": None,
	} {
		if got, _ := KindOf(name); got != want {
			t.Errorf("%s is of kind %d, want %d", name, got, want)
		}
	}
}

func TestAFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	for name, clean := range map[string]string{
		"a.html": golden.Read(t, "testdata/guide.html"),
		"a.rst":  golden.Read(t, "testdata/guide.rst"),
		"a.md":   "---\ntitle: Café\n---\n# Locks\n\n    a\n    b\n",
	} {
		want := show(t, save(t, name, clean))
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		for variant, content := range map[string]string{
			"bom-" + name: "\ufeff" + clean, "crlf-" + name: strings.ReplaceAll(clean, "\n", "\r\n"), "utf16-" + name: wide,
			name + ".gz": gzipped(t, clean), strings.ToUpper(name): clean,
		} {
			if got := show(t, save(t, variant, content)); got != want {
				t.Errorf("%s gave %q, want %q", variant, got, want)
			}
		}
	}
}

func TestAPagesCharset(t *testing.T) {
	tokyo, err := japanese.ShiftJIS.NewEncoder().String("東京")
	if err != nil {
		t.Fatal(err)
	}
	checkAll(t, "a.html", [][2]string{
		{`<meta charset="iso-8859-1">` + "caf\xe9", "[] café"},
		{`<meta http-equiv="Content-Type" content="text/html; charset=Shift_JIS">` + tokyo, "[] 東京"},
		{strings.Repeat(" ", 2000) + "café", "[] café"}, // beyond what the library looks at
	})
}

func TestFaultsNameTheFileAndTheCause(t *testing.T) {
	pdf := golden.Read(t, "testdata/groff.pdf")
	for name, c := range map[string][2]string{
		"undeclared.html": {"<p>\ncaf\xe9", ":2: invalid UTF-8"},
		"untrue.html":     {"<meta charset=utf-8>caf\xe9", ":1: invalid UTF-8"},
		"app.html":        {"<nav>Home</nav><script>run()</script>", ": the page has no text"},
		"latin.rst":       {"caf\xe9", ":1: invalid UTF-8"},
		"torn.md.gz":      {gzipped(t, "some text")[:20], ":1: the archive is cut off"},
		"scan.pdf":        {golden.Read(t, "testdata/scan.pdf"), ": the PDF has no text"},
		"password.pdf":    {golden.Read(t, "testdata/password.pdf"), ": the PDF is encrypted"},
		"torn.pdf":        {pdf[:len(pdf)/2], ": the PDF is cut off"},
		"hollow.pdf":      {"%PDF-1.4\n%%EOF", ": the PDF is damaged"},
		"page.pdf":        {"<html>Not found</html>", ": the file is not a PDF"},
	} {
		path := save(t, name, c[0])
		if _, err := Read(path, nil); err == nil || !strings.HasPrefix(err.Error(), path+c[1]) {
			t.Errorf("%s gave %v, want %s", name, err, c[1])
		}
	}
}

func TestAPanicIsTheFaultOfOneFile(t *testing.T) {
	_, err := guarded("a.md", func(string) (Document, error) { panic("out of range") }, "")
	if err == nil || err.Error() != "a.md: its reader failed: out of range" {
		t.Errorf("got %v", err)
	}
}

func TestTitles(t *testing.T) {
	long := strings.TrimSpace(strings.Repeat("lengthy ", 10))
	cut := long[:55] + "…"
	checkAll(t, "a.md", [][2]string{
		{"# T\na\n## A\n### B\nb\n## C\nc", "[T] a [T: A: B] b [T: C] c"},
		{"# A\na\n# B\nb", "[: A] a [: B] b"},
		{"a\n## A\nb", "[] a [: A] b"},
		{"# T\n## Call Ada\n## B\nb", "[T: Call Ada] Call Ada [T: B] b"},
		{"# T\n## " + long + "\na", "[T: " + cut + "] " + long + "\n\na"},
		{"# T\n## " + long[:55] + "\n### " + long[:31] + "\na", "[T: " + long[:31] + "] a"},
	})
}

// FuzzParsers calls them unguarded, so that a panic shows.
func FuzzParsers(f *testing.F) {
	for _, name := range []string{"testdata/guide.rst", "testdata/guide.html"} {
		seed, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(seed))
	}
	f.Add(strings.Repeat("- ", 300) + "deep")
	f.Fuzz(func(t *testing.T, text string) {
		for kind, parse := range parsers {
			d, _ := parse(strings.ToValidUTF8(text, "?")) // which may refuse it
			for _, section := range d.Sections {
				if shown := section.Title(Shorten(d.Title)) + section.Text; !utf8.ValidString(shown) {
					t.Errorf("kind %d gave %q", kind, shown)
				}
			}
		}
	})
}
