"""What a session tells about its model, its devices and its runs."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple


@dataclasses.dataclass(frozen=True)
class NodeArg:
    """An input or an output. A free axis is its name, or None. An undeclared shape is empty."""

    name: str
    type: str
    shape: list[int | str | None] = dataclasses.field(hash=False)


@dataclasses.dataclass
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


class OrtEpAssignedNode(NamedTuple):
    name: str
    domain: str
    op_type: str


@dataclasses.dataclass
class OrtEpAssignedSubgraph:
    """One part of a placement, as ONNX Runtime tells it."""

    ep_name: str
    _nodes: list[OrtEpAssignedNode] = dataclasses.field(default_factory=list)

    def get_nodes(self) -> list[OrtEpAssignedNode]:
        return list(self._nodes)


class Step(NamedTuple):
    """One step of a run. `start` is on the clock of `time.monotonic`."""

    name: str
    kernel: str
    shape: tuple[int, ...]
    start: float
    seconds: float
    flops: float


@dataclasses.dataclass(frozen=True)
class SharedWeights:
    held: int  # bytes now, with each weight counted once
    reused: int  # bytes so far that were needed, and found to be held already
