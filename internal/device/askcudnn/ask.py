"""Has cuDNN build attention graphs for a card that is only described.

Each line of standard input is a question in JSON, and each line of output its answer. askcudnn.go has both forms.
"""

import json
import sys
from typing import Any

import cudnn

TYPES = {"bf16": cudnn.data_type.BFLOAT16, "f32": cudnn.data_type.FLOAT, "i32": cudnn.data_type.INT32}


def describe(card: dict[str, int]) -> Any:
    """Adds the properties that the cards share, and those that no choice of kernel goes by."""
    shared = {
        "warpSize": 32,
        "maxThreadsPerBlock": 1024,
        "maxBlockSize": [1024, 1024, 64],
        "maxGridSize": [2**31 - 1, 65535, 65535],
        "regsPerBlock": 65536,
        "maxRegistersPerSM": 65536,
        "maxSharedMemoryPerBlock": 49152,
        "reservedSharedMemoryPerBlock": 1024,
        "supportCoopLaunch": 1,
        "driverVer": 13000,
        "deviceName": "described",
    }
    unused = dict.fromkeys(
        ["oversizedSharedMemoryPerBlock", "smCountOrigin", "pciDeviceId", "isTccDriver", "cudaDeviceId"], 0
    )
    return cudnn.create_device_properties(json.dumps(shared | unused | card))


def in_four_axes(array: dict[str, Any]) -> tuple[list[int], list[int]]:
    padding = [1] * (4 - len(array["dims"]))
    return array["dims"] + padding, array["strides"] + padding


def build(card: dict[str, int], call: dict[str, Any], is_deterministic: bool) -> int:
    """Makes the graph as XLA's cuda_dnn.cc does, and returns the bytes of its workspace."""
    graph = cudnn.pygraph(
        io_data_type=cudnn.data_type.BFLOAT16,
        intermediate_data_type=cudnn.data_type.FLOAT,
        compute_data_type=cudnn.data_type.FLOAT,
        sm_version=card["deviceVer"] // 10,
        device_property=describe(card),
    )

    def operand(name: str) -> Any:
        if name not in call:
            return None
        dims, strides = in_four_axes(call[name])
        return graph.tensor(name=name, dim=dims, stride=strides, data_type=TYPES[call[name]["type"]])

    def declare(result: Any, name: str) -> None:
        dims, strides = in_four_axes(call[name])
        result.set_output(True).set_dim(dims).set_stride(strides).set_data_type(TYPES[call[name]["type"]])

    arguments = {name: operand(name) for name in ("q", "k", "v", "bias")} | {
        "attn_scale": call["scale"],
        "use_causal_mask": call["is_causal"],
        "use_padding_mask": "key_lengths" in call,
        "seq_len_q": operand("query_lengths"),
        "seq_len_kv": operand("key_lengths"),
    }
    if "key_pages" in call:
        arguments["paged_attention_k_table"] = operand("key_pages")
        arguments["paged_attention_v_table"] = operand("value_pages")
        arguments["paged_attention_max_seq_len_kv"] = call["key_pages"]["dims"][2] * call["k"]["dims"][2]

    if "d_out" in call:
        given = {"o": operand("out"), "dO": operand("d_out"), "stats": operand("stats")}
        gradients = graph.sdpa_backward(use_deterministic_algorithm=is_deterministic, **given, **arguments)
        for gradient, name in zip(gradients, ("d_q", "d_k", "d_v"), strict=True):
            declare(gradient, name)
    else:
        out, stats = graph.sdpa(generate_stats="stats" in call, **arguments)
        declare(out, "out")
        if "stats" in call:
            declare(stats, "stats")

    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.A])
    graph.check_support()
    graph.build_plans()
    return int(graph.get_workspace_size())


def main() -> None:
    for line in sys.stdin:
        try:
            answer: dict[str, object] = {"workspace": build(**json.loads(line))}
        except (cudnn.cudnnGraphNotSupportedError, RuntimeError, ValueError) as refusal:
            answer = {"refusal": repr(refusal)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
