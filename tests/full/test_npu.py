"""The benchmark models at full size, and ONNX's own cases, on the NPU's test driver."""

import numpy as np
import pytest

import linnet
from bench import models, zoo
from bench.zoo import quantized
from tests.cuda.test_full import plain_cases
from tests.networks import network
from tests.npu.conftest import driver  # noqa: F401 (every test uses it)
from tests.npu.support import NPU_TOLERANCE, ON_NPU, assert_whole, load, standin_only
from tests.support import assert_close, session
from tools import native

KNOWN = {
    # OpenVINO's CPU plugin gives a finite ReduceMax for a row of minus infinities.
    "test_attention_23_boolmask_fullymasked_row_nan_robustness_expanded",
    "test_attention_23_fullymasked_qk_matmul_output_mode3_zero_expanded",
    "test_attention_24_fullymasked_qk_matmul_output_mode3_zero_expanded",
    "test_attention_24_qk_matmul_output_mode3_softmax_precision_expanded",
    "test_attention_4d_causal_nonpad_negative_offset_structural_empty_expanded",
    "test_attention_causal_boolmask_nan_robustness_expanded",
    # FakeQuantize rounds a tie after adding the zero point, and ONNX before.
    "test_quantizelinear_uint16 with constants",
}
# OpenVINO's CPU plugin computes these through 1 + x or 1 - x, so near 0 their error is absolute.
ABSOLUTE = ("test_erf", "test_mish", "test_logsoftmax_small_log_probability_float32")


@pytest.mark.parametrize("exporter", models.EXPORTERS)
@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v2", "minilm"])
def test_a_benchmark_model_runs_whole_and_agrees_with_the_cpu(name, exporter, tmp_path):
    path, feeds = models.path_of(name, exporter), models.feeds(name, 2, 128, padded=True)
    sizes = {"batch": 2} if "input" in feeds else {"batch": 2, "sequence": 128}
    (expected,) = session(path).run(feeds)
    # The second load is from the cache.
    for _ in range(2):
        ours = load(path, tmp_path, fixed_dims=sizes)
        assert_whole(ours)
        error = native.relative_error(*ours.run(None, feeds), expected)
        print(name, exporter, f"{error:.1e}")
        assert error <= (NPU_TOLERANCE if ON_NPU else 1e-4)
    (entry,) = tmp_path.glob("npu/*")
    entry.unlink()


@standin_only
def test_every_case_of_onnx_that_is_claimed_agrees_with_the_cpu():
    claimed, wrong = 0, {}
    for name, model, feeds in plain_cases():
        try:
            expected = session(model, plain=True, threads=1).run(feeds)
        except native.LinnetError:
            continue
        try:
            ours = load(model, devices="npu")
            claimed += 1
            got = ours.run(None, {port.name: feeds[port.name] for port in ours.get_inputs()})
            is_narrow = any(x.dtype == "float16" for x in [*feeds.values(), *expected])
            if name.startswith(ABSOLUTE) and not is_narrow:
                np.testing.assert_allclose(got[0], expected[0], 1e-5, 1e-6, strict=True)
            else:
                assert_close(got, expected, 3e-3 if is_narrow else 1e-4, (model, feeds))
        except (linnet.Error, AssertionError) as error:
            if "need the CPU" not in str(error):
                wrong[name] = " ".join(str(error).split())[:300]
    print(f"{claimed} claimed", *wrong.items(), sep="\n")
    assert claimed > 1000 and wrong.keys() <= KNOWN


def text(length):
    ids = np.random.default_rng(length).integers(1000, 20000, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


MINILMS = {
    **{exporter: lambda e=exporter: models.path_of("minilm", e) for exporter in models.EXPORTERS},
    "published": quantized.float_minilm,
    "4 bits": zoo.entries()["minilm-q4"].path,
}


@standin_only
@pytest.mark.parametrize("name", MINILMS)
def test_minilm_serves_200_lengths_with_few_compiles(name, driver):  # noqa: F811
    path = MINILMS[name]()
    ours, cpu = load(path, devices="npu"), session(path)
    lengths = np.random.default_rng(0).permutation(
        np.arange(1, 513 if name == "published" else 201)
    )
    for length in lengths[:200]:
        feeds = {port.name: text(length)[port.name] for port in ours.get_inputs()}
        assert native.relative_error(*ours.run(None, feeds), *cpu.run(feeds)) < 1e-4
    compiles, runs = driver.counts("compile", "execute")
    print(name, compiles, "compiles")
    assert compiles <= 8 and runs == 200


@standin_only
@pytest.mark.parametrize("name", ["minilm-lengths", "minilm-q4", "t5-encoder", "whisper-encoder"])
def test_with_float16_rounding_a_network_is_near_the_cpu(name, driver):  # noqa: F811
    driver.set(float16=1)
    path, feeds, sizes = network(name)
    if "attention_mask" in feeds:
        feeds["attention_mask"][:, -3:] = 0
    ours = load(path, fixed_dims=sizes)
    assert_whole(ours)
    error = zoo.distance(ours.run(None, feeds), session(path).run(feeds))
    print(name, f"{error:.1e}", ours.placement().notes)
    assert error <= 2e-2 and (error > 1e-5 or "float16" in ours.placement().notes[0])


@pytest.mark.parametrize(
    "name", ["minilm-quantized", "mobilenet_v2-qoperator", "resnet50-qoperator"]
)
def test_a_quantized_network_is_as_near_its_original_as_on_the_cpu(name):
    path, feeds, sizes = network(name)
    ours, original = (
        load(path, fixed_dims=sizes),
        session(zoo.entries()[name].original()).run(feeds),
    )
    assert_whole(ours)
    errors = [
        zoo.distance(got, original) for got in (ours.run(None, feeds), session(path).run(feeds))
    ]
    print(name, errors)
    assert errors[0] <= 1.25 * errors[1]
