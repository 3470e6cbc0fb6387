package curves

import (
	"math"
	"strconv"
)

// An axis maps values to places in the picture. Its ends are multiples of its tick.
type axis struct{ low, high, tick, from, to float64 }

// newAxis chooses a tick of 1, 2 or 5 times a power of ten, that parts the range into about five.
func newAxis(low, high, leastTick, from, to float64) axis {
	size := max(math.Abs(low), math.Abs(high))
	switch {
	case size == 0:
		high = 1
	case high-low < 1e-6*size: // a flat curve
		low -= size / 10
		high += size / 10
	}
	rough := max((high-low)/6, leastTick)
	power := math.Pow10(int(math.Floor(math.Log10(rough))))
	tick := 10 * power
	for _, factor := range []float64{5, 2, 1} {
		if factor*power >= rough {
			tick = factor * power
		}
	}
	return axis{math.Floor(low/tick) * tick, math.Ceil(high/tick) * tick, tick, from, to}
}

func (a axis) place(value float64) float64 {
	return a.from + (a.to-a.from)*(value-a.low)/(a.high-a.low)
}

func (a axis) ticks() (values []float64) {
	first := math.Round(a.low / a.tick)
	for i := range int(math.Round((a.high-a.low)/a.tick)) + 1 {
		values = append(values, (first+float64(i))*a.tick)
	}
	return values
}

func (a axis) label(value float64) string {
	if value != 0 && (a.tick < 1e-4 || a.tick >= 1e6) {
		return strconv.FormatFloat(value, 'g', 8, 64)
	}
	decimals := int(math.Ceil(-math.Log10(a.tick) - 1e-9))
	if decimals > 4 {
		return "0"
	}
	return strconv.FormatFloat(value, 'f', max(decimals, 0), 64)
}
