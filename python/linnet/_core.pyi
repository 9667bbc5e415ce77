from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, final

def version() -> str: ...
def type_bits(kind: int, /) -> int: ...
def write_profile(path: bytes, steps: list[Any], origin: float, process: int, /) -> None: ...

# Linnet's provider options, the arena's limit, and whether the arena grows exactly.
def translate_cuda_options(given: dict[str, str], /) -> tuple[dict[str, str], int, bool]: ...

# The keeper, address, whether it is writable, DLPack's type, shape, strides and device.
def open_dlpack(
    capsule: object, /
) -> (
    tuple[
        object, int, bool, tuple[int, int, int], tuple[int, ...], tuple[int, ...], tuple[int, int]
    ]
    | None
): ...

@final
class Env:
    def __init__(
        self, idle_seconds: float, cache_folder: bytes | None, cache_limit: int, /
    ) -> None: ...
    def devices(self) -> tuple[list[tuple[Any, ...]], dict[str, str]]: ...
    def unregister(self, provider: Provider, /) -> None: ...
    def share(self, allocator: Allocator, /) -> None: ...

@final
class Provider:
    def __init__(self, env: Env, path: bytes, /) -> None: ...

@final
class Allocator:
    def __init__(
        self,
        env: Env,
        kind: int,
        device: str,
        arena: bool,
        limit: int,
        doubling: bool,
        first_chunk: int,
        /,
    ) -> None: ...
    def stats(self) -> tuple[int, ...]: ...
    def synchronize(self) -> None: ...
    def trim(self) -> None: ...

@final
class Tensor:
    @staticmethod
    def wrap(
        kind: int,
        shape: Sequence[int],
        address: int,
        allocator: Allocator | None,
        owner: object,
        writable: bool,
        /,
    ) -> Tensor: ...
    @staticmethod
    def allocate(kind: int, shape: Sequence[int], allocator: Allocator | None, /) -> Tensor: ...
    @staticmethod
    def from_strings(shape: Sequence[int], texts: list[Any], /) -> Tensor: ...
    @staticmethod
    def from_items(kind: int, items: list[Tensor], /) -> Tensor: ...
    @property
    def writable(self) -> bool: ...
    @property
    def type(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def on_device(self) -> bool: ...
    @property
    def address(self) -> int: ...
    def value(self) -> Any: ...
    def convert(self, kind: int, /) -> Tensor: ...
    def copy_from(self, source: Tensor, /) -> None: ...
    def export(self, code: int, device_type: int, device_id: int, /) -> Any: ...

@final
class Model:
    def __init__(
        self,
        source: str | bytes,
        data_folder: bytes | None,
        files: dict[str, bytes],
        constants: dict[str, Tensor],
        memory_limit: int,
        copy_files: int,
        threads: int,
        required: dict[str, Tensor],
        control: RunControl,
        time_limit: float,
        /,
    ) -> None: ...
    def describe(self) -> dict[str, Any]: ...
    def files(self) -> dict[str, str]: ...
    def is_supported(self) -> bool: ...

class RunControl:
    terminate: bool
    time_limit: float
    def __init__(self) -> None: ...

@final
class Session:
    @staticmethod
    def create(
        model: Model, convert: Callable[[Any, int, str], Tensor], settings: dict[str, Any], /
    ) -> Session | None: ...
    @property
    def device(self) -> str: ...
    @property
    def threads(self) -> int: ...
    def placement(self) -> tuple[Any, ...]: ...
    def synchronize(self) -> None: ...
    def trim(self) -> None: ...
    def input_index(self, name: str, /) -> int: ...
    def output_index(self, name: str, /) -> int: ...
    def run(
        self,
        names: Iterable[str] | None,
        feeds: Mapping[str, Any],
        options: RunControl | None,
        steps: list[Any] | None,
        /,
    ) -> list[Any]: ...
    def run_tensors(
        self,
        names: Iterable[str] | None,
        feeds: Mapping[str, Any],
        options: RunControl | None,
        steps: list[Any] | None,
        targets: Mapping[str, Tensor | Allocator],
        /,
    ) -> list[Tensor]: ...
