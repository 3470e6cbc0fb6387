package world

import (
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/recipe"
)

// shared fits the protocol to the tiny model's vocabulary, and the engine to its size.
func shared(own ...recipe.Override) []recipe.Override {
	return append([]recipe.Override{
		recipe.Set("episode.prompt", "{question}"),
		recipe.Set("episode.observation", " <information> {passages} </information>"),
		recipe.Set("episode.passage", "{text}"),
		recipe.Set("episode.reminder", " again"),
		recipe.Set("episode.forced_answer", " <answer>"),
		recipe.Set("episode.forgotten", ""),
		recipe.Set("episode.turns", 3),
		recipe.Set("episode.top", 1),
		recipe.Set("episode.turn_tokens", 12),
		recipe.Set("episode.answer_tokens", 4),
		recipe.Set("episode.context", 96),
		recipe.Set("engine.slots", 128),
		recipe.Set("engine.decode_chunk", 12),
		recipe.Set("engine.micro_batch", 2048),
		recipe.Set("optimizer.beta2", 0.98),
		recipe.Set("optimizer.mini_batches", 1),
		recipe.Set("optimizer.warm_up", 0.05),
		recipe.Set("save.every", 100),
	}, own...)
}

func tuning(steps int) []recipe.Override {
	return shared(
		recipe.Set("recipe", recipe.Supervised),
		recipe.Set("steps", steps),
		recipe.Set("questions", 32),
		recipe.Set("optimizer.learning_rate", 6e-3),
	)
}

// WarmStart returns the settings with which the tiny model imitates the teachers of a method.
func WarmStart(method recipe.Needs) []recipe.Override {
	if method.SelfPlay {
		return append(tuning(1600), recipe.Set("optimizer.decay.shape", "linear"))
	}
	return tuning(600) // copying a name comes all at once, between steps 200 and 450 as the seed has it
}

// Pretraining returns the settings with which a second tiny model learns the Facts by heart.
func Pretraining() []recipe.Override {
	return append(tuning(800), recipe.Set("questions", 64), recipe.Set("optimizer.decay.shape", "linear"))
}

// Simulator returns the settings with which that model then imitates the index.
func Simulator() []recipe.Override {
	return append(tuning(800), recipe.Set("optimizer.learning_rate", 3e-3), recipe.Set("optimizer.decay.shape", "linear"))
}

// Reinforcement returns the settings with which the first then learns what to search for.
func Reinforcement(method recipe.Needs) []recipe.Override {
	return append(shared(
		recipe.Set("steps", 300),
		recipe.Set("questions", 16),
		recipe.Set("samples", 8),
		recipe.Set("optimizer.learning_rate", 1e-3),
		recipe.Set("critic.learning_rate", 2e-3),
		// The questions of one hop are learned first. This keeps a second search alive until the model can tell which need it.
		recipe.Set("loss.kl", 0.15),
		recipe.Set("loss.entropy", 0),
		recipe.Set("judge.kind", judge.Demo),
	), adjustments(method)...)
}

func adjustments(method recipe.Needs) []recipe.Override {
	switch {
	case method.Branching:
		return []recipe.Override{
			// After one search, the questions of one hop push towards answering three times as hard as the others push back.
			// With a weaker KL term, no candidate searches again by the time that the model can tell the two apart.
			recipe.Set("loss.kl", 0.25),
			recipe.Set("lora.rank", 0),
		}
	case method.Simulator:
		return []recipe.Override{
			// REINFORCE learns nothing from a wrong answer. So a quick start, on the easy questions, ends the habit of searching twice
			// for good. Yet the second hop must be learned while noise is rare, and not be unlearned once it is common.
			recipe.Set("loss.kl", 0.07),
			recipe.Set("optimizer.learning_rate", 1.2e-3),
			recipe.Set("optimizer.warm_up", 0.3),
			recipe.Set("optimizer.decay.shape", "linear"),
			recipe.Set("simulator.tuned", true),
			recipe.Set("simulator.temperature", 0.5),
			recipe.Set("simulator.tuned_prompt", "{question} {answer} {quality} {query}"),
			recipe.Set("simulator.useful_prompt", "{query}"),
			recipe.Set("simulator.noisy_prompt", "{answer} {query}"),
			recipe.Set("simulator.reply_tokens", 14),
			recipe.Set("chat.context", 64),
			recipe.Set("chat.corrections", 0),
			recipe.Set("synth.simulator.samples", 2),
			recipe.Set("synth.simulator.second_page", 0.2),
		}
	case method.SelfPlay:
		return []recipe.Override{
			recipe.Set("steps", 180),
			recipe.Set("questions", 8),
			// A task that no solver gets right is never trained on, so a solver that gives up searching twice cannot take it up again.
			// These two keep that habit alive until it has learned which questions need it.
			recipe.Set("samples", 16),
			recipe.Set("loss.kl", 0.25),
			recipe.Set("selfplay.max_empty_steps", 0), // in so small a world the solver soon solves everything
			recipe.Set("episode.tools", "search"),
			recipe.Set("episode.turn_tokens", 32),
			recipe.Set("selfplay.prompt", "propose {document}"),
			recipe.Set("selfplay.proposers", 4),
			recipe.Set("selfplay.seeds_per_task", 2),
			recipe.Set("selfplay.min_searches", 1),
			recipe.Set("selfplay.min_opens", 0),
			recipe.Set("selfplay.full_depth", 2),
		}
	}
	return nil
}

// Native returns the limits that make room for the longer calls of episode.protocol=native.
func Native() []recipe.Override {
	return []recipe.Override{
		recipe.Set("episode.turn_tokens", 32),
		recipe.Set("episode.answer_tokens", 8),
		recipe.Set("episode.context", MaxContext),
	}
}
