package rollout

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/search"
)

// observe shows hits to a turn, within the limit for an observation. The longest passages
// are cut first, then the last ones are left out; the wording around them always stays.
func (e *Env) observe(t *Turn, hits []search.Hit) (err error) {
	t.Hits = slices.Clone(hits)
	for {
		text := e.wrap(e.ownPassages(t.Hits))
		if t.Observation, err = e.Tokenizer.Encode(text); err != nil {
			return err
		}
		excess := len(t.Observation) - e.ObservationTokens
		if excess <= 0 {
			t.Uncut = hits[:len(t.Hits)]
			t.reply = text
			return nil
		}
		if len(t.Hits) == 0 {
			return fmt.Errorf("the text of episode.observation alone is longer than %d tokens: raise episode.observation_tokens",
				e.ObservationTokens)
		}
		if e.CutAtLimit {
			e.cutAtLimit(t, hits)
			return nil
		}
		if !shorten(t.Hits, excess*len(text)/len(t.Observation)) {
			t.Hits = slices.Clone(hits[:len(t.Hits)-1])
		}
		t.Trimmed = true
	}
}

// wrapping stands around a tool's reply, unless that is left to the chat template.
func (p Protocol) wrapping() string {
	if p.isNative() {
		return "{passages}"
	}
	return p.Observation
}

func (e *Env) wrap(reply string) string { return template.Fill(e.own(e.wrapping()), "passages", reply) }

// cutAtLimit drops the last tokens of an observation, and leaves the turn only as much of each hit as is still shown.
func (e *Env) cutAtLimit(t *Turn, hits []search.Hit) {
	t.Observation = t.Observation[:e.ObservationTokens]
	t.Trimmed = true
	text := e.Tokenizer.Decode(t.Observation)
	t.reply = e.quote(text)
	before, _, _ := strings.Cut(e.wrapping(), "{passages}")
	shown := len(text) - len(before)
	for len(t.Hits) > 0 {
		last := &t.Hits[len(t.Hits)-1]
		_, after, _ := strings.Cut(e.Passage, "{text}")
		lost := len(e.Passages(t.Hits)) - len(strings.TrimRightFunc(after, unicode.IsSpace)) - shown
		if lost < len(last.Text) {
			last.Text = strings.ToValidUTF8(last.Text[:len(last.Text)-max(lost, 0)], "")
			break
		}
		t.Hits = t.Hits[:len(t.Hits)-1]
	}
	t.Uncut = hits[:len(t.Hits)]
}

// Fit returns hits as an observation would show them.
func (e *Env) Fit(hits []search.Hit) ([]search.Hit, error) {
	var t Turn
	err := e.observe(&t, hits)
	return t.Hits, err
}

// Passages words hits as the policy reads them.
func (p Protocol) Passages(hits []search.Hit) string {
	var text strings.Builder
	for i, hit := range hits {
		heading := strings.TrimPrefix(hit.Title+". ", ". ")
		text.WriteString(template.Fill(p.Passage, "number", strconv.Itoa(i+1), "title", hit.Title, "heading", heading,
			"title_line", passage.Passage(hit.Document).TitleLine(), "text", hit.Text))
	}
	return strings.TrimSpace(text.String())
}

// shorten cuts the passages to a common length that saves about this many bytes.
// It reports false if one would be left with no text.
func shorten(hits []search.Hit, bytes int) bool {
	limit := 0
	for _, hit := range hits {
		limit = max(limit, len(hit.Text))
	}
	for saved := 0; saved < max(bytes, 1) && limit > 0; {
		limit--
		for _, hit := range hits {
			if len(hit.Text) > limit {
				saved++
			}
		}
	}
	for i, hit := range hits {
		if len(hit.Text) > limit {
			hits[i].Text = cut(hit.Text, limit)
			if hits[i].Text == "" {
				return false
			}
		}
	}
	return limit > 0
}

// snippet is cut for a text of any length. A limit of 0 keeps it all.
func snippet(text string, limit int) string {
	if limit == 0 || len(text) <= limit {
		return text
	}
	return cut(text, limit)
}

// cut ends text within limit bytes: between words if one ends near there, and never inside a character.
func cut(text string, limit int) string {
	const longWord = 24
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	if space := strings.LastIndexFunc(text[:limit+1], unicode.IsSpace); space > 0 && limit-space < longWord {
		limit = space
	}
	return text[:limit]
}
