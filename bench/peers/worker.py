"""What every peer shares: its job, and taking turns as bench/internal/race asks."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

JOB: dict[str, Any] = json.loads(Path(sys.argv[1]).read_text())
ON_GPU = JOB["device"] == "cuda"
IN_BFLOAT16 = JOB["precision"] == "bfloat16"

# Libraries print to standard output too, so the replies get a descriptor of their own.
_replies = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)


def reply(seconds: float, device_bytes: int = 0) -> bool:
    """Report the set-up or the last turn, and wait. Return whether there is another turn."""
    print(json.dumps({"seconds": seconds, "device_bytes": device_bytes}), file=_replies)
    return bool(sys.stdin.readline())


def serve(
    run: Callable[[], object],
    before: Callable[[], object] = lambda: None,
    settle: Callable[[], int] = lambda: 0,
) -> None:
    """Time run at each turn. before is not timed; settle waits for the device and returns its peak memory."""
    seconds = 0.0
    while reply(seconds, settle()):
        before()
        settle()
        start = time.perf_counter()
        run()
        settle()
        seconds = time.perf_counter() - start
