"""ONNX Runtime's flags end a load and a step, and no thread outlives the session."""

import onnx

from tests.ort.support import OURS, THEIRS, build, needs_headers, transcript
from tests.python.test_long_steps import endless_folding
from tests.support import text_model

ENDLESS_STEP = """g (float[1] x) => (float[] y) <int64[3] shape = {1, 1, 6000000}> {
    wide = Expand(x, shape) y = MaxPool <kernel_shape = [3000000]> (wide) }"""
MODEL_LOAD_CANCELED, FAIL = 12, 1


@needs_headers
def test_a_load_and_a_step_are_ended(tmp_path):
    onnx.save(endless_folding(), tmp_path / "load.onnx")
    onnx.save(text_model(ENDLESS_STEP), tmp_path / "step.onnx")
    client = build("stopping_client.c", tmp_path / "client", THEIRS, "-pthread")
    codes = [int(line.rpartition("code ")[2]) for line in transcript(OURS, client, cwd=tmp_path)]
    assert codes == [MODEL_LOAD_CANCELED, FAIL]
