package rollout

import (
	"strings"
	"testing"
)

func TestASnippetShowsOtherFormsOfTheQuerysWords(t *testing.T) {
	filler := strings.Repeat("and so on ", 30)
	for query, words := range map[string]string{
		"volcano eruption": "volcanoes erupting", "Zoe Nunez": "Zoë Núñez", "cat": "cats", "1234567": "1234567",
	} {
		if got := snippetFor(query, "1234599 "+filler+words+" "+filler, 80); !strings.Contains(got, words) {
			t.Errorf("%s gave %q", query, got)
		}
	}
}
