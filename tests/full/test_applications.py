"""magika and rapidocr as published, under linnet.compat and on ONNX Runtime."""

import json

import numpy as np
import pytest
from PIL import Image

from bench.zoo import documents
from tests.package.support import python
from tools.native import ROOT

REPORT = """
import json, onnxruntime
print(json.dumps([onnxruntime.InferenceSession.__module__.split(".")[0], answers]))
"""
MAGIKA = """
import magika, sys
answers = [(r.output.label, r.score) for r in magika.Magika().identify_paths(sys.argv[1:])]
"""
RAPIDOCR = """
import rapidocr, sys
read = rapidocr.RapidOCR()
answers = [(r.txts, r.boxes.tolist(), r.scores) for r in map(read, sys.argv[1:])]
"""


def on_both(folder, program, *words):
    (script := folder / "app.py").write_text(program + REPORT)
    for runtime, before in (("linnet", ["-m", "linnet.compat"]), ("onnxruntime", [])):
        done = python(*before, script, *words, cwd=folder)
        assert done.returncode == 0, done.stderr
        used, answers = json.loads(done.stdout.splitlines()[-1])
        assert used == runtime
        yield answers


def test_magika(tmp_path):
    names = "README.md Makefile CMakeLists.txt pyproject.toml LICENSE cli/main.c cli/page/page.js"
    names += " cli/page/page.css tools/install.sh tools/native.py examples/digits.onnx build/linnet"
    ours, theirs = on_both(tmp_path, MAGIKA, *(ROOT / name for name in names.split()))
    assert {"markdown", "c", "python", "elf"} <= {label for label, _ in ours}
    assert ours == [[label, pytest.approx(score, abs=1e-4)] for label, score in theirs]


def test_rapidocr(tmp_path):
    pixels = (documents.page(documents.LINES, 640, 300).transpose(1, 2, 0) + 1) * 127.5
    image = Image.fromarray(pixels.round().astype(np.uint8))
    angles = (0, 4, 180)
    for angle in angles:
        image.rotate(angle, Image.BICUBIC, True, fillcolor="white").save(tmp_path / f"{angle}.png")
    ours, theirs = on_both(tmp_path, RAPIDOCR, *(f"{angle}.png" for angle in angles))
    assert documents.LINES[0] in ours[0][0]
    for (texts, boxes, scores), expected in zip(ours, theirs, strict=True):
        assert (texts, scores) == (expected[0], pytest.approx(expected[2], abs=1e-4))
        # Boxes come from a threshold on a million scores. One that ties can move a corner a pixel.
        np.testing.assert_allclose(boxes, expected[1], rtol=0, atol=1)
