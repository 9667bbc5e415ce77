"""ONNX Runtime's offline tools and onnxruntime-extensions, unchanged, under linnet.compat."""

import collections
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
import transformers

import linnet
from bench import zoo
from tests.support import ort_session
from tools.native import BUILD

LAUNCHERS = {"theirs": [], "ours": ["-m", "linnet.compat"]}
IDS = np.arange(14).reshape(2, 7)
FEEDS = {"input_ids": IDS, "attention_mask": np.int64(IDS != 13), "token_type_ids": IDS % 2}


def output_of(side, code, *words, path=(), cwd=None):
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [BUILD / "python", *path]))}
    line = [sys.executable, *LAUNCHERS[side], "-c", code, *map(str, words)]
    done = subprocess.run(line, capture_output=True, text=True, env=env, cwd=cwd)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout + done.stderr


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
        config = transformers.BertConfig(
            vocab_size=50, num_hidden_layers=2, attn_implementation="eager", **sizes
        )
        self.bert = transformers.BertModel(config)

    def forward(self, ids, mask, types):
        return self.bert(input_ids=ids, attention_mask=mask, token_type_ids=types)[0]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("bert") / "bert.onnx"
    torch.onnx.export(
        Encoder().eval(),
        tuple(map(torch.from_numpy, FEEDS.values())),
        path,
        input_names=list(FEEDS),
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in FEEDS},
        opset_version=17,
        dynamo=False,
    )
    return path


TOOLS = """
import sys
from onnxruntime.quantization import quant_pre_process, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
model, side = sys.argv[1:]
fused = optimize_model(model, "bert", num_heads=2, hidden_size=32, opt_level=1)
fused.save_model_to_file(f"{side}_fused.onnx")
quant_pre_process(model, f"{side}_ready.onnx", skip_symbolic_shape=True)
quantize_dynamic(f"{side}_ready.onnx", f"{side}_small.onnx")
"""


def counts(path, wanted):
    nodes = onnx.load(path).graph.node
    return collections.Counter(node.op_type for node in nodes if wanted(node))


def test_the_optimiser_and_the_quantiser_find_the_same_work(bert, tmp_path):
    for side in LAUNCHERS:
        assert "Optimization Failed" not in output_of(side, TOOLS, bert, side, cwd=tmp_path)
    for name, wanted in (
        ("fused", lambda node: node.domain),
        ("small", lambda node: node.op_type == "MatMulInteger"),
    ):
        theirs, ours = (counts(tmp_path / f"{side}_{name}.onnx", wanted) for side in LAUNCHERS)
        assert theirs and ours == theirs
    expected = ort_session(bert).run(None, FEEDS)
    for name in ("ours_fused.onnx", "ours_ready.onnx"):
        for session in (ort_session(tmp_path / name), linnet.InferenceSession(tmp_path / name)):
            kinds = {port.name: port.type[7:-1] for port in session.get_inputs()}
            feeds = {name: value.astype(kinds[name]) for name, value in FEEDS.items()}
            np.testing.assert_allclose(session.run(None, feeds), expected, atol=1e-4)


PROFILE = """
import sys, numpy as np, onnxruntime
from onnxruntime.transformers import profile_result_processor as reader
options = onnxruntime.SessionOptions()
options.enable_profiling = True
session = onnxruntime.InferenceSession(sys.argv[1], options)
session.run(None, {port.name: np.ones((1, 5), np.int64) for port in session.get_inputs()})
path = session.end_profiling()
print(*reader.process_results(path, reader.parse_arguments(["-i", path])), sep="\\n")
"""


def test_the_profile_reader_makes_its_tables(bert, tmp_path):
    tables = output_of("ours", PROFILE, bert, cwd=tmp_path)
    assert "Grouped by provider + operator" in tables and "CPU     \tLayerNormalization" in tables


EXTENSIONS = """
import numpy as np, onnx, onnxruntime
from onnxruntime_extensions import PyCustomOpDef, PyOrtFunction, get_library_path, onnx_op

@onnx_op(op_type="Twice", inputs=[PyCustomOpDef.dt_float], outputs=[PyCustomOpDef.dt_float])
def twice(x):
    return 2 * x

model = onnx.parser.parse_model('''
    <ir_version: 10, opset_import: ["": 20, "ai.onnx.contrib": 1]>
    g (string[N] text, float[N] x) => (int64[M] ids, string[N] upper, float[N] y) {
        ids, kinds, mask = ai.onnx.contrib.BertTokenizer <vocab_file = "words"> (text)
        upper = ai.onnx.contrib.StringUpper (text)
        y = ai.onnx.contrib.Twice (x)
    }''')
model.graph.node[0].attribute[0].s = b"[PAD]\\n[UNK]\\n[CLS]\\n[SEP]\\n[MASK]\\nsmall\\nbird\\n##s"
model.graph.node[0].output.append("offsets")
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(get_library_path())
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
show = lambda arrays: print([(a.tolist(), a.dtype.name) for a in arrays])
show(session.run(None, {"text": np.array(["Small birds sing"]), "x": np.float32([4])}))
show(PyOrtFunction.from_customop("SegmentExtraction")(np.int64([[0, 1, 1, 2]])))
try:
    session.run(None, {"text": np.array(["a", "b", "c"]), "x": np.float32([1, 2, 3])})
except Exception as error:
    print(type(error).__name__)
"""


def test_onnxruntime_extensions_gives_the_same_answers():
    folder = zoo.wheels("onnxruntime-extensions==0.15.2")
    theirs, ours = (output_of(s, EXTENSIONS, path=[folder]).splitlines()[:3] for s in LAUNCHERS)
    assert "[2, 5, 6, 7, 1, 3]" in theirs[0] and ours == theirs
