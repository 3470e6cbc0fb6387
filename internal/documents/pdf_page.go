package documents

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/structs"
)

// A printedLine starts at x and y, in points from the page's bottom left.
type printedLine struct {
	letters []rune
	x, y    float64
	right   float32 // of the last letter
}

// page counts from 1. A blank page has nothing drawn on it.
func (f pdfFile) page(number int) (text string, isBlank bool, err error) {
	page := requests.Page{ByIndex: &requests.PageByIndex{Document: f.document, Index: number - 1}}
	objects, err := f.FPDFPage_CountObjects(&requests.FPDFPage_CountObjects{Page: page})
	if err != nil {
		return "", false, err
	}
	loaded, err := f.FPDFText_LoadPage(&requests.FPDFText_LoadPage{Page: page})
	if err != nil {
		return "", false, err
	}
	lines, err := f.lines(loaded.TextPage)
	if err != nil {
		return "", false, err
	}
	_, err = f.FPDFText_ClosePage(&requests.FPDFText_ClosePage{TextPage: loaded.TextPage})
	return joinLines(lines), objects.Count == 0, err
}

// lineEndHyphen is PDFium's mark for a word that goes on in the next line. No line end follows it.
const lineEndHyphen = 2

func (f pdfFile) lines(page references.FPDF_TEXTPAGE) (lines []printedLine, err error) {
	characters, err := f.FPDFText_CountChars(&requests.FPDFText_CountChars{TextPage: page})
	if err != nil {
		return nil, err
	}
	isInLine := false
	for i := range characters.Count {
		character, err := f.FPDFText_GetUnicode(&requests.FPDFText_GetUnicode{TextPage: page, Index: i})
		if err != nil {
			return nil, err
		}
		r := rune(character.Unicode)
		if !isInLine && !unicode.IsSpace(r) {
			origin, err := f.FPDFText_GetCharOrigin(&requests.FPDFText_GetCharOrigin{TextPage: page, Index: i})
			if err != nil {
				return nil, err
			}
			lines = append(lines, printedLine{x: origin.X, y: origin.Y})
			isInLine = true
		}
		if !isInLine {
			continue
		}
		box, err := f.FPDFText_GetLooseCharBox(&requests.FPDFText_GetLooseCharBox{TextPage: page, Index: i})
		if err != nil {
			return nil, err
		}
		lines[len(lines)-1].add(r, box.Rect)
		isInLine = r != '\n' && r != lineEndHyphen
	}
	return lines, nil
}

// add finds the spaces that PDFium misses: Ghostscript writes some as a wide spacing of two letters.
func (l *printedLine) add(r rune, box structs.FPDF_FS_RECTF) {
	const narrowestSpace = 0.15 // of a line's height
	isSpaced := len(l.letters) > 0 && box.Left-l.right > narrowestSpace*(box.Top-box.Bottom)
	if isSpaced && r > lineEndHyphen && !unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana) {
		l.letters = append(l.letters, ' ')
	}
	l.letters = append(l.letters, r)
	l.right = box.Right
}

func (l printedLine) isHyphenated() bool { return l.letters[len(l.letters)-1] == lineEndHyphen }

// leader matches the dots that lead to a page's number, each of which would count as a word.
var leader = regexp.MustCompile(`(\s*\.){5,}`)

var ligatures = strings.NewReplacer("ﬀ", "ff", "ﬁ", "fi", "ﬂ", "fl", "ﬃ", "ffi", "ﬄ", "ffl", "ﬅ", "st", "ﬆ", "st")

func (l printedLine) text() string {
	var units []uint16 // since a character beyond 16 bits may come whole, or in halves
	for _, r := range l.letters {
		if utf16.IsSurrogate(r) {
			units = append(units, uint16(r))
		} else {
			units = utf16.AppendRune(units, r)
		}
	}
	text := ligatures.Replace(strings.Map(printable, string(utf16.Decode(units))))
	return oneLine(leader.ReplaceAllString(text, " … "))
}

// printable drops what stands for a glyph of which the file does not give the meaning.
func printable(r rune) rune {
	if unicode.IsGraphic(r) && r != unicode.ReplacementChar || unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) {
		return r
	}
	return -1
}

// joinLines keeps the line ends, which code and tables need. A paragraph ends at a wider gap, or where a sentence ends above an indent.
func joinLines(lines []printedLine) string {
	const (
		widerGap = 1.2 // times the usual
		indent   = 5   // points
	)
	usual := usualGap(lines)
	var page strings.Builder
	for i, line := range lines {
		text := line.text()
		page.WriteString(text)
		if i+1 == len(lines) || line.isHyphenated() || text == "" {
			continue
		}
		next := lines[i+1]
		page.WriteString("\n")
		if line.y-next.y > widerGap*usual || strings.HasSuffix(text, ".") && next.x > line.x+indent {
			page.WriteString("\n")
		}
	}
	return strings.TrimSpace(page.String())
}

// usualGap is the lower quartile, since a page of short paragraphs has more wide gaps than narrow ones.
func usualGap(lines []printedLine) float64 {
	const leastGap = 6 // points; less is a raised or lowered letter
	var gaps []float64
	for i := 1; i < len(lines); i++ {
		if gap := lines[i-1].y - lines[i].y; gap >= leastGap {
			gaps = append(gaps, gap)
		}
	}
	if len(gaps) == 0 {
		return math.Inf(1)
	}
	slices.Sort(gaps)
	return gaps[len(gaps)/4]
}
