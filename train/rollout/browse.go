package rollout

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/search"
)

// A book is the passages that share a title, joined and cut into pages that each fit an observation.
type book struct {
	title    string
	passages []search.Document
	text     string
	starts   []int // of the pages within text, and then its length
}

func (b *book) pages() int { return len(b.starts) - 1 }

func (e *Env) pageTitle(b *book, page, pages int) string {
	return template.Fill(e.PageTitle, "title", b.title, "page", strconv.Itoa(page), "pages", strconv.Itoa(pages))
}

func (e *Env) paginate(passages []search.Document) (*book, error) {
	b := &book{title: passages[0].Title, passages: passages, starts: []int{0}}
	var texts []string
	for _, passage := range passages {
		texts = append(texts, passage.Text)
	}
	b.text = strings.Join(texts, "\n")
	for start := 0; start < len(b.text) || b.pages() == 0; {
		// Few tokens are longer than 8 bytes, and no page number is longer than the text's length.
		page := search.Document{Title: e.pageTitle(b, len(b.text), len(b.text)), Text: snippet(b.text[start:], 8*e.ObservationTokens)}
		shown, err := e.Fit([]search.Hit{{Document: page}})
		if err != nil || len(shown) == 0 {
			return nil, err
		}
		start += len(shown[0].Text)
		b.starts = append(b.starts, start)
	}
	return b, nil
}

var pageAsked = regexp.MustCompile(`(?is)^(.*?),?\s+page\s+(\d+)$`)

// open shows a page of the document that the argument names: by its number among the last
// search's hits, or by its title. Either may be followed by "page N".
func (e *Env) open(ctx context.Context, t *Turn) error {
	name, page := t.Call.Argument, 1
	passages, err := e.named(ctx, t, name)
	if asked := pageAsked.FindStringSubmatch(name); err == nil && len(passages) == 0 && asked != nil {
		page, _ = strconv.Atoi(asked[2]) // too large a number is still no page
		passages, err = e.named(ctx, t, asked[1])
	}
	if err != nil {
		return err
	}
	if len(passages) == 0 {
		return e.refuse(t, "no document has that title or number")
	}
	b, err := e.paginate(passages)
	switch {
	case err != nil:
		return err
	case b == nil:
		return e.refuse(t, "that document's title leaves no room for its text")
	case page < 1 || page > b.pages():
		return e.refuse(t, fmt.Sprintf("that document's pages are 1 to %d", b.pages()))
	}
	start, end := b.starts[page-1], b.starts[page]
	shown := search.Document{
		ID: passages[0].ID, Title: e.pageTitle(b, page, b.pages()), Text: strings.TrimSpace(b.text[start:end]), Source: passages[0].Source,
	}
	err = e.observe(t, []search.Hit{{Document: shown}})
	t.opened = b
	t.Uncut = b.within(start, end)
	return err
}

// within returns the passages of which some part lies between two places in the text.
func (b *book) within(start, end int) (hits []search.Hit) {
	at := 0
	for _, passage := range b.passages {
		if at < end && at+len(passage.Text) > start {
			hits = append(hits, search.Hit{Document: passage})
		}
		at += len(passage.Text) + 1
	}
	return hits
}

func (e *Env) named(ctx context.Context, t *Turn, name string) ([]search.Document, error) {
	library, isLibrary := e.Searcher.(search.Library)
	if !isLibrary {
		return nil, errors.New("episode.tools has open, but this retriever cannot read whole documents: " +
			"use a local index, or set episode.tools=search")
	}
	last := t.Parent
	for last.Parent != nil && !last.Searched() {
		last = last.Parent
	}
	listed := last.Uncut
	if searches := last.Searches(); len(searches) > 0 {
		listed = searches[len(searches)-1].Uncut
	}
	if n, err := strconv.Atoi(name); err == nil && n >= 1 && n <= len(listed) {
		hit := listed[n-1]
		if hit.Title == "" {
			return []search.Document{hit.Document}, nil
		}
		name = hit.Title
	}
	return library.Titled(ctx, name)
}

// find shows the first places at which the argument stands, in any letter case, in the document last opened.
func (e *Env) find(t *Turn) error {
	const margin = 100 // bytes on each side
	last := t.Parent
	for last.Parent != nil && last.opened == nil {
		last = last.Parent
	}
	b := last.opened
	if b == nil {
		return e.refuse(t, "no document is open")
	}
	pattern, err := regexp.Compile("(?i)" + regexp.QuoteMeta(t.Call.Argument))
	if err != nil || t.Call.Argument == "" || !pattern.MatchString(b.text) {
		return e.refuse(t, "the open document does not hold that text")
	}
	var hits []search.Hit
	var places [][]int
	for _, place := range pattern.FindAllStringIndex(b.text, -1) {
		if len(hits) == e.Top || len(places) > 0 && place[1] <= places[len(places)-1][1]+margin {
			continue
		}
		start := max(place[0]-margin, 0)
		for !utf8.RuneStart(b.text[start]) {
			start++
		}
		page, _ := slices.BinarySearch(b.starts, place[0]+1)
		text := snippet(b.text[start:], place[1]-start+margin)
		hits = append(hits, search.Hit{Document: search.Document{Title: e.pageTitle(b, page, b.pages()), Text: text}})
		places = append(places, place)
	}
	err = e.observe(t, hits)
	t.Uncut = nil
	for _, place := range places[:len(t.Hits)] {
		t.Uncut = append(t.Uncut, b.within(place[0], place[1])...)
	}
	return err
}

// refuse tells the policy why its call did nothing.
func (e *Env) refuse(t *Turn, cause string) (err error) {
	t.reply = e.wrap(template.Fill(e.own(e.ToolError), "cause", e.quote(cause)))
	t.Observation, err = e.Tokenizer.Encode(t.reply)
	return err
}
