"""Files from ONNX Runtime's converter to its .ort format."""

from __future__ import annotations

import contextlib
import functools
import io
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from bench import models
from bench.zoo import Entry, each, made, optimized, speech


def convert(source: Path, folder: Path, platform: str = "amd64", style: str = "Fixed") -> Path:
    from onnxruntime.tools import convert_onnx_models_to_ort as converter

    styles = [converter.OptimizationStyle[style]]
    # The converter follows links, and a hub's cache links to names without a suffix.
    copy = Path(shutil.copy(source, folder / "model.onnx"))
    with contextlib.redirect_stdout(io.StringIO()):
        converter.convert_onnx_models_to_ort(copy, folder, styles, target_platform=platform)
    copy.unlink()
    (path,) = folder.glob("*.ort")
    return path


def converted(name: str, source: Callable[[], Path]) -> Path:
    """A file for amd64 suits only processors whose vectors are as wide as this one's."""
    width = 512 if "avx512f" in Path("/proc/cpuinfo").read_text().split() else 256
    return made(f"{name}-{width}", lambda path: convert(source(), path.parent)).with_suffix(".ort")


SOURCES = {
    "mobilenet_v2-ort": Entry(
        functools.partial(models.path_of, "mobilenet_v2"),
        each(lambda: [models.feeds("mobilenet_v2")]),
    ),
    "minilm-ort": Entry(optimized.minilm_export, each(optimized.sentence_feeds)),
    "silero-vad-ort": speech.ENTRIES["silero-vad"],
}

GROUP = "Models in the .ort format"
ENTRIES = {
    name: replace(entry, path=functools.partial(converted, name, entry.path))
    for name, entry in SOURCES.items()
}
