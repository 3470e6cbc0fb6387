package recipe_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/forage/forage/train/recipe"
)

// load applies a config file's text, and then what follows each --set, for a GPU.
func load(t *testing.T, config string, sets ...string) (recipe.Settings, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "my.yaml")
	if err := os.WriteFile(path, []byte(config), 0o644); err != nil {
		t.Fatal(err)
	}
	overrides, err := recipe.ReadConfig(path)
	for i := 0; err == nil && i < len(sets); i++ {
		var o recipe.Override
		o, err = recipe.ParseSet(sets[i])
		overrides = append(overrides, o)
	}
	if err != nil {
		return recipe.Settings{}, err
	}
	return recipe.Load(true, overrides...)
}

func mustLoad(t *testing.T, config string, sets ...string) recipe.Settings {
	t.Helper()
	s, err := load(t, config, sets...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestSearchR1HasThePapersNumbers(t *testing.T) {
	s := mustLoad(t, "")
	e, l, o := s.Episode, s.Loss, s.Optimizer
	for _, c := range []struct {
		name      string
		got, want any
	}{
		{"sizes", []int{s.Steps, s.Questions, s.Samples, s.Questions * s.Samples / o.MiniBatches}, []int{500, 512, 5, 256}},
		{"episode", []int{e.Turns, e.Top, e.TurnTokens, e.ObservationTokens}, []int{4, 3, 500, 500}},
		{"loss", []float64{s.Temperature, l.ClipLow, l.ClipHigh, l.DualClip, l.Entropy, l.KL}, []float64{1, 0.2, 0.2, 0, 0.001, 0.001}},
		{"choices", []string{string(l.KLEstimator), l.Aggregation.Mode, l.Correction.Level}, []string{"k3", "token-mean", "off"}},
		{"schedule", []float64{o.LearningRate, o.WarmUp}, []float64{1e-6, 0.285}},
		{"optimiser", []float64{o.Beta1, o.Beta2, o.WeightDecay, o.MaxGradientNorm}, []float64{0.9, 0.999, 0.01, 1}},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%s: %v, want %v", c.name, c.got, c.want)
		}
	}
}

func TestLaterSourcesWin(t *testing.T) {
	for _, c := range []struct {
		name, config string
		sets         []string
		want         float64
	}{
		{"the defaults", "recipe: sft", nil, 0},
		{"the preset", "# nothing", nil, 0.001},
		{"a file", "loss:\n  kl: 0.5", nil, 0.5},
		{"a file with a dotted key, setting zero", "loss.kl: 0", nil, 0},
		{"a file with an empty section", "loss:\n  # kl: 0.5", nil, 0.001},
		{"the last --set", "loss.kl: 0.5", []string{"loss.kl=3", "loss.kl=2e-1"}, 0.2},
		{"a file, though the recipe is chosen later", "recipe: sft\nloss.kl: 0.5", []string{"recipe=search-r1"}, 0.5},
		{"only the last recipe's preset", "recipe: search-r1", []string{"recipe=sft"}, 0},
	} {
		if s, err := load(t, c.config, c.sets...); err != nil || s.Loss.KL != c.want {
			t.Errorf("%s: loss.kl is %v with error %v, want %v", c.name, s.Loss.KL, err, c.want)
		}
	}
}

func TestSetTakesTextAsItIs(t *testing.T) {
	for _, text := range []string{"", "null", "007", "{question}", "a=b: c # d", " padded ", `a\nb`, "\n\tx\n", "\tx\ny", "\n", "caf\xe9"} {
		if got := mustLoad(t, "episode.system: old", "episode.system="+text).Episode.System; got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
	if got := mustLoad(t, "", `episode.system="a\nb"`).Episode.System; got != "a\nb" {
		t.Errorf("text in double quotes became %q", got)
	}
	for text, want := range map[string][]string{"a.json": {"a.json"}, "[a.json, b c.json]": {"a.json", "b c.json"}} {
		if got := mustLoad(t, "data: [x, y, z]", "data="+text).Data; !reflect.DeepEqual(got, want) {
			t.Errorf("data=%s became %q", text, got)
		}
	}
}

func TestBadFiles(t *testing.T) {
	for config, want := range map[string]string{
		"seed: 1\nstepz: 3":              `my.yaml:2: unknown setting "stepz"; did you mean steps?`,
		"loss:\n  kl: 0\n  clip_hihg: 1": `my.yaml:3: unknown setting "loss.clip_hihg"; did you mean loss.clip_high?`,
		"learning_rate: 1":               "use optimizer.learning_rate",
		"warm_up: 1":                     "did you mean optimizer.warm_up?",
		"optimiser:\n  beta1: 0.5":       "did you mean optimizer.beta1?",
		"stepz: {}":                      `my.yaml:1: unknown setting "stepz"`,
		"lora: 8":                        "my.yaml:1: lora is a section: set one of its keys, such as lora.rank",
		"\nsteps: many":                  "my.yaml:2: steps must be a whole number",
		"steps:":                         "my.yaml:1: steps must be a whole number",
		"steps: {}":                      "my.yaml:1: steps must be a whole number",
		"episode:\n  prompt: {question}": "my.yaml:2: episode.prompt must be text",
		"loss:\n  kl: 0\nloss.kl: 1":     "my.yaml:3: loss.kl is already set at",
		"- steps":                        "my.yaml:1: expected lines of key: value",
		"steps: 1\n  seed: 2":            "my.yaml: yaml: line 2",
		"steps: 1\n---\nquestions: 2":    "my.yaml:2: expected one YAML document",
	} {
		_, err := load(t, config)
		expectError(t, err, want)
	}
}

func TestBadSets(t *testing.T) {
	for set, want := range map[string]string{
		"steps":           "--set steps: write key=value",
		"stepz=3":         `--set stepz=3: unknown setting "stepz"; did you mean steps?`,
		"optimizer.lr=1":  "did you mean optimizer.learning_rate?",
		"wobble=1":        "docs/settings.md lists all",
		"recipe=grpo":     "set credit.estimator=grpo",
		"=3":              `unknown setting ""`,
		"steps=":          "--set steps=: steps must be a whole number",
		"steps= ":         "steps must be a whole number",
		"steps=#":         "steps must be a whole number",
		"steps=---":       "steps must be a whole number",
		"steps=null":      "steps must be a whole number",
		"steps=2.5":       "steps must be a whole number",
		"seed=-1":         "seed must be a whole number",
		"loss.kl=":        "loss.kl must be a number",
		"deterministic=":  "deterministic must be true or false",
		"deterministic=2": "deterministic must be true or false",
		"data=":           "data must be a list, such as [a, b]",
		"data={a: b}":     "data must be a list, such as [a, b]",
		`model="open`:     `--set model="open: yaml:`,

		"recipe=ppo":                        `unknown recipe "ppo"`,
		"steps=0":                           "steps must be at least 1",
		"samples=0":                         "samples must be at least 1",
		"temperature=0":                     "temperature must be positive",
		"lora.rank=-1":                      "lora.rank is -1",
		"loss.kl=.nan":                      "loss.kl is NaN",
		"optimizer.learning_rate=.inf":      "optimizer.learning_rate is +Inf",
		"optimizer.warm_up=10":              "optimizer.warm_up is a share",
		"optimizer.beta2=1":                 "optimizer.beta2 must be below 1",
		"loss.dual_clip=1":                  "loss.dual_clip must be above 1",
		"loss.kl_estimator=k4":              "loss.kl_estimator must be k1, ",
		"loss.aggregation.mode=sum":         `loss.aggregation.mode is "sum"`,
		"loss.correction.level=on":          `loss.correction.level is "on"`,
		"loss.correction.cap=0":             "loss.correction.cap must be positive",
		"loss.correction.reject_by=k4":      `loss.correction.reject_by is "k4"`,
		"loss.correction.reject_above=1":    "loss.correction.reject_above needs a level",
		"engine.precision=float16":          "engine.precision must be",
		"engine.kernels=sse":                "engine.kernels must be",
		"engine.cache_tokens=9999999999999": "engine.cache_tokens is too large",
		"engine.cache_tokens=-1":            "engine.cache_tokens is -1",
		"loss.old_logprobs=server":          "loss.old_logprobs must be trainer or sampler",
		"save.keep=0":                       "save.keep must be at least 1",
		"episode.top=0":                     "episode.top",
		"episode.on_full_context=cut":       `episode.on_full_context is "cut"`,
		"episode.forced_answer=Now:":        "episode.forced_answer must end with <answer>",
		"episode.prompt=Go.":                "episode.prompt must hold {question}",
		"episode.passage={text} {url}":      "episode.passage holds {url}",
		"eval.rag_prompt={question}":        "eval.rag_prompt must hold {passages}",
		"eval.closed_prompt={passages}":     "eval.closed_prompt holds {passages}",
	} {
		_, err := load(t, "", set)
		expectError(t, err, want)
	}
}

func TestAnErrorStartsWithTheSettingThatIsWrong(t *testing.T) {
	for _, set := range []string{
		"samples=65537", "eval.samples=0", "eval.samples=65537", "synth.questions.samples=65537", "questions=1048577",
		"loss.clip_low=2", "loss.clip_negative=2", "credit.gamma=2", "credit.lambda=2", "optimizer.beta1=1", "optimizer.beta2=1",
		"engine.slots=65537", "engine.decode_chunk=0", "engine.decode_chunk=65537", "engine.micro_batch=1048577",
		"sampler.timeout=0", "sampler.concurrency=0", "sampler.concurrency=65537", "save.every=0", "save.keep=0",
		"retriever.timeout=0", "retriever.concurrency=65537", "retriever.batch=0", "reward.gate.rule=on", "reward.match=exact",
		"credit.estimator=gae",
		"temperature=1e-50", "temperature=1e-9", "eval.temperature=1e-9", "simulator.temperature=1e-9", "synth.temperature=1e-9",
	} {
		key, _, _ := strings.Cut(set, "=")
		if _, err := load(t, "", set); err == nil || !strings.HasPrefix(err.Error(), key+" ") {
			t.Errorf("%s gave %v", set, err)
		}
	}
}

func TestSettingsThatDoNotGoTogether(t *testing.T) {
	for sets, want := range map[string]string{
		"refills=1 samples=1":                                "needs samples of 2 or more",
		"refills=1 recipe=searchmaster":                      "refills does not work with self-play",
		"refills=1 recipe=slate":                             "slate.truncate=true",
		"deterministic=true sampler.urls=http://localhost:1": "vLLM's sampling is not deterministic",
	} {
		_, err := load(t, "", strings.Fields(sets)...)
		expectError(t, err, want)
	}
	for sets, want := range map[string]string{
		"recipe=slate reward.keys=1":                    "reward.keys applies to whole episodes",
		"recipe=slate episode.on_full_context=drop":     "episode.on_full_context=drop applies to whole episodes",
		"recipe=zerosearch reward.recall=1":             "set reward.recall=0",
		"recipe=zerosearch episode.tools=search,open":   "set episode.tools=search",
		"recipe=searchmaster episode.turns=2":           "ask for 3 calls, but episode.turns is 2",
		"recipe=searchmaster reward.gate.rule=answered": "reward.gate.rule must be off",
	} {
		_, err := buildOn(t, oneBook, nil, tasksNamed("a"), strings.Fields(sets)...)
		expectError(t, err, want)
	}
}

func TestAConfigRepeatsItsRun(t *testing.T) {
	awkward := rapid.SampledFrom([]string{
		"\n", "\r\n", "\t", " ", ": ", "#", `"`, `\`, "null", "---", "北京", "\x00", "\u0085", "\u2028", "\xe9", strings.Repeat("long ", 20),
	})
	text := rapid.Map(rapid.SliceOfN(awkward, 0, 5), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(r *rapid.T) {
		system, file := text.Draw(r, "system"), text.Draw(r, "file")+".json"
		seed := rapid.SampledFrom([]uint64{0, 1<<53 + 1, math.MaxUint64}).Draw(r, "seed")
		rate := rapid.Float64Range(0, 1e25).Draw(r, "rate")
		// It is written on a CPU and read on a GPU, whose defaults differ.
		s, err := recipe.Load(false,
			recipe.Set("episode.system", system),
			recipe.Set("data", []string{file}),
			recipe.Set("seed", seed),
			recipe.Set("optimizer.learning_rate", rate),
		)
		if err != nil || s.Episode.System != system || s.Data[0] != file || s.Seed != seed || s.Optimizer.LearningRate != rate {
			r.Fatalf("set %+v, with error %v", s, err)
		}
		config, err := s.YAML()
		if err != nil {
			r.Fatal(err)
		}
		if again, err := load(t, string(config)); err != nil || !reflect.DeepEqual(again, s) {
			r.Fatalf("%s\nwas read as %+v, with error %v", config, again, err)
		}
	})
}

func TestWithinKeepsWholeSections(t *testing.T) {
	all := []recipe.Override{recipe.Set("seed", 7), recipe.Set("steps", 7), recipe.Set("episode.top", 7), recipe.Set("eval.temperature", 7)}
	s, err := recipe.Load(true, recipe.Within(all, "seed", "episode", "e")...)
	if err != nil || s.Seed != 7 || s.Episode.Top != 7 || s.Steps == 7 || s.Eval.Temperature == 7 {
		t.Errorf("got %+v, with error %v", s, err)
	}
}

func TestAGPUsContextHoldsEachPresetsLongestEpisode(t *testing.T) {
	// A prompt of 512, then each action and observation at its limit, rounded up to 512.
	for name, want := range map[string]int{
		"search-r1": 5120, "s3-r1": 6144, "stepsearch": 9728, "slate": 5120, "zerosearch": 13824, "searchmaster": 32768,
	} {
		s, err := recipe.Load(true, recipe.Set("recipe", name))
		if err == nil {
			err = s.FitContext(true, 131072)
		}
		if err != nil || s.Episode.Context != want {
			t.Errorf("%s: context %d, want %d; error %v", name, s.Episode.Context, want, err)
		}
	}
}

func TestFitContext(t *testing.T) {
	for _, c := range []struct {
		gpu                bool
		asked, limit, want int // 0 is refused
	}{
		{true, 0, 32768, 4096},
		{false, 0, 32768, 2048},
		{true, 0, 128, 128},
		{false, 0, 128, 128},
		{false, 8192, 8192, 8192},
		{true, 129, 128, 0},
	} {
		var s recipe.Settings
		s.Episode.Context = c.asked
		if err := s.FitContext(c.gpu, c.limit); (err != nil) != (c.want == 0) || err == nil && s.Episode.Context != c.want {
			t.Errorf("%+v: context %d, error %v", c, s.Episode.Context, err)
		}
	}
}

func TestToolsAreSettingsLikeAnyOther(t *testing.T) {
	s := mustLoad(t, "tools:\n  calc: {command: bc}", "tools.wiki.url=http://localhost:1", "tools.calc.description=Sums.")
	text, err := s.YAML()
	again := mustLoad(t, string(text), "tools.calc.command=dc")
	if err != nil || fmt.Sprint(again.Changes(s)) != "[{tools.calc.command bc dc}]" {
		t.Errorf("got %v and %v", again.Changes(s), err)
	}
	for set, want := range map[string]string{
		"tools.search.command=x":   "none of search",
		"tools.calc=x":             "tools.NAME.command",
		"tools.calc.description=x": "needs either",
	} {
		_, err := load(t, "", set)
		expectError(t, err, want)
	}
}

func TestExtraFieldsMayBeAMappingOrJSON(t *testing.T) {
	const server = "chat.url: http://localhost/v1\nchat.model: m\n"
	for _, s := range []recipe.Settings{
		mustLoad(t, server+"chat:\n  extra:\n    kwargs: {think: false}\n    seed: null"),
		mustLoad(t, server, `chat.extra={"seed": null, "kwargs": {"think": false}}`),
	} {
		stored, _ := s.YAML()
		if fields, err := mustLoad(t, string(stored)).Chat.Extra.Fields(); fmt.Sprint(fields) != "map[kwargs:map[think:false] seed:<nil>]" {
			t.Errorf("got %v and %v", fields, err)
		}
	}
	for set, want := range map[string]string{
		"chat.extra=effort=low": "chat.extra must be a JSON object", `chat.extra={"stream": true}`: `chat.extra must not hold "stream"`,
	} {
		_, err := load(t, server, set)
		expectError(t, err, want)
	}
	_, err := load(t, "chat.extra: {a: 1}")
	expectError(t, err, "needs chat.url")
}

func TestServersPlayEpisodesOfAGPUsSizeOnAnyMachine(t *testing.T) {
	fitted := func(gpu bool, overrides ...recipe.Override) recipe.Settings {
		s, err := recipe.Load(gpu, append(overrides, recipe.Set("recipe", "zerosearch"), recipe.Set("episode.top", 2))...)
		if err := errors.Join(err, s.FitContext(gpu, 32768)); err != nil {
			t.Fatal(err)
		}
		return s
	}
	served, onGPU, onCPU := fitted(false, recipe.Set("sampler.urls", []string{"http://localhost:1"})), fitted(true), fitted(false)
	if served.Episode != onGPU.Episode || served.Episode == onCPU.Episode || served.Engine != onCPU.Engine {
		t.Errorf("got %+v", served.Changes(onGPU))
	}
}
