package learn

import (
	"context"
	"slices"

	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// onAnyDevice is what learn changes in the defaults of reinforcement learning.
var onAnyDevice = []recipe.Override{
	recipe.Set("reward.em", 0),
	recipe.Set("reward.f1", 1), // since an answer that was made for a question is seldom the only right wording
	recipe.Set("loss.kl", 0),
	recipe.Set("loss.entropy", 0),
	recipe.Set("loss.skip_silent_groups", true),
	recipe.Set("lora.rank", 16),
	recipe.Set("optimizer.warm_up", 0.05),
	recipe.Set("optimizer.mini_batches", 1),
	recipe.Set("synth.restate_question", true),
	recipe.Set("eval.plain_replies", true),
	recipe.Set("eval.rag_prompt", "{passages}\nAnswer the question from the passages above, in as few words as you can.\n{question}"),
}

var onAGPU = []recipe.Override{
	recipe.Set("questions", 64),
	recipe.Set("optimizer.learning_rate", 2e-5),
	recipe.Set("episode.turn_tokens", 128),
	recipe.Set("episode.observation_tokens", 600),
	recipe.Set("save.every", 10),
}

// onACPU makes episodes as short as they can be, since every token costs milliseconds.
var onACPU = []recipe.Override{
	recipe.Set("questions", 8),
	recipe.Set("samples", 4),
	recipe.Set("optimizer.learning_rate", 1e-4),
	recipe.Set("episode.system", "You search."),
	recipe.Set("episode.passage", "{heading} {text}\n"),
	recipe.Set("episode.observation", "\n<information>{passages}</information>\n"),
	recipe.Set("episode.turns", 2),
	recipe.Set("episode.top", 2),
	recipe.Set("episode.turn_tokens", 80),
	recipe.Set("episode.observation_tokens", 330),
	recipe.Set("engine.slots", 32),
	recipe.Set("save.every", 5),
}

// chosenFor returns what goes before the user's own settings.
func (f *folder) chosenFor(asked recipe.Settings) []recipe.Override {
	chosen := slices.Concat(onAnyDevice, onACPU)
	if f.Machine.IsGPU() {
		chosen = slices.Concat(onAnyDevice, onAGPU)
	} else if asked.Episode.Kind == rollout.Tags && asked.Episode.Tools == "search" {
		chosen = append(chosen, recipe.Set("episode.prompt", "Use <search>query</search>, then <answer>text</answer>.\n{question}"))
	}
	if asked.Retriever.Encoder != "" {
		chosen = append(chosen, recipe.Set("retriever.mode", "hybrid"))
	}
	return chosen
}

// choose settles both stages' settings, and fits their steps to the time allowed.
func (f *folder) choose(ctx context.Context) error {
	asked := f.in.asked
	f.record = record{Version: recordVersion, Request: f.in.request}
	f.note("Planning how fast %s trains here.", asked.Model)
	chosen := f.chosenFor(asked)
	planned, err := f.settle(ctx, chosen)
	if err != nil {
		return err
	}
	if !f.Machine.IsGPU() && !f.sets("engine.precision") && !asked.Deterministic {
		if planned, err = f.preferBFloat16(ctx, chosen, planned); err != nil {
			return err
		}
	}
	if !f.sets("synth.documents.by_rules") {
		hasWriter := asked.Chat.Model != "" || f.Machine.IsGPU() && planned.canWrite()
		f.agent.Synth.Documents.ByRules = !hasWriter
	}
	return f.fitSteps(ctx, planned)
}

// preferBFloat16 takes it on a processor that multiplies it clearly faster than float32.
func (f *folder) preferBFloat16(ctx context.Context, chosen []recipe.Override, full plan) (plan, error) {
	warm, agent := f.warm, f.agent
	half, err := f.settle(ctx, append(chosen, recipe.Set("engine.precision", "bfloat16")))
	if err != nil || half.StepSeconds < 0.8*full.StepSeconds {
		return half, err
	}
	f.warm, f.agent = warm, agent
	return full, nil
}

// settle returns the plan of reinforcement learning.
func (f *folder) settle(ctx context.Context, chosen []recipe.Override) (_ plan, err error) {
	all := slices.Concat(chosen, f.Settings)
	if f.agent, err = f.Machine.Settings(all...); err != nil {
		return plan{}, err
	}
	f.agent = withoutFiles(f.agent)
	if f.agent.LoRA.Rank == 0 && !f.sets("optimizer.learning_rate") {
		f.agent.Optimizer.LearningRate /= fullTuningSlowdown
	}
	if f.warm, err = f.Machine.Settings(f.warmStartOf(f.agent)...); err != nil {
		return plan{}, err
	}
	return f.plan(ctx, f.agent)
}

// warmStartOf shares all that shapes an episode or a model with reinforcement learning.
func (f *folder) warmStartOf(agent recipe.Settings) []recipe.Override {
	shared := recipe.Within(agent.Overrides(),
		"model", "base", "seed", "deterministic", "yarn", "episode", "tools", "hooks", "eval",
		"retriever", "engine", "lora", "reward.match")
	demonstrations, rate := 8, 1e-3
	if f.Machine.IsGPU() {
		demonstrations, rate = 32, 2e-4
	}
	if agent.LoRA.Rank == 0 {
		rate /= fullTuningSlowdown
	}
	return append(shared,
		recipe.Set("recipe", recipe.Supervised), recipe.Set("questions", demonstrations), recipe.Set("save.every", 20),
		recipe.Set("optimizer.learning_rate", rate), recipe.Set("optimizer.decay.shape", "linear"))
}

// fullTuningSlowdown divides an adapter's learning rate.
const fullTuningSlowdown = 10

// withoutFiles leaves the question files to each stage's command.
func withoutFiles(s recipe.Settings) recipe.Settings {
	s.Data, s.Eval.Data, s.Columns = nil, nil, dataset.Columns{}
	return s
}
