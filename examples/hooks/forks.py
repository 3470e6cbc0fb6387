"""Token-level credit: an episode's advantage goes mostly to the tokens at which the model was unsure.

forage train ... --set "reward.command=python3 forks.py" --set reward.show=entropies
"""

import json
import statistics
import sys
from typing import Any


def reward_of(episode: dict[str, Any]) -> float:
    at_the_end = sum(part["value"] for part in episode.get("reward", []))
    return float(at_the_end + sum(turn.get("reward", 0) for turn in episode["turns"]))


for line in sys.stdin:  # one group: a question and its episodes
    request = json.loads(line)
    baseline = statistics.mean(map(reward_of, request["episodes"]))
    verdicts = []
    for episode in request["episodes"]:
        entropies = [turn["entropies"] for turn in episode["turns"]]
        usual = statistics.mean(entropy for turn in entropies for entropy in turn)
        advantage = reward_of(episode) - baseline
        verdicts.append(
            {
                # The weights have a mean of 1, so the episode counts as much as it would without them.
                "token_advantages": [[advantage * (e + 0.1) / (usual + 0.1) for e in turn] for turn in entropies],
                "metrics": {"entropy": usual},
            }
        )
    print(json.dumps({"id": request["id"], "episodes": verdicts}), flush=True)
