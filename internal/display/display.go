// Package display turns numbers and untrusted text into what a terminal shows.
package display

import (
	"fmt"
	"strings"
	"time"
	"unicode"
)

// Printable keeps a passage or a model from sending commands to the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// GiB converts bytes.
func GiB(bytes int64) float64 { return float64(bytes) / (1 << 30) }

// Duration gives a time with two or three digits.
func Duration(seconds float64) string {
	switch hour := time.Hour.Seconds(); {
	case seconds < 10:
		return fmt.Sprintf("%.2g s", seconds)
	case seconds < 1000:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*hour:
		return fmt.Sprintf("%.0f min", seconds/60)
	case seconds < 10*hour:
		return fmt.Sprintf("%.1f h", seconds/hour)
	default:
		return fmt.Sprintf("%.0f h", seconds/hour)
	}
}
