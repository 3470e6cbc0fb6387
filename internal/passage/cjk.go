package passage

import "unicode"

// A CJKCounter looks at the start of a corpus for scripts that the other analyzers cannot cut into words.
type CJKCounter struct{ letters, cjk int }

// Add takes the next passage.
func (c *CJKCounter) Add(text string) {
	const enough = 1 << 20
	for _, r := range text {
		if c.letters == enough {
			return
		}
		c.letters++
		if r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hangul, unicode.Hiragana, unicode.Katakana) {
			c.cjk++
		}
	}
}

// Advice is empty unless the corpus is better indexed by the cjk analyzer, which remedy says how to choose.
func (c *CJKCounter) Advice(analyzer, remedy string) string {
	if analyzer == "cjk" || 5*c.cjk <= c.letters {
		return ""
	}
	return "Much of this text is Chinese, Japanese or Korean, which is found better with " + remedy + "."
}
