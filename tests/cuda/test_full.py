"""The benchmark models and ONNX's own cases.

On the stand-ins they take minutes, so they run only on a GPU or if LINNET_FULL is 1.
"""

import os
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from bench import models
from tests.cuda.support import ON_GPU, apart, on_gpu
from tests.support import assert_close, session
from tools import native

pytestmark = pytest.mark.skipif(
    not ON_GPU and os.environ.get("LINNET_FULL") != "1", reason="make test-full runs it"
)
SLOW = "(direct)", "(general)"
PRECISIONS = [({}, 1e-4), ({"tf32": 1}, 1e-2), ({"fp16": 1}, 1e-2)]


@pytest.mark.parametrize("exporter", models.EXPORTERS)
@pytest.mark.parametrize("name", ["mobilenet_v2", "resnet50", "minilm", "bert_base"])
def test_a_benchmark_model_runs_whole_and_agrees_with_the_cpu(name, exporter):
    path = apart(models.path_of, name, exporter)
    sizes = [(1, 128), (3, 37), (32, 128)] if ON_GPU else [(1, 19)]
    samples = [models.feeds(name, *size, padded=True) for size in sizes]
    answers = list(map(session(path).run, samples))
    for options, most in PRECISIONS:
        ours = on_gpu(path, **options, kernels="auto" if ON_GPU else "libraries")
        for feeds, (expected,) in zip(samples, answers, strict=True):
            errors = [
                native.relative_error(*ours.run(feeds), expected) for _ in range(1 + 2 * ON_GPU)
            ]
            print(name, exporter, options, expected.shape, f"{max(errors):.1e}")
            assert max(errors) <= most
        assert not ON_GPU or not any(slow in step for step in ours.kernels(feeds) for slow in SLOW)


def with_constants(model, feeds):
    """All inputs but the first become constants, as weights and axes mostly are."""
    result = onnx.ModelProto.FromString(model.SerializeToString())
    for port in result.graph.input[1:]:
        result.graph.initializer.append(numpy_helper.from_array(feeds[port.name], port.name))
    del result.graph.input[1:]
    return result


def plain_cases():
    from onnx.backend.test.case import node

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases()
    for case in cases:
        inputs = case.data_sets[0][0]
        if all(isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biuf" for x in inputs):
            ports = zip(case.model.graph.input, inputs, strict=False)
            feeds = {port.name: np.asarray(x) for port, x in ports}
            yield case.name, case.model, feeds
            yield f"{case.name} with constants", with_constants(case.model, feeds), feeds


def test_every_case_of_onnx_that_is_claimed_agrees_with_the_cpu():
    claimed, wrong = 0, []
    for name, model, feeds in plain_cases():
        try:
            expected = session(model, plain=True).run(feeds)
        except native.LinnetError:
            continue
        try:
            ours = on_gpu(model)
            claimed += 1
            is_narrow = any(x.dtype == np.float16 for x in feeds.values())
            for _ in range(2):
                assert_close(ours.run(feeds), expected, 3e-3 if is_narrow else 1e-4, (model, feeds))
        except (native.LinnetError, AssertionError) as error:
            if "need the CPU" not in str(error):
                wrong.append(f"{name}: {' '.join(str(error).split())[:300]}")
    print(f"{claimed} claimed", *wrong, sep="\n")
    assert claimed > 1000 and not wrong
