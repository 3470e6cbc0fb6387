package world

import "github.com/forage/forage/train/recipe"

// shared fits the protocol to the tiny model's vocabulary, and the engine to its size.
func shared(own ...recipe.Override) []recipe.Override {
	return append([]recipe.Override{
		recipe.Set("episode.prompt", "{question}"),
		recipe.Set("episode.observation", " <information> {passages} </information>"),
		recipe.Set("episode.passage", "{text}"),
		recipe.Set("episode.reminder", " again"),
		recipe.Set("episode.forced_answer", " <answer>"),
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

// WarmStart returns the settings with which the tiny model imitates the teacher.
func WarmStart() []recipe.Override {
	return shared(
		recipe.Set("recipe", recipe.Supervised),
		recipe.Set("steps", 400),
		recipe.Set("questions", 32),
		recipe.Set("optimizer.learning_rate", 6e-3),
	)
}

// Reinforcement returns the settings with which it then learns what to search for.
func Reinforcement() []recipe.Override {
	return shared(
		recipe.Set("steps", 300),
		recipe.Set("questions", 16),
		recipe.Set("samples", 8),
		recipe.Set("optimizer.learning_rate", 5e-4),
		recipe.Set("critic.learning_rate", 2e-3),
		recipe.Set("loss.kl", 0.05),
		recipe.Set("loss.entropy", 0),
	)
}
