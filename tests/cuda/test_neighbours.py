"""Beside another library, such as PyTorch, that queues, captures and waits in the same context."""

import contextlib
import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from tests.cuda import support
from tests.cuda.support import Case, count, counts_during, on_gpu, standin_only
from tests.ort import support as ort
from tests.support import BUILD, Graph, text_model
from tools import gpu, native

pytestmark = standin_only
if not support.ON_GPU:
    import linnet
X = np.arange(4, dtype=np.float32)
CUDA = "CUDAExecutionProvider"
GLOBAL_MODE, LEGACY_STREAM = 0, 1


def call(name, *arguments):
    words = [ctypes.c_size_t(a) if isinstance(a, int) else a for a in arguments]
    assert getattr(support.driver(), name)(*words) == 0, name


@pytest.fixture
def env():
    yield linnet.Environment(idle_seconds=-1)
    gc.collect()


def negation(env, **how):
    g = Graph()
    return linnet.InferenceSession(g.model(g.Neg(g.input(4))), env=env, **how)


def being_written(env, stream):
    """A tensor of zeros on the device, with a copy of X into it queued."""
    value = linnet.OrtValue.allocate([4], np.float32, linnet.Allocator("device", "cuda", env=env))
    value.update_inplace(0 * X)
    call("cuMemcpyHtoDAsync_v2", value.data_ptr(), X.ctypes.data, X.nbytes, stream)
    return value


@pytest.mark.parametrize("devices", ["cuda", "cpu"])
def test_synchronize_inputs_waits_for_other_streams(devices, env, stream):
    ours, value = negation(env, devices=devices), being_written(env, stream)
    binding = ours.io_binding()
    binding.bind_input("x0", "cuda", 0, np.float32, [4], value.data_ptr())
    binding.bind_output("v0_0")
    binding.synchronize_inputs()
    ours.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], -X)


def test_synchronize_outputs_waits_for_other_streams(env, stream):
    ours, value = negation(env, devices="cuda"), being_written(env, stream)
    binding = ours.io_binding()
    binding.bind_ortvalue_output("v0_0", value)
    binding.synchronize_outputs()
    np.testing.assert_array_equal(value.numpy(), X)


@pytest.mark.parametrize("as_value", [False, True])
def test_binding_host_memory_copies_it(as_value, env):
    ours, x = negation(env, providers=[CUDA]), X.copy()
    binding = ours.io_binding()
    if as_value:
        binding.bind_ortvalue_input("x0", linnet.OrtValue.ortvalue_from_numpy(x))
    else:
        binding.bind_cpu_input("x0", x)
    binding.bind_output("v0_0")
    x[:] = 9
    ours.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], -X)


@ort.needs_headers
@pytest.mark.parametrize(
    ("case", "printed"),
    [
        ("synchronized", "kind 1 type 1 [ 1 2 ] 7 10"),
        ("reused", "kind 1 type 1 [ 1 2 ] 7 10"),
        ("memory", "external 0, used 1, held 0, roomy 0, tight fails 1"),
        ("0", "0 captures"),
        ("1", "1 captures"),
    ],
)
def test_through_onnx_runtime_s_abi(case, printed, tmp_path):
    text = (
        "g (float[1, 2] x) => (float[1, 2] y) "
        "<float[1, 2, 2] w = {1, 2, 3, 4}, int64[1] first = {0}>"
        " { z = MatMul(x, w)  y = Squeeze(z, first) }"
    )
    onnx.save(text_model(text), tmp_path / "model.onnx")
    libraries = ort.THEIRS, support.STANDIN / "libcuda.so.1"
    client = ort.build("cuda_client.c", tmp_path / "client", *libraries)
    lines = ort.transcript(f"{ort.OURS}:{support.STANDIN}", client, case, cwd=tmp_path)
    assert lines == [printed]


class Producer:
    """As PyTorch's tensors: it orders its stream before another only if it is given that one."""

    def __init__(self, value, stream):
        self.value, self.stream = value, stream

    def __dlpack_device__(self):
        return self.value.__dlpack_device__()

    def __dlpack__(self, *, stream=None, max_version=None):
        if stream is not None:
            event = ctypes.c_void_p()
            call("cuEventCreate", ctypes.byref(event), 0)
            call("cuEventRecord", event, self.stream)
            call("cuStreamWaitEvent", stream, event, 0)
            call("cuEventDestroy_v2", event)
        return self.value.__dlpack__(max_version=max_version)


class OlderProducer(Producer):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


@pytest.mark.parametrize("kind", [Producer, OlderProducer])
def test_a_dlpack_tensor_from_a_side_stream(kind, env, stream):
    ours = negation(env, devices="cuda")
    (y,) = ours.run(None, {"x0": kind(being_written(env, stream), stream)})
    np.testing.assert_array_equal(y, -X)


@contextlib.contextmanager
def captured(stream):
    """By another thread, in PyTorch's default mode. The capture must come through unspoilt."""
    context, graph = ctypes.c_void_p(), ctypes.c_void_p()
    call("cuStreamGetCtx", stream, ctypes.byref(context))
    with ThreadPoolExecutor(1) as other:
        other.submit(call, "cuCtxPushCurrent_v2", context).result()
        other.submit(call, "cuStreamBeginCapture_v2", stream, GLOBAL_MODE).result()
        try:
            yield
        finally:
            other.submit(call, "cuStreamEndCapture", stream, ctypes.byref(graph)).result()
            call("cuGraphDestroy", graph)


@support.either_kernels
def test_a_whole_life_passes_during_another_thread_s_capture(kernels, images, stream):
    with captured(stream):
        ours = on_gpu(images.model, kernels=kernels)
        for _ in range(3):
            images.check(ours)
        del ours
    mode = ctypes.c_int(GLOBAL_MODE)
    call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
    assert mode.value == GLOBAL_MODE


def test_giving_memory_back_leaves_a_capture_alone(images, stream):
    env = gpu.Env(BUILD)
    ours = on_gpu(images.model, env, allocators=[gpu.Allocator(env, gpu.DEVICE, gpu.DIRECT)])
    images.check(ours)
    with captured(stream):
        assert counts_during(ours.trim, "cuMemFree_v2") > (0,)
    images.check(ours)


def test_a_dlpack_tensor_leaves_a_capture_alone(env, stream):
    ours, value = negation(env, devices="cuda"), being_written(env, LEGACY_STREAM)
    with captured(stream):
        (y,) = ours.run(None, {"x0": value.__dlpack__()})
    np.testing.assert_array_equal(y, -X)


def test_a_run_on_a_stream_that_is_being_captured_is_refused(images, stream):
    ours = on_gpu(images.model, stream=stream.value)
    with captured(stream), pytest.raises(native.LinnetError, match="is being captured"):
        images.check(ours)
    images.check(ours)


def test_a_passing_error_of_a_wait_is_forgotten(simple):
    ours, fail_after = on_gpu(simple.model, graphs=0), support.driver().standin_fail_after
    for number in range(1, 100):
        fail_after(number)
        with contextlib.suppress(native.LinnetError):
            simple.check(ours)
        unreached = fail_after(0)
        simple.check(ours)
        if unreached:
            break
    assert 5 < number < 99


@pytest.mark.parametrize(("kernels", "replays"), [("auto", 3), ("libraries", 0)])
@pytest.mark.parametrize("name", ["images", "text"])
def test_another_thread_may_always_wait_for_the_device(
    name, kernels, replays, request, monkeypatch
):
    monkeypatch.setenv("STANDIN_NEIGHBOUR_WAITS", "1")
    case = request.getfixturevalue(name)
    ours = on_gpu(case.model, kernels=kernels)
    counts = counts_during(lambda: [case.check(ours) for _ in "1234"], "conflicts", "cuGraphLaunch")
    assert counts == (0, replays)


def test_a_graph_that_is_built_has_our_copies_too():
    def network(g):
        x = g.input("b", 8)
        y = g.ScatterND(g.Neg(x), np.array([[0]]), g.Softmax(g.Slice(x, [0], [1])))
        return [y, g.Flatten(y, axis=0)]

    case, env = Case(network), gpu.Env(BUILD)
    _, check = case.bound(on_gpu(case.model, env), gpu.Allocator(env, gpu.DEVICE))
    names = "cuMemcpyDtoDAsync_v2", "cuGraphLaunch", "cuStreamBeginCapture_v2"
    assert counts_during(lambda: [check() for _ in "123"], *names) == (2, 2, 0)


@pytest.mark.parametrize("name", ["simple", "images"])
@pytest.mark.parametrize("enabled", [False, "0", True, "1"])
def test_enable_cuda_graph(enabled, name, env, request):
    case, strict = request.getfixturevalue(name), count("strict captures")
    providers = [(CUDA, {"enable_cuda_graph": enabled})]
    ours = linnet.InferenceSession(case.model, providers=providers, env=env)
    feeds, _ = case.sample()
    assert ours.device == "cuda:0"
    launches = counts_during(lambda: [ours.run(None, feeds) for _ in "123"], "cuGraphLaunch")
    assert (launches, count("strict captures")) == ((2 * int(enabled),), strict)
