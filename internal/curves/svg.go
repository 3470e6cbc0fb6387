package curves

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/text/width"

	"github.com/forage/forage/internal/table"
)

// A Panel holds one metric's curves. All panels have the same groups in the same order.
type Panel struct {
	Metric string
	Curves []Curve
}

// The layout, in pixels.
const (
	left, right       = 72, 620
	titleHeight       = 36
	plotHeight        = 260
	panelHeight       = titleHeight + plotHeight + 48
	legendRow, swatch = 20, 36
)

// colours are Okabe and Ito's, which most colour-blind readers can tell apart, without their yellow.
var colours = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"}

// dashes tell apart the groups that have the same colour.
var dashes = []string{"none", "7 4", "2 3", "9 3 2 3"}

type picture struct{ bytes.Buffer }

func (p *picture) add(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (p *picture) text(x, y float64, attributes, text string) {
	fmt.Fprintf(p, `<text x="%.1f" y="%.1f" %s>`, x, y, attributes)
	_ = xml.EscapeText(p, []byte(table.OneLine(text))) // to memory
	p.add("</text>")
}

// SVG draws the panels one above another, over one legend.
func SVG(panels []Panel) []byte {
	var body picture
	wide := right + 28.0
	for i, panel := range panels {
		body.panel(panel, float64(i*panelHeight))
		wide = max(wide, left+roomFor(panel.Metric))
	}
	y := float64(len(panels)*panelHeight) + legendRow/2
	for i, c := range panels[0].Curves {
		label := fmt.Sprintf("%s (n = %d)", c.Name, c.Runs)
		body.add(`<path d="M%d %.1fh28" %s/>`, left, y-4, stroke(i))
		body.text(left+swatch, y, `class="legend"`, label)
		wide = max(wide, left+swatch+roomFor(label))
		y += legendRow
	}
	body.text(left, y, `fill="#555" font-size="11"`, caption(panels))

	var p picture
	p.add(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0[1]f" height="%.0[2]f" viewBox="0 0 %.0[1]f %.0[2]f" `+
		`font-family="sans-serif" font-size="13">`, wide, y+legendRow)
	p.add(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	p.add("%s</svg>", &body)
	return p.Bytes()
}

func caption(panels []Panel) string {
	const always = "Line: mean of n runs. Band: lowest to highest."
	for _, panel := range panels {
		if slices.ContainsFunc(panel.Curves, func(c Curve) bool { return c.Strays != nil }) {
			return always + " Dots: steps that only some runs have."
		}
	}
	return always
}

// roomFor errs on the wide side, since the reader's font is not known.
func roomFor(text string) (pixels float64) {
	for _, r := range text {
		pixels += 9
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			pixels += 5
		}
	}
	return pixels
}

func stroke(group int) string {
	return fmt.Sprintf(`fill="none" stroke="%s" stroke-width="2" stroke-linejoin="round" stroke-dasharray="%s"`,
		colours[group%len(colours)], dashes[group/len(colours)%len(dashes)])
}

func (p *picture) panel(panel Panel, top float64) {
	low, high, steps := math.Inf(1), math.Inf(-1), 0.0
	for _, c := range panel.Curves {
		for _, point := range slices.Concat(c.Points, c.Strays) {
			low = min(low, point.Low)
			high = max(high, point.High)
			steps = max(steps, point.Step)
		}
	}
	x := newAxis(0, steps, 1, left, right)
	y := newAxis(low, high, 0, top+titleHeight+plotHeight, top+titleHeight)
	p.text(left, y.to-14, `font-weight="bold"`, panel.Metric)
	p.grid(x, y)
	for i, c := range panel.Curves { // first, so that no band hides a line
		p.band(c.Points, colours[i%len(colours)], x, y)
	}
	for i, c := range panel.Curves {
		p.line(c, i, x, y)
	}
}

func (p *picture) grid(x, y axis) {
	for _, value := range y.ticks() {
		p.add(`<path d="M%d %.1fH%d" stroke="#ddd"/>`, left, y.place(value), right)
		p.text(left-8, y.place(value)+4, `text-anchor="end"`, y.label(value))
	}
	for _, step := range x.ticks() {
		p.add(`<path d="M%.1f %.1fv5" stroke="#555"/>`, x.place(step), y.from)
		p.text(x.place(step), y.from+19, `text-anchor="middle"`, x.label(step))
	}
	p.add(`<path d="M%d %.1fV%.1fH%d" fill="none" stroke="#555"/>`, left, y.to, y.from, right)
	p.text((left+right)/2, y.from+37, `text-anchor="middle"`, "step")
}

func (p *picture) band(points []Point, colour string, x, y axis) {
	var highs, lows []string
	for _, point := range points {
		highs = append(highs, corner(x, y, point.Step, point.High))
		lows = append(lows, corner(x, y, point.Step, point.Low))
	}
	slices.Reverse(lows)
	outline := strings.Join(slices.Concat(highs, lows), " ")
	if len(points) == 1 { // which has no area
		p.add(`<polyline class="band" points="%s" stroke="%s" stroke-width="8" opacity="0.2"/>`, outline, colour)
	} else if len(points) > 1 {
		p.add(`<polygon class="band" points="%s" fill="%s" opacity="0.2"/>`, outline, colour)
	}
}

func (p *picture) line(c Curve, group int, x, y axis) {
	dot := func(class string, radius float64, at Point) {
		p.add(`<circle class="%s" cx="%.1f" cy="%.1f" r="%g" fill="%s"/>`,
			class, x.place(at.Step), y.place(at.Mean), radius, colours[group%len(colours)])
	}
	var means []string
	for _, point := range c.Points {
		means = append(means, corner(x, y, point.Step, point.Mean))
	}
	if len(means) == 1 {
		dot("mean", 4, c.Points[0])
	} else if len(means) > 1 {
		p.add(`<polyline class="mean" points="%s" %s/>`, strings.Join(means, " "), stroke(group))
	}
	for _, point := range c.Strays {
		dot("stray", 1.8, point)
	}
}

func corner(x, y axis, step, value float64) string {
	return fmt.Sprintf("%.1f,%.1f", x.place(step), y.place(value))
}
