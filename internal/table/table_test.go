package table

import (
	"strings"
	"testing"
)

func TestNamesStayText(t *testing.T) {
	for _, c := range []struct {
		escape     func(string) string
		name, want string
	}{
		{OneLine, "a\n\tb\x1b[0m", "a b\ufffd[0m"},
		{InMarkdown, "a|b\n<i>*c*</i> [d](e) $f$", `a\|b \<i\>\*c\*\</i\> \[d\](e) \$f\$`},
		{InCSV, " =1+1", "' =1+1"},
		{InCSV, "@a", "'@a"},
		{InCSV, "kl=0.1", "kl=0.1"},
		{InLaTeX, `\input{x} 5% & $a_b^c$ #1 ~`,
			`\textbackslash{}input\{x\} 5\% \& \$a\_b\textasciicircum{}c\$ \#1 \textasciitilde{}`},
		{InLaTeX, "[1pt]*\n\n<a|b>--", `{[}1pt]{*} \textless{}a\textbar{}b\textgreater{}-{}-{}`},
		{InLaTeX, "Müße β e\u0301", `M\"{u}\ss{}e $\beta$ \'{e}`},
		{InLaTeX, "中ą", `\ifdefined\Umathchar{中}\else{[U+4E2D]}\fi{}\ifdefined\Umathchar{ą}\else{[U+0105]}\fi{}`},
	} {
		if got := c.escape(c.name); got != c.want {
			t.Errorf("%q became %s, want %s", c.name, got, c.want)
		}
	}
}

func TestOnlyWhatIsGivenAsACodePointNeedsAnotherTeX(t *testing.T) {
	for r := range rune(0x2500) {
		name := "a" + string(r)
		if isCoded := strings.Contains(InLaTeX(name), "[U+"); isCoded != NeedsUnicodeTeX(name) {
			t.Errorf("%U is written as %s, and NeedsUnicodeTeX is %v", r, InLaTeX(name), !isCoded)
		}
	}
}
