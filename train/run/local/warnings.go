package local

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/dataset/audit"
	"github.com/forage/forage/train/internal/thought"
	"github.com/forage/forage/train/internal/toolcall"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// warnOf notes what is doubtful in a run, and does not stop it. A dry run and a real one say the same.
func (m *Machine) warnOf(in *inputs) {
	s := in.settings
	var reports []*audit.Report
	if s.Needs().Demonstrations { // which may well repeat a question, and are only compared with those that are held out
		reports = append(reports, audit.Check(questionsShown(in.prepared), strings.Join(s.Data, " or ")))
	}
	files := in.data.files
	if in.heldOut != nil {
		files = slices.Concat(files, in.heldOut.files)
	}
	for _, file := range files {
		r := audit.Check(file.Questions, file.Path, reports...)
		reports = append(reports, r)
		m.warn(r.Warnings()...)
		if usesF1 := s.Reward.F1 > 0 || in.heldOut != nil; usesF1 || r.Match != reward.ByHotpotQA {
			m.warn(r.Advice(s.Reward.Match))
		}
	}
	m.warn(describeIdleClips(s), describeWideClips(s), in.describeMuteCalls())
}

// warn passes over a sentence that is empty.
func (m *Machine) warn(sentences ...string) {
	for _, sentence := range sentences {
		if sentence != "" {
			m.note("Warning: %s", display.Printable(sentence))
		}
	}
}

func questionsShown(in recipe.Inputs) (questions []dataset.Question) {
	for i, demonstration := range in.Demonstrations {
		questions = append(questions, dataset.Question{Text: demonstration.Task.Text, Line: i + 1})
	}
	return questions
}

// describeIdleClips is empty unless a clip differs from the usual, and cannot act, since every ratio will be 1.
func describeIdleClips(s recipe.Settings) string {
	needs := s.Needs()
	hasOneGroup := s.Questions == 1 && s.Refills == 0 && !needs.Branching && !needs.SelfPlay
	hasOneUpdate := (s.Optimizer.MiniBatches == 1 || hasOneGroup) && s.Optimizer.Epochs <= 1
	if !hasOneUpdate || needs.Demonstrations || s.Loss.OldLogProbs == "sampler" {
		return ""
	}
	kind := cmp.Or(s.Loss.Kind, "clipped")
	usual, _ := recipe.Load(false, recipe.Set("loss.kind", kind)) // whose defaults are valid
	var idle []string
	if kind != "clipped" {
		idle = append(idle, "loss.kind="+kind)
	}
	for _, c := range s.Changes(usual) {
		if strings.HasPrefix(c.Key, "loss.") && strings.Contains(c.Key, "clip") {
			idle = append(idle, c.Key+"="+c.To)
		}
	}
	if idle == nil {
		return ""
	}
	return fmt.Sprintf("%s cannot act, since a step makes one update, in which every ratio is 1. "+
		"Clips act from a step's second update on, which takes optimizer.mini_batches and questions of 2 or more, or optimizer.epochs.",
		strings.Join(idle, " and "))
}

func describeWideClips(s recipe.Settings) string {
	if s.Loss.Kind != lm.GSPO || max(s.Loss.ClipLow, s.Loss.ClipHigh, s.Loss.ClipNegative) < 0.1 {
		return ""
	}
	return "gspo clips the ratio of a whole episode, which moves far less than a token's, so clips of 0.1 and more will hardly act. " +
		"Its paper has loss.clip_low=3e-4 and loss.clip_high=4e-4."
}

// describeMuteCalls is for a prompt that asks for thoughts, under a chat template whose calls have no room for one.
func (in *inputs) describeMuteCalls() string {
	e := in.settings.Episode
	if e.Kind != rollout.Native || !strings.Contains(e.System+e.Prompt, thought.Opening) {
		return ""
	}
	parser, _ := in.prompter.env(nil, nil).ToolParser() // a failure of which has been reported
	if !slices.ContainsFunc(toolcall.Forms, func(f toolcall.Form) bool { return f.Parser == parser && f.IsWholeReply }) {
		return ""
	}
	return "the prompt asks for a thought, but this model's tool call must be its whole reply. " +
		"Change episode.prompt, and use no reward that needs thoughts, such as reward.judge.think or reward.gate.rule=deliberate."
}
