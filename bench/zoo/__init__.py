"""Real models. Each module here has `ENTRIES`, for the full tests and the benchmark."""

from __future__ import annotations

import importlib
import logging
import pkgutil
import shutil
import subprocess
import sys
import warnings
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tools import native

CACHE = native.ROOT / ".cache" / "zoo"

Run = Callable[[native.Feeds], list[Any]]


def distance(got: Any, expected: Any) -> float:
    """Relative L2 error for floats. Anything else must be equal."""
    if isinstance(expected, dict):
        if got.keys() != expected.keys():
            return float("inf")
        return distance(np.array([got[key] for key in expected]), np.array([*expected.values()]))
    if isinstance(expected, list):
        pairs = zip(got, expected, strict=True)
        return float(np.max([0.0, *(distance(*pair) for pair in pairs)]))
    if got.dtype.kind == expected.dtype.kind == "f":
        return native.relative_error(got, expected)
    return 0.0 if np.array_equal(got, expected) else float("inf")


@dataclass(frozen=True)
class Entry:
    """`use` makes the calls that an application would, feeding back whatever it needs to."""

    path: Callable[[], Path]
    use: Callable[[Run], object]
    # For a model that rounds its activations, the float32 one that it was made from.
    original: Callable[[], Path] | None = None
    # Of one call's outputs, from ONNX Runtime's.
    error: Callable[[list[Any], list[Any]], float] = distance
    # The row of the benchmark's summary that it counts towards. Default: its module's GROUP.
    group: str = ""
    # Linnet's provider options.
    options: dict[str, str] | None = None

    def record(self, run: Run) -> list[tuple[native.Feeds, list[Any]]]:
        calls: list[tuple[native.Feeds, list[Any]]] = []

        def recording(feeds: native.Feeds) -> list[Any]:
            calls.append((dict(feeds), run(feeds)))
            return calls[-1][1]

        self.use(recording)
        return calls

    def worst_error(self, ours: Run, peer: Run) -> float:
        """Each runtime is fed its own state, so that errors can build up."""
        pairs = zip(self.record(ours), self.record(peer), strict=True)
        return float(np.max([self.error(got, expected) for (_, got), (_, expected) in pairs]))


def each(make: Callable[[], Iterable[native.Feeds]]) -> Callable[[Run], object]:
    """A `use` for calls that do not depend on one another."""
    return lambda run: [run(feeds) for feeds in make()]


def made(name: str, make: Callable[[Path], object]) -> Path:
    """The file that `make` writes on first use. Other files may lie beside it."""
    folder = CACHE / name
    if not folder.exists():
        partial = CACHE / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        logging.disable(logging.WARNING)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            make(partial / "model.onnx")
        partial.rename(folder)
    return folder / "model.onnx"


def from_hub(repository: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, file))


def wheels(*requirements: str) -> Path:
    """A folder where these packages are unpacked, and not installed."""

    def unpack(path: Path) -> None:
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--dest", str(path.parent)]
        subprocess.run(
            [sys.executable, "-m", "pip", "download", *options, *requirements], check=True
        )
        for wheel in list(path.parent.glob("*.whl")):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(path.parent)
            wheel.unlink()

    return made(requirements[0].replace("==", "-"), unpack).parent


def from_wheel(requirement: str, file: str) -> Path:
    return wheels(requirement) / file


def entries() -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for name in (module.name for module in pkgutil.iter_modules(__path__)):
        module = importlib.import_module(f"{__name__}.{name}")
        group = getattr(module, "GROUP", "Real models")
        for label, entry in module.ENTRIES.items():
            found[label] = replace(entry, group=entry.group or group)
    return found
