"""ONNX Runtime's configuration entries and variables, in Python."""

import os
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import linnet
from linnet import _ort, errors
from tests.support import text_model

SCALE = "g (float[n] x) => (float[n] y) <float c = {1e30}> { y = Mul(x, c) }"
TINY = np.full(1 << 20, 1e-40, np.float32)
both = pytest.mark.parametrize("runtime", [onnxruntime, linnet])


def opened(model=SCALE, entries=None, runtime=linnet, **fields):
    options = runtime.SessionOptions()
    for name, value in fields.items():
        setattr(options, name, value)
    for key, value in (entries or {}).items():
        options.add_session_config_entry(key, value)
    model = text_model(model) if isinstance(model, str) else model
    return runtime.InferenceSession(model.SerializeToString(), options)


def test_only_the_session_that_asks_flushes_denormals_though_workers_are_shared():
    flushing = opened(entries={"session.set_denormal_as_zero": "1"}, intra_op_num_threads=3)
    exact = opened(intra_op_num_threads=3)
    for _ in range(3):
        assert not flushing.run(None, {"x": TINY})[0].any()
        assert exact.run(None, {"x": TINY})[0].all()
    assert (TINY[:1] * np.float32(2)).all()


def test_a_variant_flushes_too():
    model = text_model(SCALE.replace("x)", "x, float c)", 1))
    session = opened(model, {"session.set_denormal_as_zero": "1"})
    assert not session.run(None, {"x": TINY[:9], "c": np.array(1e20, "f")})[0].any()


def test_flushing_leaves_small_halves_alone():
    """They are subnormal only in 16 bits."""
    halves = np.arange(1, 1024, dtype=np.uint16).view(np.float16)
    text = """g (float16[n] x) => (float[n] y, float16[n] z)
        { y = Cast<to = 1>(x) s = Add(y, y) z = Cast<to = 10>(s) }"""
    y, z = opened(text, {"session.set_denormal_as_zero": "1"}).run(None, {"x": halves})
    assert np.array_equal(y, halves.astype(np.float32)) and np.array_equal(z, halves + halves)


def threads():
    return {int(name) for name in os.listdir("/proc/self/task")}


def new_workers(before):
    names = {tid: Path(f"/proc/self/task/{tid}/comm").read_text() for tid in threads() - before}
    return [tid for tid, name in names.items() if name == "linnet\n"]


def test_affinities_pin_the_workers_and_give_their_count():
    keeps_the_timer, last = opened(intra_op_num_threads=1), max(os.sched_getaffinity(0))
    keeps_the_timer.run(None, {"x": TINY[:1]})
    before = threads()
    session = opened(entries={"session.intra_op_thread_affinities": f"{last + 1};{last + 1}"})
    workers, deadline = new_workers(before), time.monotonic() + 10
    assert session.threads == 3 and len(workers) == 2
    while any(os.sched_getaffinity(tid) != {last} for tid in workers):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    with pytest.raises(errors.InvalidArgument, match="4 threads need 3 affinities"):
        opened(entries={"session.intra_op_thread_affinities": "1"}, intra_op_num_threads=4)


def test_the_thread_count(monkeypatch):
    monkeypatch.setenv("ORT_INTRA_OP_NUM_THREADS", "5")
    entry = {"session.intra_op_num_threads": "3"}
    assert opened().threads == 5
    assert opened(entries=entry).threads == 3
    assert opened(entries=entry, intra_op_num_threads=2).threads == 2
    monkeypatch.setenv("ORT_INTRA_OP_NUM_THREADS", " 4\r")
    assert opened().threads == 4
    monkeypatch.setenv("ORT_INTRA_OP_NUM_THREADS", "")
    assert opened(entries=entry).threads == 3 and opened().threads >= 1
    monkeypatch.setenv("ORT_INTRA_OP_NUM_THREADS", "many")
    with pytest.raises(errors.InvalidArgument, match="ORT_INTRA_OP_NUM_THREADS"):
        opened()


def test_entries_that_stand_for_fields(tmp_path):
    entries = {
        "session.enable_profiling": str(tmp_path / "trace"),
        "session.optimized_model_filepath": str(tmp_path / "saved.onnx"),
    }
    assert Path(opened(entries=entries).end_profiling()).name.startswith("trace")
    onnx.checker.check_model(tmp_path / "saved.onnx")
    with pytest.warns(UserWarning, match="graph_optimization_level is one of"):
        opened(entries={"session.graph_optimization_level": "ORT_ENABLE_ALL"})


def test_options_in_the_model_apply_only_on_request(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORT_INTRA_OP_NUM_THREADS", "1")
    model = text_model(SCALE)
    config = '{"session_options": {"intra_op_num_threads": 3, "enable_profiling": 1}}'
    helper.set_model_props(model, {"ort_config": config})
    session = opened(model)
    assert (session.threads, session.end_profiling()) == (1, "")
    monkeypatch.setenv("ORT_LOAD_CONFIG_FROM_MODEL", "1")
    session = opened(model)
    assert session.threads == 3 and Path(session.end_profiling()).exists()


@both
def test_strict_shapes(runtime):
    stale = "g (float[2, 3] x) => (float[2, 3] y) <float[2, 5] t> { t = Relu(x) y = Neg(t) }"
    opened(stale, runtime=runtime, log_severity_level=3)
    with pytest.raises(Exception, match=r"\bt\b") as raised:
        opened(stale, {"session.strict_shape_type_inference": "1"}, runtime)
    assert raised.type.__name__ == "Fail"


@both
def test_overrides_by_denotation(runtime):
    model = text_model("g (float[n, k] x) => (float[m, k] y) { y = Relu(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = runtime.SessionOptions()
    options.add_free_dimension_override_by_denotation("data_batch", 4)
    session = runtime.InferenceSession(model.SerializeToString(), options)
    assert [port.shape for port in session.get_inputs() + session.get_outputs()] == [[4, "k"]] * 2
    with pytest.raises(Exception, match="x") as raised:
        session.run(None, {"x": np.zeros((3, 1), "f")})
    assert raised.type.__name__ == "InvalidArgument"


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setattr(_ort, "registered_allocators", {})
    arena = linnet.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = linnet.OrtMemoryInfo("Cpu", arena, 0, linnet.OrtMemType.DEFAULT)
    linnet.create_and_register_allocator(memory, None)
    return _ort.registered_allocators["host", "cpu"]


SOFTMAXES = """g (float[n, 64] x) => (float y) { a = Softmax(x) b = Softmax<axis = 0>(a)
    y = ReduceMax<keepdims = 0>(b) }"""
ROWS = {"x": np.ones((8192, 64), "f")}


def test_a_registered_allocator_serves_only_those_that_ask(registered):
    opened(SOFTMAXES).run(None, ROWS)
    assert registered.stats().allocations == 0
    opened(SOFTMAXES, {"session.use_env_allocators": "1"}).run(None, ROWS)
    assert registered.stats().peak_in_use >= ROWS["x"].nbytes


def shrinking(arenas, runtime=linnet):
    options = runtime.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", arenas)
    return options


def test_arena_shrinkage(registered):
    session = opened(SOFTMAXES, {"session.use_env_allocators": "1"})
    session.run(None, ROWS)
    before = registered.stats().reserved
    session.run(None, ROWS, shrinking("cpu:0"))
    assert registered.stats().reserved <= before - ROWS["x"].nbytes


@both
@pytest.mark.parametrize("arenas", ["gpu:0", "cpu:1", "disk"])
def test_an_arena_that_the_session_lacks(runtime, arenas):
    with pytest.raises(Exception, match=arenas) as raised:
        opened(runtime=runtime).run(None, {"x": TINY[:1]}, shrinking(arenas, runtime))
    assert raised.type.__name__ == "InvalidArgument"


def test_force_fp32_passes_over_the_accuracy_level():
    random = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(random.integers(0, 256, (16, 2, 16), np.uint8), "b"),
        numpy_helper.from_array(random.random(32, np.float32), "s"),
    ]
    x = {"x": random.random((2, 64), np.float32)}

    def result(level, entries=None):
        text = f"""g (float[2, 64] x) => (float[2, 16] y) {{ y = com.microsoft.MatMulNBits
            <K = 64, N = 16, bits = 4, block_size = 32, accuracy_level = {level}> (x, b, s) }}"""
        model = text_model(text, '"" : 18, "com.microsoft" : 1')
        model.graph.initializer.extend(weights)
        return opened(model, entries).run(None, x)[0]

    assert not np.array_equal(result(4), result(0))
    assert np.array_equal(result(4, {"mlas.qnbit.force_fp32": "1"}), result(0))


ATTENTION = """g (float[1, 1, 16] q, float[1, 1, 4, 16] past_k, float[1, 1, 4, 16] past_v,
    int32[1] lengths, int32 total) => (float[1, 1, 16] y) { y, k, v =
    com.microsoft.GroupQueryAttention <num_heads = 1, kv_num_heads = 1>
    (q, q, q, past_k, past_v, lengths, total) }"""


def test_a_value_is_refused_by_name_only_where_it_would_matter(tmp_path):
    attention = text_model(ATTENTION, '"" : 18, "com.microsoft" : 1')
    saving = {"optimized_model_filepath": str(tmp_path / "saved")}
    for key, harmless, refused, model, fields in [
        ("session.gqa_value_layout", "BNSH", "BNHS", attention, {}),
        ("session.save_model_format", "ONNX", "ORT", SCALE, saving),
    ]:
        opened(model, {key: harmless}, **fields)
        opened(SCALE, {key: refused})
        with pytest.raises(errors.Unsupported, match=f"{key} cannot be '{refused}'"):
            opened(model, {key: refused}, **fields)


@pytest.mark.filterwarnings("error")
def test_only_a_misspelt_key_is_warned_of():
    opened(entries={"session.disable_prepacking": "1", "mine.key": "1", "ep.other.key": "1"})
    with pytest.raises(UserWarning, match=r"session\.set_denormals_as_zero"):
        opened(entries={"session.set_denormals_as_zero": "1"})
    with pytest.raises(UserWarning, match="no such entry for a run"):
        linnet.RunOptions().add_run_config_entry("session.use_env_allocators", "1")
