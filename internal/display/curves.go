package display

import (
	"fmt"
	"slices"
	"strings"
)

// Curves draws a line for each of the metrics that show learning. The loss is drawn only if there is no other.
func Curves[M ~map[string]float64](log []M) string {
	var lines []string
	for _, name := range []string{"reward", "em", "eval/em", "searches", "loss"} {
		var values []float64
		for _, metrics := range log {
			if value, isMeasured := metrics[name]; isMeasured {
				values = append(values, value)
			}
		}
		if len(values) < 2 || name == "loss" && lines != nil {
			continue
		}
		columns := meansOfParts(values, 48)
		lines = append(lines, fmt.Sprintf("  %-8s %6.2f %s %.2f", name, columns[0], sparkline(columns), columns[len(columns)-1]))
	}
	return strings.Join(lines, "\n")
}

func meansOfParts(values []float64, most int) []float64 {
	means := make([]float64, min(most, len(values)))
	for i := range means {
		part := values[i*len(values)/len(means) : (i+1)*len(values)/len(means)]
		for _, value := range part {
			means[i] += value
		}
		means[i] /= float64(len(part))
	}
	return means
}

func sparkline(values []float64) string {
	blocks := []rune("▁▂▃▄▅▆▇█")
	low, high := slices.Min(values), slices.Max(values)
	line := make([]rune, len(values))
	for i, value := range values {
		line[i] = blocks[int(7.99*(value-low)/max(high-low, 1e-9))]
	}
	return string(line)
}
