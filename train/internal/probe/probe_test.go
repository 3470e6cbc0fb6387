package probe

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/forage/forage/search"
)

// A retriever finds a passage with this text for each query, or nothing for no text.
type retriever func(query string) string

func (r retriever) Search(_ context.Context, query string, _ int) ([]search.Hit, error) {
	if r(query) == "" {
		return nil, nil
	}
	return []search.Hit{{Document: search.Document{ID: "0", Text: r(query)}}}, nil
}

func TestARetrieverIsKnownByWhatItFinds(t *testing.T) {
	var questions []string
	for i := range 40 {
		questions = append(questions, fmt.Sprint("question ", i))
	}
	identify := func(url string, questions []string, r retriever) string {
		identity, err := Identify(t.Context(), r, url, questions)
		if err != nil {
			t.Fatal(err)
		}
		return identity
	}
	echo := func(query string) string { return query }
	but := func(queries ...string) retriever {
		return func(query string) string {
			return fmt.Sprint(query, slices.Repeat([]string{"!"}, slices.Index(queries, query)+1))
		}
	}
	only := func(text string) retriever {
		return func(query string) string { return map[string]string{questions[0]: text}[query] }
	}
	first, small := identify("http://a", questions, but()), identify("http://a", questions[:1], only("rye"))
	for name, c := range map[string]struct {
		a, b             string
		isSame, isByName bool
	}{
		"moved":                  {first, identify("http://b", questions, but()), true, false},
		"for other questions":    {first, identify("http://a", []string{"other"}, but()), true, false},
		"with a near tie":        {first, identify("http://a", questions, but("river")), true, false},
		"with two other results": {first, identify("http://a", questions, but("river", "year of birth")), false, false},
		"another corpus":         {first, identify("http://a", questions, echo), false, false},
		"another small corpus":   {small, identify("http://a", questions[:1], only("oats")), false, false},
		"stored with no queries": {"http://a", first, true, true},
		"stored, and elsewhere":  {"http://b", first, false, true},
		"the web":                {"web:serper", "web:serper", true, true},
		"an index":               {"f00d cjk 0.9 0.4", "f00d cjk 0.9 0.4", true, false},
		"ranked another way":     {"f00d cjk 0.9 0.4", "f00d cjk 1.2 0.4", false, false},
	} {
		if isSame, isByName := AreSame(c.a, c.b), GoesByName(c.a, c.b); isSame != c.isSame || isByName != c.isByName {
			t.Errorf("%s: the same is %v, and by name is %v", name, isSame, isByName)
		}
	}
}
