package reward_test

import (
	"testing"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/reward"
)

func TestNormalizeFollowsPython(t *testing.T) {
	for answer, want := range map[string]string{
		"The U.S.A.":       "usa",
		"Jean-Paul Sartre": "jeanpaul sartre",
		"a-ha":             "aha",
		"A":                "",
		"1,000.5":          "10005",
		"l’été – the end":  "l’été – end",
		"a–b":              "–b",
		"éa the":           "éa",
		"an_b":             "anb",
		"x\u00a0y":         "x y",
		"x\u001cy":         "x y",
		"İ ΟΔΟΣ":           "i\u0307 οδο\u03c2",
		"«the»":            "« »",
		" An  a1\ttheme\n": "a1 theme",

		"x!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~y": "xy",
	} {
		if got := reward.Normalize(answer); got != want {
			t.Errorf("Normalize(%q) = %q, want %q", answer, got, want)
		}
	}
}

func TestAnswerScores(t *testing.T) {
	for _, c := range []struct {
		prediction           string
		gold                 []string
		exact, substring, f1 float64
	}{
		{"new york new city", []string{"New York", "NYC"}, 0, 1, 2.0 / 3},
		{"the N.Y.C.", []string{"New York", "NYC"}, 1, 1, 1},
		{"york new", []string{"New York"}, 0, 0, 1},
		{"new", []string{"new new york"}, 0, 0, 0.5},
		{"", []string{"The"}, 0, 0, 0},
		{"party", []string{"art"}, 0, 1, 0},
		{"anything", []string{"A-", "AB-"}, 0, 0, 0},
		{"AB-", []string{"A-", "AB-"}, 1, 1, 1},
		{"yes it is", []string{"yes"}, 0, 1, 0.5},
		{"", []string{"Paris"}, 0, 0, 0},
		{"Paris", nil, 0, 0, 0},
	} {
		got := [3]float64{
			reward.ExactMatch(c.prediction, c.gold),
			reward.SubstringMatch(c.prediction, c.gold),
			reward.F1(c.prediction, c.gold),
		}
		if want := [3]float64{c.exact, c.substring, c.f1}; got != want {
			t.Errorf("%q against %q: exact, substring, F1 = %v, want %v", c.prediction, c.gold, got, want)
		}
	}
}

func TestOtherRulesForComparingAnswers(t *testing.T) {
	for _, c := range []struct {
		match                reward.Match
		prediction, gold     string
		exact, substring, f1 float64
	}{
		{"", "yes no", "yes", 0, 1, 2.0 / 3},
		{reward.ByHotpotQA, "yes no", "yes", 0, 1, 0},
		{reward.ByHotpotQA, "No.", "No Doubt", 0, 0, 0},
		{reward.ByHotpotQA, "noanswer given", "noanswer", 0, 1, 0},
		{reward.ByHotpotQA, "Yes.", "yes", 1, 1, 1},
		{reward.ByHotpotQA, "New York City", "New York", 0, 1, 0.8},

		{"", "白马寺。", "白马寺", 0, 1, 0},
		{reward.ByCharacters, "白马寺。", "《白马寺》", 1, 1, 1},
		{reward.ByCharacters, "洛阳白马寺", "白马寺", 0, 1, 0.75},
		{reward.ByCharacters, "서울 특별시", "서울특별시", 1, 1, 1},
		{reward.ByCharacters, "ＩＢＭ", "I.B.M.", 1, 1, 1},
		{reward.ByCharacters, "a", "A", 1, 1, 1},
		{reward.ByCharacters, "", "。", 0, 0, 0},
	} {
		m, gold := c.match, []string{c.gold}
		got := [3]float64{m.ExactMatch(c.prediction, gold), m.SubstringMatch(c.prediction, gold), m.F1(c.prediction, gold)}
		if want := [3]float64{c.exact, c.substring, c.f1}; got != want {
			t.Errorf("%q against %q, by %q: exact, substring, F1 = %v, want %v", c.prediction, c.gold, m, got, want)
		}
	}
}

func TestAnAnswerIsMentionedOnlyWhereItCutsNoWord(t *testing.T) {
	for _, c := range []struct {
		text, answer string
		want         bool
	}{
		{"It lies on the Avon.", "the avon", true},
		{"It is a party.", "art", false},
		{"A party for art.", "art", true},
		{"It is 3.5 km.", "3", false},
		{"Any text.", "The", false},
		{"They sang «Öl» there.", "Öl", true},
		{"Das Öl.", "l", false},
		{"다리는 박하늘이 지었다.", "박하늘", true},
		{"寺在洛阳东边。", "洛阳", true},
		{"그는 IBM에서 일했다.", "IBM", true},
		{"모두 127개였다.", "27개", false},
		{"모두 127개였다.", "127", true},
		{"그것은 NHK(1925년)였다.", "NHK", true},
		{"寺はカメラで撮った。", "カメラ", true},
		{"ユーザーID番号", "ID", true},
	} {
		if got := reward.Mentions([]search.Hit{{Document: search.Document{Text: c.text}}}, c.answer); got != c.want {
			t.Errorf("%q in %q: got %v", c.answer, c.text, got)
		}
	}
}
