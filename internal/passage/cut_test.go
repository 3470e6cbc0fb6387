package passage

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestCutPrefersParagraphsAndThenSentences(t *testing.T) {
	words := func(n int) string { return strings.TrimSpace(strings.Repeat("ab ", n)) }
	cats, dogs := strings.Repeat("猫", 300)+"。", strings.Repeat("犬", 100)
	for text, want := range map[string][]string{
		" \n":      nil,
		words(100): {words(100)},
		words(101): {words(100), "ab"},
		words(60) + "\n\n" + words(20) + ". " + words(30): {words(60), words(20) + ". " + words(30)},
		words(10) + "\n\n" + words(70) + ". " + words(30): {words(10) + "\n\n" + words(70) + ".", words(30)},
		cats + strings.Repeat(dogs, 5):                    {cats, strings.Repeat(dogs, 4), dogs},
	} {
		if got := Cut(text); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzCutLosesOnlySpace(f *testing.F) {
	f.Add("One. Two\n\n三。", uint8(200))
	f.Fuzz(func(t *testing.T, piece string, times uint8) {
		text := strings.Repeat(strings.ToValidUTF8(piece, "?"), int(times))
		passages := Cut(text)
		for _, passage := range passages {
			isTooLong := len(strings.Fields(passage)) > mostWords || len(passage) >= mostBytes+utf8.UTFMax
			if passage == "" || !utf8.ValidString(passage) || isTooLong {
				t.Fatalf("got the passage %q", passage)
			}
		}
		if strings.Join(strings.Fields(strings.Join(passages, "")), "") != strings.Join(strings.Fields(text), "") {
			t.Errorf("%q became %q", text, passages)
		}
	})
}
