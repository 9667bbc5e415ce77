"""File type detection and OCR, from their makers' wheels."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.zoo import Entry, each, from_wheel
from tools import native

LINES = "The small bird sings", "in the morning, at 6:45.", "Linnet runs ONNX models"


def magika_feeds() -> Iterator[native.Feeds]:
    """The first and last KiB of each file, padded with 256."""
    rows = []
    for name in ("README.md", "src/exec/plan.c", "examples/digits.onnx", "LICENSE"):
        data = list((native.ROOT / name).read_bytes())
        padding = [256] * max(1024 - len(data), 0)
        rows.append(data[:1024] + 2 * padding + data[-1024:])
    yield {"bytes": np.array(rows[:1], np.int32)}
    yield {"bytes": np.array(rows, np.int32)}


def page(lines: tuple[str, ...], width: int, height: int) -> native.Array:
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (width, height), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((6, 4 + 90 * row), line, "black", ImageFont.load_default(30))
    return np.asarray(image, np.float32).transpose(2, 0, 1) / 127.5 - 1


def pages() -> Iterator[native.Feeds]:
    yield {"x": page(LINES, 640, 480)[None]}
    yield {"x": page(LINES, 416, 288)[None]}


def strips(*widths: int) -> Iterator[native.Feeds]:
    for width in widths:
        yield {"x": np.stack([page((line,), width, 48) for line in LINES])}


def rapidocr(file: str) -> functools.partial[Path]:
    return functools.partial(from_wheel, "rapidocr==3.10.0", f"rapidocr/models/{file}.onnx")


ENTRIES = {
    "magika": Entry(
        functools.partial(from_wheel, "magika==1.0.3", "magika/models/standard_v3_3/model.onnx"),
        each(magika_feeds),
    ),
    "rapidocr-detect": Entry(rapidocr("PP-OCRv6_det_small"), each(pages)),
    "rapidocr-orient": Entry(
        rapidocr("ch_ppocr_mobile_v2.0_cls_mobile"), each(lambda: strips(192))
    ),
    "rapidocr-read": Entry(rapidocr("PP-OCRv6_rec_small"), each(lambda: strips(320, 401))),
}
