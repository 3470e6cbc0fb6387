package table

import (
	"fmt"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// spellings holds the characters that LaTeX, with no package and in its default fonts, takes as commands or draws as others.
var spellings = map[rune]string{
	'#': `\#`, '$': `\$`, '%': `\%`, '&': `\&`, '_': `\_`, '{': `\{`, '}': `\}`,
	'\\': `\textbackslash{}`, '~': `\textasciitilde{}`, '^': `\textasciicircum{}`, '`': `\textasciigrave{}`,
	'<': `\textless{}`, '>': `\textgreater{}`, '|': `\textbar{}`, '"': `\texttt{\char34}`, '\'': `\textquotesingle{}`,
	'[': `{[}`, '*': `{*}`, // which the \\ of the row before would take as its own
	'-': `-{}`, ',': `,{}`, // of which two would be joined into another character

	'ß': `\ss{}`, 'æ': `\ae{}`, 'Æ': `\AE{}`, 'œ': `\oe{}`, 'Œ': `\OE{}`, 'ø': `\o{}`, 'Ø': `\O{}`, 'ł': `\l{}`, 'Ł': `\L{}`, 'ı': `\i{}`,
	'–': `\textendash{}`, '—': `\textemdash{}`, '‘': `\textquoteleft{}`, '’': `\textquoteright{}`,
	'“': `\textquotedblleft{}`, '”': `\textquotedblright{}`,
	'−': `$-$`, '±': `$\pm$`, '×': `$\times$`, '≤': `$\leq$`, '≥': `$\geq$`, '→': `$\rightarrow$`, '†': `\dag{}`, '‡': `\ddag{}`,

	'α': `$\alpha$`, 'β': `$\beta$`, 'γ': `$\gamma$`, 'δ': `$\delta$`, 'ε': `$\varepsilon$`, 'ζ': `$\zeta$`, 'η': `$\eta$`,
	'θ': `$\theta$`, 'ι': `$\iota$`, 'κ': `$\kappa$`, 'λ': `$\lambda$`, 'μ': `$\mu$`, 'ν': `$\nu$`, 'ξ': `$\xi$`, 'π': `$\pi$`,
	'ρ': `$\rho$`, 'σ': `$\sigma$`, 'τ': `$\tau$`, 'υ': `$\upsilon$`, 'φ': `$\varphi$`, 'χ': `$\chi$`, 'ψ': `$\psi$`, 'ω': `$\omega$`,
	'Γ': `$\Gamma$`, 'Δ': `$\Delta$`, 'Θ': `$\Theta$`, 'Λ': `$\Lambda$`, 'Ξ': `$\Xi$`, 'Π': `$\Pi$`, 'Σ': `$\Sigma$`,
	'Φ': `$\Phi$`, 'Ψ': `$\Psi$`, 'Ω': `$\Omega$`,
}

// accents holds the combining marks that those fonts can put on a letter.
var accents = map[rune]string{
	0x300: "`", 0x301: `'`, 0x302: `^`, 0x303: `~`, 0x304: `=`, 0x306: `u`, 0x307: `.`, 0x308: `"`,
	0x30A: `r`, 0x30B: `H`, 0x30C: `v`, 0x323: `d`, 0x327: `c`,
}

// InLaTeX makes a name fit a cell of a tabular. A character that pdfLaTeX would stop at is given only to XeLaTeX and LuaLaTeX,
// and pdfLaTeX prints its code point.
func InLaTeX(text string) string {
	var out strings.Builder
	for _, r := range norm.NFC.String(OneLine(text)) {
		spelling, isKnown := spell(r)
		if !isKnown {
			spelling = fmt.Sprintf(`\ifdefined\Umathchar{%c}\else{[U+%04X]}\fi{}`, r, r)
		}
		out.WriteString(spelling)
	}
	return out.String()
}

// NeedsUnicodeTeX reports whether pdfLaTeX would print any code point for a name.
func NeedsUnicodeTeX(text string) bool {
	return strings.ContainsFunc(norm.NFC.String(OneLine(text)), func(r rune) bool {
		_, isKnown := spell(r)
		return !isKnown
	})
}

func spell(r rune) (_ string, isKnown bool) {
	switch parts := []rune(norm.NFD.String(string(r))); {
	case spellings[r] != "":
		return spellings[r], true
	case r <= '~':
		return string(r), true
	case len(parts) == 2 && parts[0] <= 'z' && accents[parts[1]] != "":
		return fmt.Sprintf(`\%s{%c}`, accents[parts[1]], parts[0]), true
	}
	return "", false
}

// LaTeX lays out cells that are LaTeX already, with a rule around each block of rows. It needs no package.
func LaTeX(blocks ...[][]string) string {
	var text strings.Builder
	text.WriteString(`\begin{tabular}{l` + strings.Repeat("c", len(blocks[0][0])-1) + "}\n\\hline\n")
	for _, rows := range blocks {
		for _, row := range rows {
			text.WriteString(strings.Join(row, " & ") + ` \\` + "\n")
		}
		if len(rows) > 0 {
			text.WriteString("\\hline\n")
		}
	}
	return text.String() + "\\end{tabular}\n"
}
