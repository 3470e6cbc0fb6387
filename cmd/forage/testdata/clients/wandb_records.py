"""Usage: wandb_records.py RUN. Prints a line of JSON for each file in which W&B has recorded the run offline."""

import json
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wandb.proto.wandb_internal_pb2 import Record

# The file is a LevelDB log after a short signature. The package has no reader for it, only the records' types.
SIGNATURE_BYTES, BLOCK_BYTES = 7, 32768
HEADER = struct.Struct("<IHB")
WHOLE, LAST = 1, 4


def records(data: bytes) -> Iterator[Any]:
    assert data.startswith(b":W&B")
    at, message = SIGNATURE_BYTES, b""
    while at < len(data):
        room = BLOCK_BYTES - at % BLOCK_BYTES
        if room < HEADER.size:
            at += room
            continue
        _, length, kind = HEADER.unpack_from(data, at)
        at += HEADER.size + length
        message += data[at - length : at]
        if kind in (WHOLE, LAST):
            yield Record.FromString(message)
            message = b""


def values(items: Any) -> dict[str, Any]:
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


for path in sorted(Path(sys.argv[1]).glob("wandb/offline-run-*/*.wandb"), key=lambda path: path.stat().st_mtime_ns):
    found: dict[str, Any] = {"rows": []}
    for record in records(path.read_bytes()):
        match record.WhichOneof("record_type"):
            case "run":
                found |= {"id": record.run.run_id, "name": record.run.display_name}
                found["config"] = values(record.run.config.update)
            case "metric" if record.metric.glob_name == "*":
                found["axis"] = record.metric.step_metric
            case "history":
                row = values(record.history.item)
                found["rows"].append({key: value for key, value in row.items() if not key.startswith("_")})
            case "exit":
                found["finished"] = record.exit.exit_code == 0
    print(json.dumps(found))
