package passage

import "testing"

func TestTitlesInFrontMatter(t *testing.T) {
	for written, want := range map[string]string{
		`'It''s here: now'`:     "It's here: now",
		`"Say \"hi\""`:          `Say "hi"`,
		">-\n  A long\n  title": "A long title",
		"A long\r\n  title\r":   "A long title",
		`"Heroes" (song)`:       `"Heroes" (song)`,
		"C# #1: a start":        "C# #1: a start",
	} {
		if got := titleInFrontMatter("---\ntitle: " + written + "\ndate: 2020\n---\nText"); got != want {
			t.Errorf("%s gave %q, want %q", written, got, want)
		}
	}
}
