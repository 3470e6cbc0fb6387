package records_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"

	"github.com/forage/forage/internal/records"
)

// survey lists a file's rows and faults by line.
func survey(path string) string {
	var seen []string
	fault := func(line int, err error) { seen = append(seen, fmt.Sprintf("%d: %v", line, err)) }
	err := records.ReadWith(path, records.Options{BadRow: fault}, func(r row, line int) error {
		seen = append(seen, fmt.Sprintf("%d: %s %q", line, r.ID, r.Answers))
		return nil
	})
	if stop, isStop := errors.AsType[*records.Error](err); isStop {
		fault(stop.Line, fmt.Errorf("stopped: %w", stop.Err))
	}
	return strings.Join(seen, "\n")
}

func expect(t *testing.T, content string, want ...string) {
	t.Helper()
	got := strings.Split(survey(write(t, content)), "\n")
	for i := range max(len(got), len(want)) {
		if i >= min(len(got), len(want)) || !strings.HasPrefix(got[i], want[i]) {
			t.Errorf("%.80q:\ngot  %q\nwant %q", content, got, want)
			return
		}
	}
}

func TestTables(t *testing.T) {
	expect(t, "id,answers\na,b\n\n,\n\"c\nd\",\"e, \"\"f\"\"\"\n", `2: a ["b"]`, "5: c", `d ["e, \"f\""]`)
	expect(t, "\ufeffMy list;\r\n\r\n ID ;Answers;note\r\n7; 1,5 ;x\r\nid;answers;note\r\n8;;\r\n", `4: 7 ["1,5"]`, `6: 8 []`)
	expect(t, "id|answers\ra|b\r", `2: a ["b"]`)
	expect(t, "id\tanswers\n\"Heroes\" by Bowie\t12\" single\n\"a \"\"b\"\"\"\tc\n",
		`2: "Heroes" by Bowie ["12\" single"]`, `3: a "b" ["c"]`)
	expect(t, "id,answers\na 12\" single,\"b, c\"\n", `2: a 12" single ["b, c"]`)
	expect(t, "id\nwho, and when?\n", "2: who, and when? []")
	expect(t, "id\tanswers\n[1]\t[\"a\", 2]\nb\t['caf\\xe9', \"it's\"]\nc\t['a' 'b']\nd\t[sic]\ne\t['a\n",
		`2: [1] ["a" "2"]`, `3: b ["café" "it's"]`, `4: c ["a" "b"]`, `5: d ["[sic]"]`, `6: column "answers": "['a" starts as a list`)
	expect(t, "id,answers\na,b,c\na\ncaf\xe9,b\n\"a\"b,c\nd,e\n\"f,g\nh,i\n",
		"2: the row has 3 cells", "3: the row has 1 cells", "4: invalid UTF-8",
		"5: a cell that starts with a quote", `6: d ["e"]`, "7: stopped: a quoted cell runs on to line 8")
	expect(t, "id,ID\n", `1: stopped: the header has two columns named "id"`)
	expect(t, "who?,me\nwhat?,id\n", "1: stopped: not JSON, Parquet, or a table whose header names any of answers, count, id")
}

func TestAStrayQuoteInATSVSwallowsNoRow(t *testing.T) {
	expect(t, "id\tanswers\n1\ta\n2\t\"Help\n3\tb\n4\t7\"\n5\tc\n", "2: 1", "3: stopped: a quote on this line is closed on line 5")
	expect(t, "id\tanswers\n1\t\"Help\t\n2\tb\t\n \n3\n4\t7\"\n", "2: stopped: a quote on this line is closed on line 6")
	expect(t, "id\tanswers\n1\t\"two\nlines\"\n", `2: 1 ["two\nlines"]`)
}

func TestTablesWithNoHeader(t *testing.T) {
	type anyRow struct {
		ID, Title, Text, Question string        `json:",omitempty"`
		Answers                   records.Texts `json:",omitempty"`
	}
	for content, want := range map[string]string{
		"who\t['a', 'b']\nwhy\t\"[\"\"O'C\"\"]\"\n": `{"Question":"who","Answers":["a","b"]} {"Question":"why","Answers":["O'C"]}`,
		"0\t\"Open, text, quote\r\n\r\n1\t12\"\r\n": `{"ID":"0","Text":"\"Open, text, quote"} {"ID":"1","Text":"12\""}`,
		"1\t\"a \"\"long\"\" text\"\tT\n":           `{"ID":"1","Title":"T","Text":"a \"long\" text"}`,
		"1\tT\ta long text\n":                       `{"ID":"1","Title":"T","Text":"a long text"}`,
		"D1\thttp://a.example\tT\tbody\n":           `{"ID":"D1","Title":"T","Text":"body"}`,
		"q1\twho\t['a']":                            `{"ID":"q1","Question":"who","Answers":["a"]}`,
		"q1 \t who \t ['a'] ":                       `{"ID":"q1","Question":"who","Answers":["a"]}`,
		"a\t['a']\nb\t[7]\nc\t[]":                   `{"Question":"a","Answers":["a"]} {"Question":"b","Answers":["7"]} {"Question":"c"}`,
		"Frage\tAntwort\nwer\tich\n":                "",
	} {
		var got, notes []string
		o := records.Options{Headerless: true, Note: func(text string) { notes = append(notes, text) }}
		err := records.ReadWith(write(t, content), o, func(r anyRow, _ int) error {
			text, err := json.Marshal(r)
			got = append(got, string(text))
			return err
		})
		isRefused := want == ""
		if strings.Join(got, " ") != want || errors.Is(err, records.ErrUnknownFormat) != isRefused || (len(notes) == 0) != isRefused {
			t.Errorf("%q gave %s, the notes %q and %v", content, got, notes, err)
		}
	}
}

func TestBlankLinesTakeLittleMemory(t *testing.T) {
	const lines = 4 << 20
	path := write(t, "{}\n"+strings.Repeat("\r\n", lines)+`{"id":1}`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got, err := read(path)
	runtime.ReadMemStats(&after)
	if bytes := after.TotalAlloc - before.TotalAlloc; err != nil || got != fmt.Sprint("@1 1@", lines+2) || bytes > 16*lines {
		t.Errorf("got %s and %v, with %d bytes", got, err, bytes)
	}
}

func TestAnInterruptEndsARead(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	rows := 0
	err := records.ReadWith(write(t, "{}\n{}\n{}"), records.Options{Context: ctx}, func(row, int) error {
		rows++
		interrupt()
		return nil
	})
	if !errors.Is(err, context.Canceled) || rows != 1 {
		t.Errorf("got %v after %d rows", err, rows)
	}
}

func TestAnUnusedParquetColumnIsNotRead(t *testing.T) {
	type wide struct {
		ID    string `parquet:"id"`
		Image []byte `parquet:"image,plain,uncompressed"`
	}
	const size, rows = 4 << 20, 1024 // many, since the footer holds a column's least and greatest values
	var content bytes.Buffer
	if err := parquet.Write(&content, slices.Repeat([]wide{{"1", make([]byte, size/rows)}}, rows)); err != nil {
		t.Fatal(err)
	}
	var ids []records.Text
	read := 0
	err := records.ReadWith(write(t, content.String()), records.Options{Progress: func(n int) { read += n }}, func(r row, _ int) error {
		ids = append(ids, r.ID)
		return nil
	})
	if err != nil || len(ids) != rows || ids[0] != "1" || read > size/4 || content.Len() < size {
		t.Errorf("got %d rows and %v, from %d bytes of %d", len(ids), err, read, content.Len())
	}
}

func TestASurveyGoesOnPastBadLines(t *testing.T) {
	expect(t, "{\"id\":1\n{\"id\":2}\n\nnonsense\n{\"id\":[]}\n{\"id\":\"a\n{\"id\":3}\n{\"id\"",
		"1: invalid JSON", "2: 2", "4: invalid JSON", `5: field "id"`, "6: invalid JSON", "7: 3", "8: stopped: the file is cut off")
	expect(t, "[{\"id\":[]},\n{\"id\":1},\n{id}]", `1: record 1: field "id"`, "2: 1", "3: stopped: record 3: invalid JSON")
}

func pack(content string, packer func(io.Writer) io.WriteCloser) string {
	var packed bytes.Buffer
	w := packer(&packed)
	_, _ = io.WriteString(w, content)
	_ = w.Close()
	return packed.String()
}

func gzipped(content string) string {
	return pack(content, func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
}

func zstded(content string) string {
	return pack(content, func(w io.Writer) io.WriteCloser {
		z, _ := zstd.NewWriter(w)
		return z
	})
}

func tarred(contents ...string) string {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	_ = w.WriteHeader(&tar.Header{Name: "data/", Typeflag: tar.TypeDir})
	for i, content := range contents {
		_ = w.WriteHeader(&tar.Header{Name: fmt.Sprint("data/", i), Size: int64(len(content))})
		_, _ = io.WriteString(w, content)
	}
	_ = w.Close()
	return packed.String()
}

func TestArchives(t *testing.T) {
	for _, content := range []string{"\n{\"id\":1}\n{\"id\":2}\n", "id\n1\n2\n"} {
		inTwoParts := gzipped(content[:5]) + gzipped(content[5:])
		for _, packed := range []string{gzipped(content), zstded(content), inTwoParts, gzipped(tarred(content))} {
			expect(t, packed, "2: 1", "3: 2")
		}
		for _, packed := range []string{gzipped(content), zstded(content)} {
			for size := 4; size < len(packed); size++ {
				if got := survey(write(t, packed[:size])); !strings.Contains(got, "stopped: ") {
					t.Errorf("%d bytes of %d gave %q", size, len(packed), got)
				}
			}
		}
	}
	expect(t, tarred("{}\n", "{}\n"), "1:  []", "2: stopped: the archive holds both data/0 and data/1")
}

// testdata/make_parquet.py wrote the file, with pyarrow.
func TestParquet(t *testing.T) {
	content, err := os.ReadFile("testdata/rows.parquet")
	if err != nil {
		t.Fatal(err)
	}
	expect(t, string(content), `1: 7 ["a" "한"]`, `2:  []`, `3: 9 []`, `4: 0 ["" "b"]`)
	expect(t, string(content[:len(content)-1]), "1: stopped: the Parquet file is cut off or damaged")
	expect(t, gzipped(string(content)), "1: stopped: a Parquet file cannot be read from an archive")

	var got []any
	err = records.Read("testdata/rows.parquet", func(r struct{ Nested any }, _ int) error {
		got = append(got, r.Nested)
		return nil
	})
	const want = `[{"docs":[{"title":"T"},{"title":null}],"keys":[["a","b"],[],["c"]]},null,` +
		`{"docs":[],"keys":[]},{"docs":[{"title":"U"}],"keys":[["d"]]}]`
	if text, _ := json.Marshal(got); err != nil || string(text) != want {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestLimits(t *testing.T) {
	endless := strings.Repeat(zstded(strings.Repeat("x", 1<<20)), records.MaxBytes>>20+2)
	expect(t, zstded("{}\n{\"id\":\"")+endless, "1:  []", "2: stopped: the record is larger than the limit of 256 MiB")
	expect(t, zstded("id\na\n")+endless, "2: a", "3: stopped: the record is larger than the limit of 256 MiB")
	expect(t, "id,count\na,1\n"+strings.Repeat(",", 5_000_000), "2: a", "3: stopped: the row has more than the limit of 4,000,000")
	expect(t, "{}\n{\"id\":"+strings.Repeat("[", 10_001), "1:  []", "2: the record is nested deeper than the limit of 10,000 levels")
}

// FuzzRead asks that any bytes give rows or faults, on lines that the file has.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"{\"id\":1}\n{bad\n{}",
		`[{"answers":["a"]}]`,
		"t\nid;answers\n\"a\n\";['b' 'c']\n",
		"id\tcount\n\"a\" b\t3\r\n",
		gzipped(tarred("id\n1")),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		last := 0
		lines := 2 + strings.Count(content, "\n") + strings.Count(content, "\r")
		at := func(line int, _ error) {
			if line < max(last, 1) || line > lines && utf8.ValidString(content) {
				t.Errorf("line %d, after %d, of %d", line, last, lines)
			}
			last = line
		}
		_ = records.ReadWith(write(t, content), records.Options{BadRow: at}, func(_ row, line int) error {
			at(line, nil)
			return nil
		})
	})
}

// FuzzCells asks that what encoding/csv and Python's repr write is read back.
func FuzzCells(f *testing.F) {
	f.Add("a, \"b\"", "it's \\ é\n", uint8(1))
	f.Fuzz(func(t *testing.T, id, answer string, separator uint8) {
		id = strings.TrimSpace(id)
		if !utf8.ValidString(id) || !utf8.ValidString(answer) || strings.Contains(id, "\r") {
			t.Skip()
		}
		repr := ""
		for _, r := range answer {
			switch {
			case r == '\'' || r == '\\':
				repr += `\` + string(r)
			case r < ' ' || r >= 0x7f && r <= 0xa0:
				repr += fmt.Sprintf(`\x%02x`, r)
			default:
				repr += string(r)
			}
		}
		var text bytes.Buffer
		w := csv.NewWriter(&text)
		w.Comma = rune(",\t;|"[separator%4])
		_ = w.WriteAll([][]string{{"id", "answers"}, {id, "['" + repr + "', 2]"}})
		var got []row
		err := records.Read(write(t, text.String()), func(r row, _ int) error {
			got = append(got, r)
			return nil
		})
		if strings.Contains(fmt.Sprint(err), "may be one row or several") && strings.Contains(id, "\t") && strings.Contains(id, "\n") {
			return
		}
		want := []row{{ID: records.Text(id), Answers: records.Texts{records.Text(answer), "2"}}}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %v and %v", &text, got, err)
		}
	})
}

func TestAParquetDateIsNotTakenForANumber(t *testing.T) {
	err := records.Read("testdata/rows.parquet", func(struct{ When records.Texts }, int) error { return nil })
	if err == nil || !strings.Contains(err.Error(), `column "when" holds dates`) {
		t.Errorf("got %v", err)
	}
}

func TestAHugeParquetColumnIsPassedOverEvenAmongAllColumns(t *testing.T) {
	type wide struct {
		ID    string `parquet:"id"`
		Image []byte `parquet:"image,plain,zstd"`
	}
	const size = 256 << 10
	var content bytes.Buffer
	if err := parquet.Write(&content, slices.Repeat([]wide{{"1", make([]byte, size)}}, records.MaxBytes/size+1)); err != nil {
		t.Fatal(err)
	}
	note := ""
	o := records.Options{AllColumns: true, Note: func(text string) { note = text }}
	err := records.ReadWith(write(t, content.String()), o, func(struct{ ID, Other records.Text }, int) error { return nil })
	if err != nil || !strings.Contains(note, `"image" is not used, and is passed over`) {
		t.Errorf("got the note %q and %v", note, err)
	}
}
