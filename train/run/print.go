package run

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
)

// Print returns an observer that writes a run's settings, a line for each step, its notes and its curves, as forage train does.
func Print(w io.Writer) Observer {
	p := &printer{w: w, every: 1, advises: true}
	return Observer{Settings: p.settings, Begin: p.begin, Step: p.step, Note: p.note, End: p.end}
}

// PrintBriefly is Print without settings or advice, and with a line only every so many steps.
func PrintBriefly(w io.Writer, every int) Observer {
	p := &printer{w: w, every: max(every, 1)}
	return Observer{Begin: p.begin, Step: p.step, Note: p.note, End: p.end}
}

type printer struct {
	w       io.Writer
	every   int
	advises bool

	first   int
	silence silenceHint
}

// note ignores a failure to write, since a run is to outlive its terminal.
func (p *printer) note(text string) { _, _ = fmt.Fprintln(p.w, text) }

func (p *printer) settings(method string, changes []recipe.Change) {
	p.note(fmt.Sprintf("Settings that differ from the defaults of %s:", method))
	for _, c := range changes {
		line := fmt.Sprintf("  %s=%s", c.Key, shortened(c.To))
		const mostOfADefault = 30 // so that prompts are left out
		if c.From != "" && c.From != "[]" && len(c.From) <= mostOfADefault {
			line += fmt.Sprintf("  (default: %s)", shortened(c.From))
		}
		p.note(line)
	}
}

// The parts of a URL that may hold a secret. Such a URL is refused, but only after the settings are shown.
var (
	urlCredentials = regexp.MustCompile(`(://)[^/\s]*@`)
	urlQuery       = regexp.MustCompile(`(://[^\s?]*\?)[^\s\]]*`)
)

// shortened puts a prompt on one line, and hides a URL's secrets.
func shortened(value string) string {
	const most = 100
	value = urlCredentials.ReplaceAllString(value, "$1…@")
	value = urlQuery.ReplaceAllString(value, "$1…")
	switch letters := []rune(value); {
	case len(letters) > most:
		return strconv.Quote(string(letters[:most])) + "…"
	case value == "" || value != strings.TrimSpace(value) || !strconv.CanBackquote(value):
		return strconv.Quote(value)
	}
	return value
}

func (p *printer) begin(progress Progress, log []train.Metrics) {
	p.first = progress.Step + 1
	p.silence = silenceHint{}
	for _, metrics := range log {
		p.silence.watch(metrics)
	}
}

func (p *printer) step(progress Progress, step train.Step) error {
	if step.Number == p.first || step.Number%p.every == 0 || progress.HeldOut != nil {
		p.note(stepLine(step, progress.TimeLeft))
	}
	if step.Note != "" {
		p.note(fmt.Sprintf("step %3d  %s", step.Number, step.Note))
	}
	if suggestion := p.silence.watch(step.Metrics); suggestion != "" && p.advises {
		p.note(fmt.Sprintf("step %3d  %s", step.Number, suggestion))
	}
	return nil
}

func (p *printer) end(_ Progress, log []train.Metrics, err error) {
	if err == nil {
		p.note(display.Curves(log))
	}
}

// stepLine leads with what shows learning. With centred advantages the loss is about 0
// whatever happens, so it is shown only where there is no reward.
func stepLine(step train.Step, timeLeft time.Duration) string {
	var line strings.Builder
	show := func(label, key, format string, scale float64) {
		if value, isMeasured := step.Metrics[key]; isMeasured {
			fmt.Fprintf(&line, "  %s "+format, label, value*scale)
		}
	}
	fmt.Fprintf(&line, "step %3d", step.Number)
	if _, isRewarded := step.Metrics["reward"]; !isRewarded {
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
	if step.Metrics["excluded_rate"] > 0 {
		show("left out", "excluded_rate", "%.0f%%", 100)
	}
	show("zero-variance", "zero_variance_groups", "%.0f%%", 100)
	if step.SkippedGroups > 0 {
		show("skipped", "silent_token_rate", "%.0f%%", 100)
	}
	show("value loss", "critic/loss", "%.3f", 1)
	show("entropy", "entropy", "%.2f", 1)
	show("kl", "kl", "%.4f", 1)
	show("teacher kl", "teacher/kl", "%.4f", 1)
	show("gap", "gap/mean", "%.0e", 1)
	for _, phase := range []string{"collect", "score", "update", "wait"} {
		show(phase, "seconds/"+phase, "%.1fs", 1)
	}
	if timeLeft > 0 {
		fmt.Fprintf(&line, "  left %s", display.Duration(timeLeft.Seconds()))
	}
	return line.String()
}
