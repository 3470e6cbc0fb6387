package curves

import (
	"encoding/xml"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// logged makes a run with a value a step. NaN leaves the metric out.
func logged(values ...float64) (r Run) {
	for i, value := range values {
		r.Log = append(r.Log, map[string]float64{"step": float64(i + 1)})
		if !math.IsNaN(value) {
			r.Log[i]["em"] = value
		}
	}
	return r
}

func curveOf(t *testing.T, name string, runs ...Run) Curve {
	c, err := Of(name, runs, "em")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTheMeanIsOnlyOfStepsThatEveryRunHas(t *testing.T) {
	got := curveOf(t, "a", logged(0, 1, 2, 9), logged(1, math.NaN(), 6))
	want := Curve{"a", 2, []Point{{1, 0.5, 0, 1}, {3, 4, 2, 6}}, []Point{{2, 1, 1, 1}, {4, 9, 9, 9}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

type element struct {
	Class  string  `xml:"class,attr"`
	Anchor string  `xml:"text-anchor,attr"`
	X      float64 `xml:"x,attr"`
	Y      float64 `xml:"y,attr"`
	Points string  `xml:"points,attr"`
	Text   string  `xml:",chardata"`
}

func draw(t *testing.T, metric string, curves ...Curve) []element {
	text := SVG([]Panel{{metric, curves}})
	var svg struct {
		Elements []element `xml:",any"`
	}
	if err := xml.Unmarshal(text, &svg); err != nil || strings.Contains(string(text), "NaN") || strings.Contains(string(text), "Inf") {
		t.Fatalf("%v in\n%s", err, text)
	}
	return svg.Elements
}

// TestThePlotCanBeReadByItsLabels turns the drawn corners back into values, as a reader would.
func TestThePlotCanBeReadByItsLabels(t *testing.T) {
	elements := draw(t, "em", curveOf(t, "a", logged(0.1, 0.5, 0.9), logged(0.3, 0.9)))
	labels := map[string][][2]float64{} // places and values, by axis
	for _, e := range elements {
		if value, err := strconv.ParseFloat(e.Text, 64); err == nil {
			place := map[string]float64{"middle": e.X, "end": e.Y - 4}[e.Anchor]
			labels[e.Anchor] = append(labels[e.Anchor], [2]float64{place, value})
		}
	}
	read := func(axis, place string) float64 {
		at, _ := strconv.ParseFloat(place, 64)
		a, b := labels[axis][0], labels[axis][len(labels[axis])-1]
		return a[1] + (b[1]-a[1])*(at-a[0])/(b[0]-a[0])
	}
	got := map[string]string{}
	for _, e := range elements {
		for corner := range strings.FieldsSeq(e.Points) {
			x, y, _ := strings.Cut(corner, ",")
			got[e.Class] += fmt.Sprintf("(%.2f %.2f)", read("middle", x), read("end", y))
		}
	}
	want := map[string]string{"mean": "(1.00 0.20)(2.00 0.70)", "band": "(1.00 0.30)(2.00 0.90)(2.00 0.50)(1.00 0.10)"}
	if !reflect.DeepEqual(got, want) || !slices.ContainsFunc(elements, func(e element) bool { return e.Class == "stray" }) {
		t.Errorf("got %v, want %v and a dot for step 3", got, want)
	}
}

func TestNamesInThePlotStayText(t *testing.T) {
	const name = `</text><script>alert("1")</script> & 100%d 中`
	elements := draw(t, name, curveOf(t, name+"\n\x00", logged(1)))
	for _, want := range []string{name, name + " \ufffd (n = 1)"} {
		if !slices.ContainsFunc(elements, func(e element) bool { return e.Text == want }) {
			t.Errorf("no text is %q", want)
		}
	}
}

func TestAnyRangeGetsAnAxisThatHoldsIt(t *testing.T) {
	for _, span := range [][2]float64{{0, 0}, {1, 1}, {-3, -3}, {0.1, 0.93}, {-0.2, 7}, {0, 5e-7}, {4e9, 4.1e9}, {0.5, 0.50001}} {
		a := newAxis(span[0], span[1], 0, 0, 100)
		var labels []string
		for _, tick := range a.ticks() {
			labels = append(labels, a.label(tick))
			if shown, _ := strconv.ParseFloat(a.label(tick), 64); math.Abs(shown-tick) > a.tick/100 {
				t.Errorf("%v: the tick at %v says %v", span, tick, shown)
			}
		}
		holds := a.place(span[0]) >= -1e-6 && a.place(span[1]) <= 100+1e-6
		if !holds || len(labels) < 3 || len(labels) > 9 {
			t.Errorf("%v has the ticks %q", span, labels)
		}
	}
}
