package documents

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"
	"github.com/klippa-app/go-pdfium"
	pdferrors "github.com/klippa-app/go-pdfium/errors"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
)

// pdfiumPool compiles PDFium, which takes seconds, when the first PDF is met. It is given no files, so the machine's fonts
// cannot change a text. Every instance has a memory of its own, so one file cannot spoil the next.
var pdfiumPool = sync.OnceValues(func() (pdfium.Pool, error) {
	return webassembly.Init(webassembly.Config{
		Context:  experimental.WithCompilationWorkers(context.Background(), runtime.GOMAXPROCS(0)),
		MaxTotal: -1, FSConfig: wazero.NewFSConfig(), Stdout: io.Discard, Stderr: io.Discard,
	})
})

func readPDF(content []byte) (Document, error) {
	if err := checkEnds(content); err != nil {
		return Document{}, err
	}
	pool, err := pdfiumPool()
	if err != nil {
		return Document{}, err
	}
	instance, err := pool.GetInstanceWithContext(context.Background())
	if err != nil {
		return Document{}, err
	}
	defer instance.Close()
	opened, err := instance.OpenDocument(&requests.OpenDocument{File: &content})
	switch {
	case errors.Is(err, pdferrors.ErrPassword):
		return Document{}, errors.New("the PDF is encrypted, and needs a password: save a copy without one")
	case errors.Is(err, pdferrors.ErrSecurity):
		return Document{}, errors.New("the PDF is encrypted by a method that is not supported: save a copy without encryption")
	case err != nil:
		return Document{}, damaged(err)
	}
	return pdfFile{instance, opened.Document}.read()
}

// checkEnds comes first because PDFium would give the first pages of a torn file as if they were all.
func checkEnds(content []byte) error {
	const slack = 1024 // bytes that viewers allow before the header, and after the end
	content = bytes.TrimRight(content, "\x00 \t\r\n")
	switch {
	case !bytes.Contains(content[:min(slack, len(content))], []byte("%PDF-")):
		return errors.New("the file is not a PDF: it does not start with %PDF")
	case !bytes.Contains(content[max(len(content)-slack, 0):], []byte("%%EOF")):
		return errors.New("the PDF is cut off before its end: copy or download it again")
	}
	return nil
}

// damaged leaves out the stack that follows a trap.
func damaged(cause error) error {
	first, _, _ := strings.Cut(cause.Error(), "\n")
	return fmt.Errorf("the PDF is damaged (%s)", first)
}

type pdfFile struct {
	pdfium.Pdfium
	document references.FPDF_DOCUMENT
}

func (f pdfFile) read() (d Document, err error) {
	pages, err := f.FPDF_GetPageCount(&requests.FPDF_GetPageCount{Document: f.document})
	if err != nil {
		return d, damaged(err)
	}
	var unread []int
	for number := 1; number <= pages.PageCount; number++ {
		text, isBlank, err := f.page(number)
		switch {
		case err != nil:
			return d, damaged(fmt.Errorf("page %d: %w", number, err))
		case text != "":
			d.Sections = append(d.Sections, Section{Headings: []string{fmt.Sprint("page ", number)}, Text: text})
		case !isBlank:
			unread = append(unread, number)
		}
	}
	if len(d.Sections) == 0 {
		return d, errors.New("the PDF has no text that can be read: if it is a scan, run OCR on it first")
	}
	if len(unread) > 0 {
		d.Remarks = append(d.Remarks, fmt.Sprintf("found no text on %s of %d, of which the first is page %d",
			english.Plural(len(unread), "page", ""), pages.PageCount, unread[0]))
	}
	table, err := f.FPDF_DocumentHasValidCrossReferenceTable(&requests.FPDF_DocumentHasValidCrossReferenceTable{Document: f.document})
	if err != nil {
		return d, damaged(err)
	}
	if !table.DocumentHasValidCrossReferenceTable {
		d.Remarks = append(d.Remarks, "the PDF is damaged, and was read as far as it could be repaired")
	}
	d.Title = f.title()
	return d, nil
}

// placeholder matches what programs write when the author gave no title.
var placeholder = regexp.MustCompile(`(?i)^(untitled|unknown|title)[ -]?\d*$|^Microsoft (Word|PowerPoint) - |` +
	`\.(docx?|odt|rtf|pptx?|xlsx?|dvi|tex|e?ps|pdf|indd|txt)\)?$`)

func (f pdfFile) title() string {
	stated, err := f.FPDF_GetMetaText(&requests.FPDF_GetMetaText{Document: f.document, Tag: "Title"})
	if err != nil { // as for a file with no metadata
		return ""
	}
	if title := oneLine(strings.Map(printable, stated.Value)); !placeholder.MatchString(title) {
		return title
	}
	return ""
}
