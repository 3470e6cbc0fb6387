"""Sends a run's curves to Weights & Biases. Needs `pip install wandb`, and `wandb login` or WANDB_MODE=offline.

forage train ... --set "log.command=python3 wandb_logger.py"
FORAGE_RUN=runs/a python3 wandb_logger.py < runs/a/metrics.jsonl
"""

import itertools
import json
import os
import sys
from pathlib import Path

import wandb
import yaml

folder = Path(os.environ["FORAGE_RUN"]).resolve()
config = Path(os.environ.get("FORAGE_RUN_CONFIG", folder / "config.yaml"))
steps_done = int(os.environ.get("FORAGE_STEPS_DONE", "0"))

# A resumed run finds its id here. A fork does not, and so becomes a run of its own.
id_file = folder / "wandb-id"
known_id = id_file.read_text().strip() if id_file.exists() else None

with wandb.init(
    project=os.environ.get("WANDB_PROJECT", "forage"),
    name=os.environ.get("WANDB_NAME", folder.name),
    dir=os.environ.get("WANDB_DIR", folder),
    id=known_id,
    resume="allow",
    config=yaml.safe_load(config.read_text()),
    allow_val_change=True,  # a resumed run may have more steps
) as run:
    id_file.write_text(run.id)
    # W&B drops a row whose own step goes back, as after a rollback. So that counts rows, and curves go by "step".
    run.define_metric("*", step_metric="step")
    with (folder / "metrics.jsonl").open() as log:
        earlier = [] if known_id else list(itertools.islice(log, steps_done))  # such as those of a fork's parent
    for line in itertools.chain(earlier, sys.stdin):
        run.log(json.loads(line))
