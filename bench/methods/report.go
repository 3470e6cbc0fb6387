package main

import (
	"bytes"
	"fmt"
	"strings"
)

func table(runs map[string][]run) string {
	var text strings.Builder
	text.WriteString("| Recipe | Before, mean | After, by seed | After, mean | Steps, mean |\n|---|---|---|---|---|\n")
	for _, method := range methods {
		var before, after, steps float64
		var each []string
		for _, r := range runs[method] {
			before += r.Before
			after += r.After
			steps += float64(r.steps)
			each = append(each, fmt.Sprintf("%.2f", r.After))
		}
		n := float64(len(each))
		fmt.Fprintf(&text, "| `%s` | %.2f | %s | %.2f | %.0f |\n", method, before/n, strings.Join(each, ", "), after/n, steps/n)
	}
	return text.String()
}

// plot draws a panel for each method, with a line for each seed.
func plot(runs map[string][]run) []byte {
	const columns, width, height, left, top, across, down = 3, 220.0, 140.0, 56.0, 56.0, 270.0, 200.0
	colours := []string{"#0072b2", "#d55e00", "#009e73"}
	var svg bytes.Buffer
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="860" height="450" font-family="sans-serif" font-size="12">` +
		`<rect width="860" height="450" fill="white"/>`)
	draw(`<text x="%g" y="20" font-size="14">Held-out exact match, by thousands of sampled tokens. A line a seed.</text>`, left)
	for i, method := range methods {
		x, y := left+float64(i%columns)*across, top+float64(i/columns)*down
		draw(`<g transform="translate(%g %g)"><text y="-8" font-weight="bold">%s</text>`, x, y, method)
		for _, share := range []float64{0, 0.5, 1} {
			level := height * (1 - share)
			draw(`<path d="M0 %gh%g" stroke="#ddd"/><text x="-6" y="%g" text-anchor="end">%g</text>`, level, width, level+4, share)
			draw(`<text x="%g" y="%g" text-anchor="middle">%g</text>`, width*share, height+16, share*float64(*budget)/1000)
		}
		for seed, r := range runs[method] {
			var points []string
			for _, p := range r.curve {
				points = append(points, fmt.Sprintf("%.1f,%.1f", width*p.tokens/float64(*budget), height*(1-p.em)))
			}
			colour := colours[seed%len(colours)]
			draw(`<polyline points="%s" fill="none" stroke="%s" stroke-width="1.5"/>`, strings.Join(points, " "), colour)
		}
		draw(`</g>`)
	}
	draw(`</svg>`)
	return svg.Bytes()
}
