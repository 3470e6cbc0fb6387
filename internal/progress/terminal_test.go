package progress

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/forage/forage/internal/doubles/mockterminal"
)

func withTerminal(t *testing.T, columns int, test func(rig)) {
	withScreen(t, func(r rig) {
		r.columns = func() int { return columns }
		test(r)
	})
}

func (r rig) wantShown(lines ...string) {
	r.t.Helper()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if got := mockterminal.Lines(r.sent.String(), r.columns()); !slices.Equal(got, lines) {
		r.t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(lines, "\n"))
	}
}

func TestBarsStayUnderNotesAndGoAtTheEnd(t *testing.T) {
	withTerminal(t, 60, func(r rig) {
		outer := r.Start("Training", 4, "steps")
		outer.Resume(2)
		inner := r.Start("Saving", 0, "")
		pass(2 * tick)
		r.wantShown("")
		pass(8 * tick)
		fmt.Fprintln(r, "a note")
		r.wantShown("a note", "█████░░░░░░ Training: 2 of 4 steps, 2 s so far", "░░░░░░░░░░█ Saving: 2 s so far")
		inner.End()
		pass(tick)
		r.wantShown("a note", "█████░░░░░░ Training: 2 of 4 steps, 2 s so far")
		outer.End()
		outer.End()
		r.wantShown("a note")
	})
}

func TestStreamedTextIsLeftWhole(t *testing.T) {
	withTerminal(t, 40, func(r rig) {
		defer r.Start("Answering", 0, "").End()
		for _, token := range []string{"Bath", " is in", " Somerset."} {
			pass(time.Second)
			fmt.Fprint(r, token)
		}
		pass(time.Second)
		r.wantShown("Bath is in Somerset.")
		fmt.Fprintln(r)
		pass(tick)
		r.wantShown("Bath is in Somerset.", "█░░░░░░ Answering: 4 s so far")
	})
}

func TestAWarningThatBypassesTheScreenIsNotErased(t *testing.T) {
	withTerminal(t, 60, func(r rig) {
		const warning = "W0000 a library has something rather long to say"
		first, second := r.Start("One", 0, ""), r.Start("Two", 0, "")
		pass(time.Second)
		r.mutex.Lock()
		fmt.Fprintln(r.sent, warning)
		r.mutex.Unlock()
		pass(time.Second)
		first.End()
		second.End()
		r.wantShown(warning)
	})
}

func TestOnlyAFewBarsAreDrawn(t *testing.T) {
	withTerminal(t, 40, func(r rig) {
		for range 300 {
			defer r.Start("Checking", 1, "").End()
		}
		pass(time.Second)
		r.wantShown(slices.Repeat([]string{"░░░░░█░ Checking: 1 s so far"}, 4)...)
	})
}

func TestARowFitsAnyWidth(t *testing.T) {
	withScreen(t, func(r rig) {
		s := r.Start("Checking model.safetensors", 21_000_000, "passages")
		defer s.End()
		s.Resume(10_500_000)
		s.Expect(3 * time.Hour)
		wanted := map[int]string{
			99: "█████████░░░░░░░░░░ Checking model.safetensors: 10,500,000 of 21,000,000 passages, 3.0 h left",
			79: "███████░░░░░░░░ Checking model.safetensors: 10,500,000/21,000,000, 3.0 h left",
			39: "███░░░░ Checking …sors: 50%, 3.0 h left",
			10: "3.0 h left",
		}
		for columns := range 120 {
			row := s.row(time.Now(), columns)
			if want, isGiven := wanted[columns]; isGiven && row != want || utf8.RuneCountInString(row) > columns {
				t.Errorf("%d columns: got %q, want %q", columns, row, want)
			}
		}
	})
}
