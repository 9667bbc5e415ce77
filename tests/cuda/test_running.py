"""Graphs, streams, memory and failures."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.cuda import support
from tests.cuda.support import (
    Case,
    count,
    counts_during,
    either_kernels,
    on_gpu,
    standin_only,
)
from tests.support import BUILD, Graph
from tools import gpu, native

OUT_OF_MEMORY = 7


@pytest.fixture
def env():
    return gpu.Env(BUILD)


QUEUED = "cuLaunchKernelEx", "cublasLtMatmul", "cudnnBackendExecute", "cuMemcpyDtoDAsync_v2"
SEARCHES = "cublasLtMatmulAlgoGetHeuristic", "cudnnBackendFinalize"
DRIVER_ALLOCATIONS = "cuMemAlloc_v2", "cuMemHostAlloc", "cuGraphInstantiateWithFlags"


@standin_only
@pytest.mark.parametrize("options", [{}, {"kernels": "libraries", "capture": 1}], ids=str)
@pytest.mark.parametrize("name", ["simple", "images", "text"])
def test_a_steady_run_is_one_launch_and_one_wait(name, options, env, request):
    case = request.getfixturevalue(name)
    ours = on_gpu(case.model, env, **options)
    run, check = case.bound(ours, gpu.Allocator(env, gpu.DEVICE))
    assert counts_during(check, "cuGraphLaunch") == (0,)
    assert counts_during(check, "cuGraphLaunch") == (1,)
    assert counts_during(run, "cuGraphLaunch", "waits") == (1, 1)
    assert not any(counts_during(run, *QUEUED, *SEARCHES, *DRIVER_ALLOCATIONS))
    assert count("depth") == 0


@pytest.mark.parametrize("kind", [gpu.HOST, gpu.PINNED, gpu.DEVICE])
def test_a_steady_run_takes_nothing_from_the_driver(kind, env, text):
    arenas = [gpu.Allocator(env, gpu.PINNED), gpu.Allocator(env, gpu.DEVICE)]
    _, check = text.bound(on_gpu(text.model, env, allocators=arenas), gpu.Allocator(env, kind))
    for _ in range(3):
        check()
    before = [arena.stats().source_allocations for arena in arenas]
    for _ in range(3):
        check()
    assert [arena.stats().source_allocations for arena in arenas] == before


@either_kernels
def test_tensors_may_move_between_runs(kernels, env, images):
    ours, memory = (
        on_gpu(images.model, env, capture=1, kernels=kernels),
        gpu.Allocator(env, gpu.DEVICE),
    )
    checks = [images.bound(ours, memory)[1] for _ in range(6)]
    for index in [0, 1, 0, 1, 0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 3, 0]:
        checks[index]()


def test_the_caller_s_memory_need_not_be_aligned(env, simple):
    memory = gpu.Allocator(env, gpu.DEVICE)
    room = memory.like(np.empty(4000, np.float32))
    start = env.library.linnet_tensor_data(room)
    _, check = simple.bound(on_gpu(simple.model, env), memory, (start + 4, start + 8008))
    for _ in range(3):
        check()


def test_more_shapes_than_plans(simple):
    ours = on_gpu(simple.model)
    for batch in [1, 1, 1, 3, 3, 1, 1]:
        simple.check(ours, b=batch)
    g = Graph()
    x = g.input("n")
    ours = on_gpu(g.model(g.Add(g.Neg(x), g.Cast(g.Shape(x), to=1))))
    for size in [*np.arange(1, 70).repeat(2), 1, 1]:
        assert ours.run({x: np.ones(size, np.float32)})[0].tolist() == [size - 1] * size


@standin_only
def test_a_new_shape_neither_waits_nor_times_anything(env, text):
    ours = on_gpu(text.model, env, kernels="libraries")
    text.check(ours)
    memory, (feeds, expected) = gpu.Allocator(env, gpu.DEVICE), text.sample(s=3)
    inputs = {name: memory.copy_of(x) for name, x in feeds.items()}
    run = ours.bind(inputs, [memory.like(y) for y in expected])
    names = "cuStreamSynchronize", "pageable copies", "cublasLtMatmul", SEARCHES[0]
    assert counts_during(run, *names) == (0, 0, 8, 4)


@standin_only
def test_a_spoilt_capture_falls_back_to_launches(images, monkeypatch):
    ours = on_gpu(images.model, capture=1, kernels="libraries")
    monkeypatch.setenv("STANDIN_NEIGHBOUR_WAITS", "1")
    assert counts_during(lambda: [images.check(ours) for _ in "123"], "cuGraphLaunch") == (0,)
    monkeypatch.delenv("STANDIN_NEIGHBOUR_WAITS")
    assert counts_during(lambda: images.check(ours), "cuGraphLaunch") == (1,)


@standin_only
def test_graphs_can_be_turned_off(simple):
    ours = on_gpu(simple.model, graphs=0)
    assert counts_during(lambda: [simple.check(ours) for _ in "123"], "cuGraphLaunch") == (0,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speed": 1}, "no option cuda.speed"),
        ({"tf32": "yes"}, "cuda.tf32 expects 0 or 1, not 'yes'"),
        ({"kernels": "best"}, "expects auto, own or libraries, not 'best'"),
        ({"stream": "-1"}, "expects a CUstream"),
        ({"stream": 2}, "per-thread"),
    ],
)
def test_wrong_options_are_refused(options, message, simple):
    with pytest.raises(native.LinnetError, match=message):
        on_gpu(simple.model, **options)


@pytest.mark.parametrize("is_default", [False, True])
def test_a_run_follows_what_is_queued_on_the_caller_s_stream(is_default, stream, env, simple):
    stream = ctypes.c_void_p(0) if is_default else stream
    ours = on_gpu(simple.model, env, stream=hex(stream.value or 0))
    memory = gpu.Allocator(env, gpu.DEVICE)
    for _ in range(3):
        simple.check(ours)
        feeds, expected = simple.sample()
        source, x, y = (
            memory.copy_of(feeds["x0"]),
            memory.like(feeds["x0"]),
            memory.like(expected[0]),
        )
        addresses = [ctypes.c_void_p(env.library.linnet_tensor_data(t)) for t in (x, source)]
        assert not support.driver().cuMemcpyDtoDAsync_v2(*addresses, ctypes.c_size_t(4000), stream)
        ours.bind({"x0": x}, [y])()
        simple.judge([gpu.read(env.library, y)], feeds, expected)


@standin_only
def test_any_device_can_be_chosen(stream, images, monkeypatch):
    monkeypatch.setenv("STANDIN_DEVICES", "3")
    ours = on_gpu(images.model, devices="cuda:2")
    images.check(ours)
    assert (ours.device, count("depth")) == ("cuda:2", 1)
    with pytest.raises(native.LinnetError, match="outside this device's primary context"):
        on_gpu(images.model, devices="cuda:1", stream=stream.value)


@standin_only
def test_the_context_is_held_only_while_it_is_used(simple):
    gc.collect()
    env = gpu.Env(BUILD)
    memory = gpu.Allocator(env, gpu.PINNED, gpu.DIRECT)
    assert count("contexts") == 0
    ours = on_gpu(simple.model, env)
    tensor = memory.like(np.empty(4, np.float32))
    simple.check(ours)
    del env, memory, ours
    assert (count("contexts"), count("allocations")) == (1, 1)
    del tensor
    assert (count("contexts"), count("allocations")) == (0, 0)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("strategy", "allocations"), [(gpu.ARENA, 1), (gpu.DIRECT, 10)])
def test_pinned_memory_is_direct_or_an_arena(strategy, allocations, shared, env, simple):
    pinned = gpu.Allocator(env, gpu.PINNED, strategy)
    if shared:
        gpu.call(env.library, "env_share_allocator", env, pinned)
    ours = on_gpu(simple.model, env, allocators=[] if shared else [pinned])
    for _ in range(5):
        simple.check(ours)
    assert (pinned.stats().allocations, pinned.stats().source_allocations) == (10, allocations)


def test_large_tensors_are_staged_in_pieces():
    g = Graph()
    x = g.input("n")
    ours, feeds = on_gpu(g.model(g.Flatten(x, axis=0))), g.feeds(n=700_001)
    np.testing.assert_array_equal(ours.run(feeds)[0][0], feeds[x])
    if not support.ON_GPU:
        names = "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "pageable copies"
        assert counts_during(lambda: ours.run(feeds), *names) == (3, 3, 0)


@pytest.mark.parametrize("kind", [gpu.PINNED, gpu.DEVICE])
def test_a_limit_gives_an_error_and_the_session_goes_on(kind, env, simple):
    ours = on_gpu(simple.model, env, allocators=[gpu.Allocator(env, kind, limit=100_000)])
    for _ in range(3):
        simple.check(ours)
        with pytest.raises(native.LinnetError, match="limit is 100000") as failure:
            simple.check(ours, b=30 if kind == gpu.PINNED else 10)
        assert failure.value.code == OUT_OF_MEMORY


def test_more_than_the_device_has_is_an_error(env, simple):
    ours, memory = on_gpu(simple.model, env), gpu.Allocator(env, gpu.DEVICE)
    with pytest.raises(native.LinnetError, match=r"cuda:0.*device memory.*out of memory"):
        memory.like(np.broadcast_to(np.uint8(0), 1 << 42))
    simple.check(ours)


@standin_only
@pytest.mark.parametrize(("kind", "name"), [(gpu.PINNED, "pinned"), (gpu.DEVICE, "device")])
def test_running_out_trims_every_arena_of_the_device(kind, name, env, simple, monkeypatch):
    gc.collect()
    monkeypatch.setenv(f"STANDIN_{name.upper()}_BYTES", "1100000")
    other = gpu.Allocator(env, kind)
    ours = on_gpu(simple.model, env, allocators=[gpu.Allocator(env, gpu.DEVICE, gpu.DIRECT)])
    held = other.like(np.empty(1_099_000 - 4400 * (kind == gpu.DEVICE), np.uint8))
    with pytest.raises(native.LinnetError, match=f"{name} memory: out of memory in cuMem"):
        simple.check(ours)
    del held
    simple.check(ours)
    assert other.stats().reserved == 0


@standin_only
@either_kernels
def test_any_failing_call_gives_an_error_or_the_right_result_and_leaks_nothing(kernels):
    def network(g):
        x = g.Relu(g.Conv(g.input("b", 1, 2, 2), g.weights(2, 1, 2, 2), g.random(2)))
        picked = g.Gather(g.random(3, 2), g.given(np.array([2])))
        return [g.Add(g.MatMul(g.Flatten(x), g.weights(2, 2)), picked), g.Shape(x)]

    gc.collect()
    case, fail_after = Case(network), support.driver().standin_fail_after
    feeds, expected = case.sample()
    for call in range(1, 1000):
        fail_after(call)
        ours = None
        try:
            ours = on_gpu(case.model, capture=1, kernels=kernels)
            for _ in range(2):
                case.judge(ours.run(feeds), feeds, expected)
        except native.LinnetError as error:
            assert "cuda" in str(error)
        unreached = fail_after(0)
        if ours:
            case.judge(ours.run(feeds), feeds, expected)
        del ours
        assert (count("contexts"), count("depth")) == (0, 0)
        if unreached:
            break
    assert 100 < call < 999


@either_kernels
def test_threads_share_sessions(kernels, env, images, text):
    sessions = {
        case: on_gpu(case.model, env, capture=1, kernels=kernels) for case in (images, text)
    }
    jobs = [(case, *case.sample(b=1 + i % 2)) for i in range(12) for case in sessions]

    def run(index):
        case, feeds, expected = jobs[index]
        case.judge(sessions[case].run(feeds), feeds, expected)
        if index % 11 == 0:
            sessions[case].trim()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(len(jobs))))
