package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/forage/forage/train"
)

// stepLine leads with what shows learning. With centred advantages the loss is about 0
// whatever happens, so it is shown only where there is no reward.
func stepLine(m train.Metrics, secondsLeft float64) string {
	var line strings.Builder
	show := func(label, key, format string, scale float64) {
		if value, measured := m[key]; measured {
			fmt.Fprintf(&line, "  %s "+format, label, value*scale)
		}
	}
	fmt.Fprintf(&line, "step %3.0f", m["step"])
	if _, isRewarded := m["reward"]; !isRewarded {
		show("loss", "loss", "%.3f", 1)
	}
	show("seeds", "seeds/tried", "%.0f", 1)
	show("kept", "seeds/kept", "%.0f", 1)
	show("depth", "tasks/depth", "%.1f", 1)
	show("noise", "noise", "%.2f", 1)
	show("reward", "reward", "%.2f", 1)
	show("em", "em", "%.2f", 1)
	show("held-out em", "eval/em", "%.3f", 1)
	show("grad", "gradient_norm", "%.3f", 1)
	show("searches", "searches", "%.1f", 1)
	show("invalid", "invalid_rate", "%.0f%%", 100)
	show("truncated", "truncated_rate", "%.0f%%", 100)
	if m["excluded_rate"] > 0 {
		show("left out", "excluded_rate", "%.0f%%", 100)
	}
	show("zero-variance", "zero_variance_groups", "%.0f%%", 100)
	if m["skipped_groups"] > 0 {
		show("skipped", "silent_token_rate", "%.0f%%", 100)
	}
	show("value loss", "critic/loss", "%.3f", 1)
	show("entropy", "entropy", "%.2f", 1)
	show("kl", "kl", "%.4f", 1)
	show("gap", "gap/mean", "%.0e", 1)
	for _, phase := range []string{"collect", "score", "update", "wait"} {
		show(phase, "seconds/"+phase, "%.1fs", 1)
	}
	if secondsLeft > 0 {
		fmt.Fprintf(&line, "  left %s", approximately(secondsLeft))
	}
	return line.String()
}

// curves draws a line for each of the metrics that show learning, with a mean of steps in each column.
func curves[M ~map[string]float64](log []M) string {
	const width, blocks = 48, "▁▂▃▄▅▆▇█"
	var lines []string
	for _, name := range []string{"reward", "em", "eval/em", "searches", "loss"} {
		var values, columns []float64
		for _, metrics := range log {
			if value, isMeasured := metrics[name]; isMeasured && (name != "loss" || lines == nil) {
				values = append(values, value)
			}
		}
		for n, i := min(width, len(values)), 0; i < n; i++ {
			part, sum := values[i*len(values)/n:(i+1)*len(values)/n], 0.0
			for _, value := range part {
				sum += value
			}
			columns = append(columns, sum/float64(len(part)))
		}
		if len(columns) < 2 {
			continue
		}
		low, high, line := slices.Min(columns), slices.Max(columns), ""
		for _, value := range columns {
			line += string([]rune(blocks)[int(7.99*(value-low)/max(high-low, 1e-9))])
		}
		lines = append(lines, fmt.Sprintf("  %-8s %6.2f %s %.2f", name, columns[0], line, columns[len(columns)-1]))
	}
	return strings.Join(lines, "\n")
}
