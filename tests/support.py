"""Small models built in place, and ways to judge what Linnet makes of them."""

import os
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper, parser

from tests import rounding
from tests.ports import remote
from tools import native

BUILD = native.BUILD
SANITIZED = BUILD.name == "asan"
CPU_FLAGS = Path("/proc/cpuinfo").read_text().split()
# The tuned kernels give 0 for a gate or a probability below 1e-30, as subnormal numbers are slow.
FLUSHED = 1e-28


def isa(name, flag):
    reason = f"this processor lacks {flag}"
    return pytest.param(name, marks=pytest.mark.skipif(flag not in CPU_FLAGS, reason=reason))


# Only the sanitized build has the stand-in for AVX-512's widths.
WIDE = ["wide"] if SANITIZED else []
ISAS = ["portable", isa("avx2", "avx2"), isa("avx512", "avx512bw"), *WIDE]
if remote.COMMAND:
    ISAS = os.environ["LINNET_REMOTE_ISAS"].split()


def session(model, isa=None, **options):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    if remote.COMMAND:
        return remote.Session(source, isa, **options)
    return native.Session(source, isa=isa, build=BUILD, **options)


def plain_session(model):
    return session(model, plain=True, threads=1)


def ort_session(model):
    """Without its optimiser, whose own mistakes would otherwise become the expected answers."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options)


def text_model(text, opsets='"" : 18'):
    return parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")


def command(*words, program="linnet", env=None, **options):
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=1:exitcode=99", **(env or {})}
    environment.pop("LD_PRELOAD", None)
    line = [BUILD / program, *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, env=environment, **options)


def tensors_in(values, like):
    """Flattens sequences and maps, each of which must have the form of the one in `like`."""
    for value, other in zip(values, like, strict=True):
        if isinstance(other, list):
            yield from tensors_in(value, other)
        elif isinstance(other, dict):
            assert value.keys() == other.keys()
            yield np.array([value[key] for key in other])
        else:
            yield value if value is None else np.asarray(value)


def excess(ours, theirs, tolerance):
    """By how much each element's error exceeds its share of that element."""
    if theirs is None:
        assert ours is None
        return np.zeros(())
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if not rounding.is_float(theirs):
        np.testing.assert_array_equal(
            *(x.astype(float) if "float" in x.dtype.name else x for x in (ours, theirs))
        )
        return np.zeros(())
    floor = max(FLUSHED, float(ml_dtypes.finfo(ours.dtype).smallest_subnormal)) if tolerance else 0
    ours, theirs = ours.astype(float), theirs.astype(float)
    with np.errstate(invalid="ignore", over="ignore"):
        over = abs(ours - theirs) - tolerance * abs(theirs) - floor
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    return np.where(same, 0, np.where(np.isnan(over), np.inf, over))


def assert_close(got, expected, tolerance=1e-5, source=None, start=plain_session):
    """Each element to within `tolerance` of itself; NaN and infinity in the same places.

    Sums may cancel. Given their `source`, a model and its feeds, an element may also be off by
    `tolerance` of its own terms, and by more in a long sum: see rounding.py, which runs copies
    of the model in sessions from `start`."""
    pairs = list(zip(tensors_in(got, expected), tensors_in(expected, expected), strict=True))
    errors = [excess(*pair, tolerance) for pair in pairs]
    over = errors
    samples = rounding.term_sizes(*source, start) if source and tolerance else iter(())
    while any((x > 0).any() for x in over) and (sample := next(samples, None)):
        sizes = [0 if size is None else size for size in tensors_in(sample, expected)]
        over = [
            np.minimum(x, e - tolerance * s) for x, e, s in zip(over, errors, sizes, strict=True)
        ]
    for i, (x, (ours, theirs)) in enumerate(zip(over, pairs, strict=True)):
        at = tuple(map(int, np.unravel_index(x.argmax(), x.shape))) if x.size else ()
        assert not (x > 0).any(), (
            f"{(x > 0).sum()} of {x.size} elements of result {i} are off. At {at}, {ours[at]!s} "
            f"should be {theirs[at]!s}, and is {x[at]:.2g} beyond its tolerance"
            + ("" if source else ". If it is a sum, give assert_close source=(model, feeds)")
        )


def assert_like_plain(got, model, feeds, tolerance=1e-5):
    assert_close(got, plain_session(model).run(feeds), tolerance, (model, feeds))


class Graph:
    """`g.Add(x, 1.0)` adds a node and gives its output. Numbers and arrays become constants."""

    def __init__(self, opset=18, seed=0):
        self.opset, self.rng = opset, np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants = [], [], []
        self.shapes, self.fixed = {}, {}
        self.domains = {"com.microsoft": 1, "ai.onnx.ml": 3}

    def input(self, *shape, dtype=np.float32, declared=True):
        name = f"x{len(self.inputs)}"
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape if declared else None))
        self.shapes[name] = (shape, np.dtype(dtype))
        return name

    def given(self, array):
        """An input that always gets this array."""
        array = np.asarray(array)
        name = self.input(*array.shape, dtype=array.dtype)
        self.fixed[name] = array
        return name

    def random(self, *shape, scale=1.0):
        return np.asarray(self.rng.standard_normal(shape) * scale, np.float32)

    def weights(self, *shape):
        return self.random(*shape, scale=1 / np.sqrt(max(np.prod(shape[1:]), 1)))

    def name_of(self, operand):
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        if array.dtype == np.float64 and not isinstance(operand, np.ndarray | np.generic):
            array = array.astype(np.float32)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __getattr__(self, op_type):
        def add(*operands, outputs=1, **attributes):
            """`domain` names another operator set, whose version is in `self.domains`."""
            names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
            inputs = [self.name_of(operand) for operand in operands]
            self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def size(self, x, axis):
        """One axis of a shape as a vector, the way that exporters write it."""
        return self.Unsqueeze(self.Gather(self.Shape(x), axis), [0])

    def model(self, *outputs):
        ports = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, ports, self.constants)
        used = {"": self.opset} | {n.domain: self.domains[n.domain] for n in self.nodes if n.domain}
        opsets = [helper.make_opsetid(*item) for item in used.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def feeds(self, **sizes):
        feeds = {}
        for name, (shape, dtype) in self.shapes.items():
            values = self.random(*(sizes.get(axis, axis) for axis in shape))
            feeds[name] = np.asarray(values if dtype.kind == "f" else values > -0.5, dtype)
        return feeds | self.fixed


def check(g, *outputs, isa=None, sizes=({},)):
    """Holds Linnet, tuned and plain, to ONNX Runtime. Gives the tuned run's kernels."""
    model = g.model(*outputs)
    tuned, plain, peer = session(model, isa), session(model, plain=True), ort_session(model)
    for some in sizes:
        feeds = g.feeds(**some)
        expected = peer.run(None, feeds)
        assert_close(plain.run(feeds), expected, source=(model, feeds))
        assert_close(tuned.run(feeds), expected, 3e-5, (model, feeds))
    return tuned.kernels(feeds)
