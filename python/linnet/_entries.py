"""ONNX Runtime's configuration entries and variables. The library's table says what each does."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from linnet import _core
from linnet.errors import InvalidArgument

if TYPE_CHECKING:
    from linnet._options import SessionOptions

ARENA_SHRINKAGE = "memory.enable_memory_arena_shrinkage"


class Settings(NamedTuple):
    """What a session's entries ask of the engine."""

    data_folder: str | None
    copy_files: int  # as in linnet.h
    share_weights: bool | None
    flush_denormals: bool
    strict_shapes: bool
    no_cpu_fallback: bool
    uses_env_allocators: bool
    provider_options: dict[str, str]


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)


def follow_aliases(options: SessionOptions) -> None:
    """Applies entries such as `session.intra_op_num_threads` to the fields that were not set.

    ONNX Runtime's package passes over these entries, so a bad value is only a warning.
    """
    usual = type(options)()
    for key, text in options._config.items():
        try:
            value = _core.read_alias(key, text)
        except InvalidArgument as error:
            warn([str(error)])
            continue
        field = key.removeprefix("session.").replace("log_id", "logid")
        if value is None or getattr(options, field) != getattr(usual, field):
            continue
        if field == "enable_profiling" and value:
            options.profile_file_prefix = str(value)
        if field == "intra_op_num_threads":
            value = max(int(value), 0)
        setattr(options, field, type(getattr(usual, field))(value))


def follow_model(options: SessionOptions, model: _core.Model) -> None:
    """Applies the options that the model has in its property `ort_config`."""
    given = (options.intra_op_num_threads, bool(options.enable_profiling))
    options.intra_op_num_threads, options.enable_profiling = _core.read_model_config(model, *given)


def wants_model_config(asked: bool | None) -> bool:
    return os.environ.get("ORT_LOAD_CONFIG_FROM_MODEL") == "1" if asked is None else bool(asked)
