package search

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/documents"
	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/shards"
)

func isDocument(path string) bool {
	kind, _ := documents.KindOf(path)
	return kind != documents.None
}

// wasAlwaysRead reports the files that the first release read, whose names and faults stay as they were.
func wasAlwaysRead(path string) bool {
	return slices.Contains([]string{".txt", ".md", ".markdown"}, strings.ToLower(filepath.Ext(path)))
}

// startsWithARow tells a corpus that is named .txt from prose. Markdown's tables are prose.
func startsWithARow(path string) (isRow bool) {
	if strings.EqualFold(filepath.Ext(path), ".txt") {
		_ = records.Read(path, func(row corpusRow, _ int) error { // prose is no fault
			isRow = row.Text != nil || row.Contents != nil || row.Question != nil
			return errStopped
		})
	}
	return isRow
}

// readFolder names each file from the folder's own name on.
func (r *corpusReader) readFolder(dir string) error {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	var repeats []string
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(dir, name)
		switch {
		case err != nil:
			return r.passOver(fmt.Errorf("%s: %w", dir, err))
		case name == ".":
		case strings.HasPrefix(entry.Name(), "."):
			return skip(entry)
		case entry.IsDir() && shards.IsLearned(path):
			r.note(path, "this folder is left out, since forage learn made it")
			return fs.SkipDir
		case documents.RepeatsASite(path):
			repeats = append(repeats, name)
			return skip(entry)
		case entry.IsDir():
		case isDocument(name):
			return r.readDocument(path, filepath.Join(filepath.Base(absolute), name), true)
		case entry.Type() == fs.ModeSymlink && isFolder(path):
			r.note(path, "this link to a folder is not followed; to index that folder, name it too")
		case r.Skipped != nil:
			r.Skipped(path)
		}
		return nil
	})
	if len(repeats) > 0 {
		r.note(dir, fmt.Sprintf("left out what only repeats or lists a Sphinx site's pages: %s", someOf(repeats)))
	}
	return err
}

func skip(entry fs.DirEntry) error {
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func someOf(names []string) string {
	const most = 3
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

func (r *corpusReader) note(path, text string) {
	if r.Note != nil {
		r.Note(path, text)
	}
}

// passOver returns the fault of a file unless the caller takes those.
func (r *corpusReader) passOver(fault error) error {
	if r.BadFile == nil {
		return fault
	}
	r.badFiles++
	r.BadFile(fault)
	return nil
}

func (r *corpusReader) readDocument(path, name string, isInFolder bool) error {
	document, err := documents.Read(path, r.Progress)
	if err != nil && r.BadFile == nil && isInFolder && !wasAlwaysRead(path) {
		if r.Skipped != nil {
			r.Skipped(path)
		}
		return nil
	}
	if err != nil {
		return r.passOver(err)
	}
	for _, remark := range document.Remarks {
		r.note(path, remark)
	}
	source, title := r.claimName(path, name)
	if document.Title != "" {
		title = r.claimTitle(documents.Shorten(document.Title), source)
	}
	number := 0
	for _, section := range document.Sections {
		for _, text := range passage.Cut(section.Text) {
			number++
			err := r.give(Document{ID: fmt.Sprintf("%s#%d", source, number), Title: section.Title(title), Text: text, Source: source})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// claimName returns a file's source, and the title for one that states none. If that is taken, both are the whole path.
// The newer kinds keep their extension in it, so that a.html does not take from a.txt the title that it has always had.
func (r *corpusReader) claimName(path, name string) (source, title string) {
	source = strings.ToValidUTF8(name, "\uFFFD")
	title = source
	if wasAlwaysRead(name) {
		title = strings.TrimSuffix(source, filepath.Ext(source))
	}
	if r.names[title] {
		source = strings.ToValidUTF8(filepath.Clean(path), "\uFFFD")
		title = source
	}
	if r.names[title] && !filepath.IsAbs(source) { // as a bare name is, when a file of that name in another folder came first
		source = "./" + source
		title = source
	}
	r.names[title] = true
	return source, title
}

// claimTitle keeps apart the files that state one title, since passages are joined again by their titles.
func (r *corpusReader) claimTitle(title, source string) string {
	if r.titles[title] {
		return title + " (" + source + ")"
	}
	r.titles[title] = true
	return title
}
