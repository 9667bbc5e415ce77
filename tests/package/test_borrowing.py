"""What is copied, and which replacements for weights are errors, with ONNX Runtime as the judge."""

import pickle
import threading

import numpy as np
import onnx
import onnxruntime
import pytest

import linnet
from tests.support import Graph

ONES = np.ones(256, np.float32)
FEEDS = {"x0": 0 * ONES}


@pytest.fixture(params=[onnxruntime, linnet], ids=lambda runtime: runtime.__name__)
def runtime(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    """Adds the weights c0 and c1, each of which has a file of its name."""
    g = Graph()
    model, file = g.model(g.Sum(g.input(256), ONES, ONES)), tmp_path / "model.onnx"
    onnx.save(model, file, save_as_external_data=True, all_tensors_to_one_file=False)
    return str(file)


def with_external(runtime, name, array):
    options, value = runtime.SessionOptions(), runtime.OrtValue.ortvalue_from_numpy(array)
    options.add_external_initializers([name], [value])
    return options, value


def assert_gives(session, number):
    np.testing.assert_array_equal(session.run(None, FEEDS)[0], number * ONES)


def test_a_session_copies_external_initializers(runtime, path):
    array = 10 * ONES
    options, _value = with_external(runtime, "c0", array)
    array[:] = 20
    first = runtime.InferenceSession(path, options)
    array[:] = 30
    second = runtime.InferenceSession(path, options)
    array[:] = 40
    assert_gives(first, 21)
    assert_gives(second, 31)


def test_the_copy_is_what_is_pickled_and_compiled_again(path):
    array = 10 * ONES
    session = linnet.InferenceSession(path, with_external(linnet, "c0", array)[0])
    array[:] = 20
    assert_gives(pickle.loads(pickle.dumps(session)), 11)
    session.set_providers(["CPUExecutionProvider"])
    assert_gives(session, 11)


@pytest.mark.parametrize(
    ("name", "array"),
    [("misspelt", ONES), ("x0", ONES), ("c0", ONES.astype(np.float64)), ("c0", ONES[None])],
    ids=["misspelt", "an input", "type", "shape"],
)
def test_an_external_initializer_must_fit_a_weight(runtime, path, name, array):
    options, _value = with_external(runtime, name, array)
    with pytest.raises(Exception, match=f"'{name}'" if runtime is linnet else None) as failure:
        runtime.InferenceSession(path, options)
    assert failure.typename == "Fail"


def test_add_initializer_wins_and_may_name_nothing(runtime, path):
    options, _value = with_external(runtime, "c0", 10 * ONES)
    shared = runtime.OrtValue.ortvalue_from_numpy(100 * ONES)
    for name in ("c0", "another model's"):
        options.add_initializer(name, shared)
    assert_gives(runtime.InferenceSession(path, options), 101)


def test_files_in_memory_are_copied_and_must_all_be_there(runtime, path):
    def open_with(*names):
        options, count = runtime.SessionOptions(), len(names)
        options.add_external_initializers_from_files_in_memory(
            list(names), [array] * count, [array.nbytes] * count
        )
        return runtime.InferenceSession(path, options)

    array = 10 * ONES
    session = open_with("c0", "./c1", "spare")
    array[:] = 20
    assert_gives(session, 20)
    with pytest.raises(Exception, match="c1") as failure:
        open_with("c0", "misspelt")
    assert failure.typename == "Fail"


@pytest.mark.parametrize(("step", "seen"), [(1, 5), (2, 0)], ids=["dense", "strided"])
def test_a_bound_array_is_read_in_place_only_if_it_is_dense(runtime, path, step, seen):
    session, x = runtime.InferenceSession(path), np.zeros(256 * step, np.float32)[::step]
    binding = session.io_binding()
    binding.bind_cpu_input("x0", x)
    binding.bind_output("v0_0")
    x[:] = 5
    session.run_with_iobinding(binding)
    binding.copy_outputs_to_cpu()[0][:] = 9
    np.testing.assert_array_equal(binding.get_outputs()[0].numpy(), (seen + 2) * ONES)


@pytest.mark.parametrize("make", [list, lambda x: x.repeat(2)[::2]], ids=["list", "strided"])
def test_run_async_copies_what_it_cannot_use_in_place(path, make, monkeypatch):
    session, x, names = linnet.InferenceSession(path), make(0 * ONES), ["v0_0"]
    changed, done, results = threading.Event(), threading.Event(), []
    run = session.run
    monkeypatch.setattr(session, "run", lambda *given: changed.wait() and run(*given))
    session.run_async(names, {"x0": x}, lambda y, *_: (results.extend(y), done.set()), None)
    x[0], names[0] = 5, "another"
    changed.set()
    done.wait()
    np.testing.assert_array_equal(results, [2 * ONES])
