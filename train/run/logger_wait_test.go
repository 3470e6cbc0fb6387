package run

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/forage/forage/train/run/internal/feed"
)

func TestAnInterruptShortensTheWaitForALogger(t *testing.T) {
	for interruptAfter, want := range map[time.Duration]time.Duration{
		0:                15 * time.Second,
		time.Minute:      75 * time.Second,
		99 * time.Second: 100 * time.Second,
		time.Hour:        100 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), interruptAfter)
			defer cancel()
			notes := 0
			neverEnds := &feed.Feed{}
			l := &logger{feed: neverEnds, interrupted: ctx.Done(), note: func(string, ...any) { notes++ }}
			l.settings.Hooks.Timeout = 100
			start := time.Now()
			l.awaitExit()
			if got := time.Since(start); got != want || notes != 1 {
				t.Errorf("interrupted after %v, it waited %v with %d notes, want %v with one", interruptAfter, got, notes, want)
			}
		})
	}
}
