package recipe_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/forage/forage/train/recipe"
)

func TestAKindOfLossHasItsOwnDefaultsUnlessTheyAreSet(t *testing.T) {
	stored := func(sets ...string) string {
		text, err := mustLoad(t, "", sets...).YAML()
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	for _, c := range [][3]string{
		{"", "loss.kind=cispo", "0.2 0.2 5 0.2"},
		{"", "loss.kind=dppo", "0.2 0.2 20 0.2"},
		{"recipe: s3-r1", "loss.kind=gspo", "0.0003 0.0004 5 0.2"},
		{"loss.clip_high: 0.2", "loss.clip_low=0.01 loss.kind=gspo", "0.01 0.2 5 0.2"},
		{stored("loss.ratio_cap=7"), "loss.clip_low=0.01 loss.kind=gspo", "0.01 0.0004 7 0.2"},
		{stored("loss.kind=gspo", "loss.clip_low=0.01"), "loss.kind=gspo", "0.01 0.0004 5 0.2"},
		{stored("recipe=s3-r1", "loss.kind=gspo"), "loss.kind=dppo", "0.2 0.28 20 0.2"},
	} {
		l := mustLoad(t, c[0], strings.Fields(c[1])...).Loss
		if got := fmt.Sprint(l.ClipLow, l.ClipHigh, l.RatioCap, l.MaxShift); got != c[2] {
			t.Errorf("%.20q and %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestTheKnobsReachTheLoop(t *testing.T) {
	loop, err := build(t, guesser(), tasksNamed("a"), "loss.kind=dppo", "loss.max_shift=0.1", "optimizer.epochs=3",
		"optimizer.decay.shape=cosine", "optimizer.decay.floor=0.5", "teacher.model=t", "teacher.weight=2", "reward.em=0")
	if err != nil {
		t.Fatal(err)
	}
	o := loop.Objective
	got := fmt.Sprint(o.Kind, " ", o.RatioCap, o.MaxShift, loop.Epochs, loop.Decay, loop.Teacher.Weight)
	if got != "dppo 20 0.1 3 {cosine 0.5} 2" {
		t.Errorf("got %s", got)
	}
}

func TestPricesAndTheSoftLimitOnLength(t *testing.T) {
	actions := []string{searches("Ada"), searches("Bath"), answers("Avon")}
	plain, _ := earned(t, actions)
	tokens := plain.SampledTokens()
	limits := func(from, to int) string {
		return fmt.Sprintf("reward.overlong.penalty=2 reward.overlong.from=%d reward.overlong.to=%d", tokens+from, tokens+to)
	}
	for sets, want := range map[string]float64{
		"reward.price.search=0.25": 0.5, "reward.price.token=0.125": 0.125 * float64(tokens),
		limits(0, 10): 0, limits(-1, 3): 0.5, limits(-10, 0): 2, limits(-10, -5): 2, limits(-1, -1): 2,
	} {
		if a, _ := earned(t, actions, strings.Fields(sets)...); plain.Total()-a.Total() != want {
			t.Errorf("%s: paid %v, want %v", sets, plain.Total()-a.Total(), want)
		}
	}
	if a, _ := earned(t, []string{searches("Ada")}, "reward.gate.rule=answered", "reward.price.search=1"); a.Total() != -4 {
		t.Errorf("an episode that fails the gate earned %v", a.Total())
	}
}

func TestDefaultPromptsFollowTheProtocolBothWays(t *testing.T) {
	prompts := func(s recipe.Settings) []string {
		return []string{s.Episode.Prompt, s.Eval.RAGPrompt, s.Eval.ClosedPrompt, s.SelfPlay.Prompt}
	}
	for _, method := range recipe.Names() {
		tags, native := mustLoad(t, "recipe: "+method), mustLoad(t, "recipe: "+method, "episode.protocol=native")
		for i, prompt := range prompts(native) {
			if prompt == prompts(tags)[i] || strings.Contains(prompt, "<search>") {
				t.Errorf("%s has the native prompt %q", method, prompt)
			}
		}
		if asksToThink := strings.Contains(native.Episode.Prompt, "<think>"); asksToThink != (method == "slate" || method == "stepsearch") {
			t.Errorf("%s has the native prompt %q", method, native.Episode.Prompt)
		}
		back, err := recipe.Load(false, append(native.Overrides(), recipe.Set("episode.protocol", "tags"))...)
		if err != nil || back.Changes(tags) != nil {
			t.Errorf("%s, back under tags, differs in %v (%v)", method, back.Changes(tags), err)
		}
	}
	if got := mustLoad(t, "episode: {protocol: native, prompt: '{question}'}").Episode.Prompt; got != "{question}" {
		t.Errorf("the user's own prompt became %q", got)
	}
}

func TestASchemaMayBeAMappingWhoseOrderIsKept(t *testing.T) {
	s := mustLoad(t, "episode.protocol: native\ntools:\n  years:\n    command: x\n    schema:\n      type: object\n"+
		"      properties: {to: {type: integer, minimum: 0}, 2: {enum: [a, null]}}")
	const want = `{"type": "object", "properties": {"to": {"type": "integer", "minimum": 0}, "2": {"enum": ["a", null]}}}`
	if got := s.Tools["years"].Schema; got != want {
		t.Errorf("got %s", got)
	}
}

func TestBadKnobs(t *testing.T) {
	for sets, want := range map[string]string{
		"loss.ratio_cap=0.5":                               "loss.ratio_cap must be at least 1",
		"loss.max_shift=2":                                 "loss.max_shift is a difference of probabilities",
		"optimizer.epochs=0":                               "optimizer.epochs must be at least 1",
		"recipe=sft optimizer.epochs=2":                    "raise steps",
		"optimizer.decay.shape=step":                       `optimizer.decay.shape is "step"`,
		"optimizer.decay.floor=2":                          "optimizer.decay.floor is a share",
		"reward.overlong.penalty=1":                        "needs reward.overlong.to",
		"reward.overlong.to=9":                             "needs reward.overlong.penalty",
		"reward.overlong.from=9":                           "must be at least reward.overlong.from",
		"reward.show=hits":                                 `reward.show has "hits"`,
		"reward.show=entropies sampler.urls=http://a":      "vLLM gives no entropies",
		"teacher.model=t teacher.weight=0":                 "teacher.weight must be positive",
		"teacher.model=t recipe=sft":                       "sft samples nothing",
		"teacher.model=t refills=1":                        "set refills=0",
		"episode.protocol=json":                            "must be tags or native",
		"episode.protocol=native episode.template=none":    "needs a chat template",
		"episode.protocol=native episode.tool_error=x":     "episode.tool_error",
		"episode.protocol=native episode.parallel_calls=0": "parallel_calls must be at least 1",
		"tools.a.command=x tools.a.schema={}":              "set episode.protocol=native",

		"episode.protocol=native episode.system=<search></search>":    "asks for <search> tags",
		"tools.a.command=x tools.a.schema={} episode.protocol=native": `tools.a.schema must have "type": "object"`,
	} {
		_, err := load(t, "", strings.Fields(sets)...)
		expectError(t, err, want)
	}
}
