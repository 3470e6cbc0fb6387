package reward_test

import (
	"testing"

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
		{"", []string{"The"}, 1, 1, 0},
		{"party", []string{"art"}, 0, 1, 0},
		{"anything", []string{"The"}, 0, 1, 0},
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
