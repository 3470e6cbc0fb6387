package groups

import (
	"fmt"

	"github.com/forage/forage/internal/curves"
)

// Plot draws a panel for each of the runs' metrics, as SVG.
func (c *Comparison) Plot(metrics []string) ([]byte, error) {
	var panels []curves.Panel
	for _, metric := range metrics {
		panel := curves.Panel{Metric: metric}
		for _, g := range c.groups {
			if g.runs == nil {
				return nil, fmt.Errorf("the group %q has no run to plot, only results: add its runs under the same name", g.name)
			}
			curve, err := curves.Of(g.name, g.runs, metric)
			if err != nil {
				return nil, err
			}
			if curve.Strays != nil {
				c.warn("not all runs of %q have %s at some steps, first at %.0f: those values are drawn as dots, outside the mean",
					g.name, metric, curve.Strays[0].Step)
			}
			panel.Curves = append(panel.Curves, curve)
		}
		panels = append(panels, panel)
	}
	return curves.SVG(panels), nil
}
