package progress

import (
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/forage/forage/internal/display"
)

// figures returns ways to say how far the stage has come, from the fullest to the shortest.
func (s *Stage) figures(now time.Time) []string {
	clock := display.Duration(math.Floor(now.Sub(s.started).Seconds())) + " so far"
	if left := s.timeLeft(now); left > 0 {
		clock = display.Duration(math.Ceil(left.Seconds())) + " left"
	}
	var noun string
	if s.unit != "" && s.unit != Bytes {
		noun = " " + s.unit
	}
	done := s.count()
	switch {
	case s.hasParts():
		return []string{
			fmt.Sprintf("%s of %s%s, %s", s.amount(done), s.amount(s.total), noun, clock),
			fmt.Sprintf("%s/%s, %s", s.amount(done), s.amount(s.total), clock),
			fmt.Sprintf("%d%%, %s", 100*done/s.total, clock),
		}
	case done > 0 && s.total == 0:
		return []string{fmt.Sprintf("%s%s, %s", s.amount(done), noun, clock), clock}
	}
	return []string{clock}
}

// hasParts reports whether a count can show how far the stage has come.
func (s *Stage) hasParts() bool { return s.total > 1 }

// count stops at the total, since some readers go over their bytes twice.
func (s *Stage) count() int {
	done := int(s.done.Load())
	if s.total > 0 {
		return min(done, s.total)
	}
	return done
}

func (s *Stage) amount(count int) string {
	if s.unit == Bytes {
		return humanize.Bytes(uint64(count))
	}
	return humanize.Comma(int64(count))
}

// sentence is the stage as a log has it.
func (s *Stage) sentence(now time.Time) string { return s.title + ": " + s.figures(now)[0] }

// row is the stage as a terminal has it. To fit, it gives up digits first, and then the middle of its title.
func (s *Stage) row(now time.Time, columns int) string {
	bar := s.bar(now, min(columns/5, 20)) + " "
	var figures string
	var room int
	for _, figures = range s.figures(now) {
		room = columns - utf8.RuneCountInString(bar+": "+figures)
		if utf8.RuneCountInString(s.title) <= room {
			break
		}
	}
	const leastOfATitle = 5
	row := []rune(bar + shortened(s.title, max(room, leastOfATitle)) + ": " + figures)
	return string(row[max(len(row)-columns, 0):])
}

func shortened(text string, most int) string {
	letters := []rune(text)
	if len(letters) <= most {
		return text
	}
	head := most * 2 / 3
	return string(letters[:head]) + "…" + string(letters[len(letters)-(most-head-1):])
}

// bar has one block that moves along, if the stage has no parts.
func (s *Stage) bar(now time.Time, width int) string {
	const full, empty = "█", "░"
	if s.hasParts() || width == 0 {
		filled := width * s.count() / max(s.total, 1)
		return strings.Repeat(full, filled) + strings.Repeat(empty, width-filled)
	}
	place := int(now.Sub(s.started)/tick) % width
	return strings.Repeat(empty, place) + full + strings.Repeat(empty, width-place-1)
}
