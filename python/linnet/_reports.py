"""What a session tells about its model, its devices and its runs."""

from __future__ import annotations

import dataclasses
import json
import os
import time
from collections.abc import Iterable
from typing import NamedTuple


@dataclasses.dataclass(frozen=True)
class NodeArg:
    """An input or an output. A free axis is its name, or None. An undeclared shape is empty."""

    name: str
    type: str
    shape: list[int | str | None] = dataclasses.field(hash=False)


@dataclasses.dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    producer_version: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]
    ir_version: int
    opset: int
    operators: dict[str, int]
    weight_bytes: int


class NodePlacement(NamedTuple):
    """`declined` has each device that was preferred to this one, and its reason."""

    name: str
    op_type: str
    device: str
    part: int
    declined: dict[str, str]


class Placement(NamedTuple):
    """`fallback_count` nodes are on the CPU although another device was preferred."""

    nodes: list[NodePlacement]
    part_count: int
    fallback_count: int
    notes: list[str]


class Step(NamedTuple):
    """One step of a run. `start` is on the clock of `time.monotonic`."""

    name: str
    kernel: str
    shape: tuple[int, ...]
    start: float
    seconds: float
    flops: float


def write_profile(prefix: str, steps: Iterable[Step], origin: float) -> str:
    """Writes a trace, with the fields that readers of ONNX Runtime's look for, to a new file."""
    events = [
        {
            "cat": "Node",
            "name": f"{step.name}_kernel_time",
            "ph": "X",
            "pid": os.getpid(),
            "tid": 0,
            "ts": round(1e6 * (step.start - origin), 3),
            "dur": round(1e6 * step.seconds, 3),
            "args": {"op_name": step.kernel, "output_shape": step.shape},
        }
        for step in steps
    ]
    path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{time.time_ns() % 10**9:09}.json"
    with open(path, "x", encoding="utf-8") as file:
        json.dump(events, file)
    return path
