"""What a session asks of the code that it shares with libonnxruntime: custom operators, plugins,
saving, profiles and the log."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from linnet import _core, _logging
from linnet._environment import Environment, Path

if TYPE_CHECKING:
    from linnet._options import SessionOptions

COMPILES = "ep.context_enable"


class OperatorLibrary:
    """A library of custom operators. A pickle has only its path."""

    def __init__(self, path: Path, config: Mapping[str, str]) -> None:
        name = os.fsdecode(path)
        # A bare name is looked for in the system's folders.
        self._arguments = os.path.abspath(name) if os.path.dirname(name) else name, dict(config)
        self.native = _core.OperatorLibrary(os.fsencode(self._arguments[0]), self._arguments[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return OperatorLibrary, self._arguments


@dataclasses.dataclass
class Compilation:
    """What a ModelCompiler adds to the entries of its options."""

    flags: int
    least_external: int
    place: Callable[[str, _core.Tensor], tuple[bytes, int] | None] | None
    write: Callable[[bytes], object] | None


@dataclasses.dataclass
class Work:
    """What one build of a session does besides."""

    saves: bool = False  # the options' optimised or compiled model
    compilation: Compilation | None = None
    profile: _core.Profile | None = None

    def start_profile(self, options: SessionOptions) -> None:
        if options.enable_profiling and not self.profile:
            self.profile = _core.Profile(os.fsencode(options.profile_file_prefix))

    @contextlib.contextmanager
    def span(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        if self.profile:
            self.profile.span(name, time.monotonic() - start)


@dataclasses.dataclass
class Request:
    """As linnet_ort_request."""

    path: bytes | None
    config: dict[str, str]
    libraries: list[_core.OperatorLibrary]
    has_plugins: bool
    log_level: int
    log_id: str
    optimized_path: bytes | None
    compilation: Compilation | None


def _plugin_entries(env: Environment, provider_options: Mapping[str, str]) -> dict[str, str]:
    """A plugin reads its options among the session's entries."""
    entries = {}
    for device in env._plugin_devices().values():
        for name, value in provider_options.items():
            provider, _, key = name.partition(".")
            if provider == device.name.partition(":")[0]:
                is_entry = key.startswith(("ep.", "session."))
                entries[key if is_entry else f"ep.{device.ep_name.lower()}.{key}"] = value
    return entries


def request_for(
    source: str | bytes,
    options: SessionOptions,
    env: Environment,
    provider_options: Mapping[str, str],
    work: Work,
) -> Request | None:
    """None if the engine alone will do."""
    config = options._config | _plugin_entries(env, provider_options)
    if not work.saves:
        config.pop(COMPILES, None)
    target = options.optimized_model_filepath if work.saves else None
    request = Request(
        os.fsencode(source) if isinstance(source, str) else None,
        config,
        [library.native for library in options._libraries],
        bool(env._plugin_devices()),
        _logging.level_for(options.log_severity_level),
        options.logid,
        os.fsencode(target) if target else None,
        work.compilation,
    )
    is_heard = request.log_level <= _logging.INFO
    is_saved = target or config.get(COMPILES) == "1"
    return request if request.libraries or request.has_plugins or is_heard or is_saved else None
