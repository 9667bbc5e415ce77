"""Compiling a model ahead of time, and what a compiled model says of itself."""

from __future__ import annotations

import dataclasses
import enum
import io
import os
from collections.abc import Callable, Sequence
from typing import Any

from linnet import _core
from linnet._environment import Path, default_environment
from linnet._hosting import COMPILES, Compilation, Work
from linnet._options import GraphOptimizationLevel, SessionOptions
from linnet._providers import OrtEpDevice
from linnet._recipe import Recipe, source_of
from linnet._types import whole_number
from linnet._values import OrtValue
from linnet.errors import Fail, InvalidArgument

_PATH, _EMBED = "ep.context_file_path", "ep.context_embed_mode"
_EXTERNAL = "ep.context_model_external_initializers_file_name"


class OrtCompileApiFlags(enum.IntFlag):
    NONE = 0
    ERROR_IF_NO_NODES_COMPILED = 1
    ERROR_IF_OUTPUT_FILE_EXISTS = 2


class OrtCompiledModelCompatibility(enum.IntEnum):
    EP_NOT_APPLICABLE = 0
    EP_SUPPORTED_OPTIMAL = 1
    EP_SUPPORTED_PREFER_RECOMPILATION = 2
    EP_UNSUPPORTED = 3


@dataclasses.dataclass(frozen=True)
class OrtExternalInitializerInfo:
    """Where a weight's bytes lie. The path is relative to the model."""

    filepath: str
    file_offset: int
    byte_size: int


Locator = Callable[
    [str, OrtValue, OrtExternalInitializerInfo | None], OrtExternalInitializerInfo | None
]


def _calling(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise Fail(f"{type(error).__name__}: {error}") from error


class ModelCompiler:
    """Writes a model in which each part that a plugin compiled is an EPContext node.

    `get_initializer_location_func(name, value, None)` may write a weight to a file itself and
    return where, or return None to keep it in the model.
    """

    def __init__(
        self,
        sess_options: SessionOptions,
        input_model_path_or_bytes: Path | bytes,
        embed_compiled_data_into_model: bool = False,
        external_initializers_file_path: Path | None = None,
        external_initializers_size_threshold: int = 1024,
        flags: int = OrtCompileApiFlags.NONE,
        graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_DISABLE_ALL,
        get_initializer_location_func: Locator | None = None,
    ) -> None:
        if input_model_path_or_bytes in ("", b""):
            raise InvalidArgument("the model to compile is empty")
        if external_initializers_file_path and get_initializer_location_func:
            raise InvalidArgument("give a file for the weights or a function, and not both")
        self._source = source_of(input_model_path_or_bytes)
        self._options = sess_options._for_session()
        self._options.graph_optimization_level = graph_optimization_level
        self._options._config |= {COMPILES: "1", _EMBED: str(int(embed_compiled_data_into_model))}
        if external_initializers_file_path:
            self._options._config[_EXTERNAL] = os.fsdecode(external_initializers_file_path)
        self._flags = whole_number("flags", flags, 32)
        self._least = whole_number("the size threshold", external_initializers_size_threshold)
        self._locate = get_initializer_location_func

    def _place(self, name: str, tensor: _core.Tensor) -> tuple[bytes, int] | None:
        assert self._locate
        where = _calling(self._locate, name, OrtValue(tensor), None)
        if where is None:
            return None
        return os.fsencode(where.filepath), whole_number("a file's offset", where.file_offset)

    def _compile(self, entries: dict[str, str], write: Callable[[bytes], object] | None) -> None:
        if isinstance(self._source, str) and not os.path.exists(self._source):
            raise InvalidArgument(f"{self._source}: there is no such model to compile")
        options = self._options._for_session()
        options._config |= entries
        place = self._place if self._locate else None
        work = Work(True, Compilation(self._flags, self._least, place, write))
        Recipe(self._source, options, [], default_environment(), provider_fallback=False).build(
            work=work
        )

    def compile_to_file(self, output_model_path: Path | None = None) -> None:
        """By default `model.onnx` gives `model_ctx.onnx`."""
        if output_model_path == "":
            raise InvalidArgument("the path of the compiled model is empty")
        entries = {} if output_model_path is None else {_PATH: os.fsdecode(output_model_path)}
        self._compile(entries, None)

    def compile_to_stream(self, write_function: Callable[[bytes], object]) -> None:
        self._compile({}, lambda data: _calling(write_function, data))

    def compile_to_bytes(self) -> bytes:
        stream = io.BytesIO()
        self._compile({}, stream.write)
        return stream.getvalue()

    def set_ep_context_binary_information(self, output_directory: Path, model_name: str) -> None:
        """Says where plugins put their own files, for a model that is not compiled to a file."""
        folder = os.fsdecode(output_directory)
        if not folder or not model_name:
            raise InvalidArgument("the folder and the model's name must not be empty")
        self._options._config[_PATH] = os.path.join(folder, model_name)

    def set_ep_context_data_write_func(self, write_func: Callable[[str, Any], object]) -> None:
        """Only plugins would call it, and here they cannot, so compiling with one is refused."""
        self._options._has_context_callback = True

    def clear_ep_context_data_write_func(self) -> None:
        self._options._has_context_callback = False


def get_compatibility_info_from_model(model_path: Path | bytes, ep_type: str) -> str | None:
    """What that provider noted in a model that it compiled."""
    recipe = Recipe(source_of(model_path), SessionOptions(), [], default_environment())
    return recipe.load().metadata.custom_metadata_map.get(f"ep_compatibility_info.{ep_type}")


def get_compatibility_info_from_model_bytes(model_data: Any, ep_type: str) -> str | None:
    return get_compatibility_info_from_model(bytes(memoryview(model_data)), ep_type)


def get_model_compatibility_for_ep_devices(
    ep_devices: Sequence[OrtEpDevice], compatibility_info: str
) -> OrtCompiledModelCompatibility:
    """Asks the devices' plugin whether it can run a model with that note."""
    if len({device.ep_name for device in ep_devices}) != 1:
        raise InvalidArgument("expected one or more devices of one execution provider")
    plugins = default_environment()._plugin_devices()
    found = [plugins[name] for d in ep_devices if (name := d.linnet_device.name) in plugins]
    if not found:
        return OrtCompiledModelCompatibility.EP_NOT_APPLICABLE
    indices = [int(device.name.rpartition(":")[2]) for device in found]
    answer = _core.compatibility(found[0].provider, indices, compatibility_info)
    return OrtCompiledModelCompatibility(answer)
