"""Beside the real PyTorch. test_neighbours.py has the same rules for the stand-ins."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.cuda.support import either_kernels, gpu_only, on_gpu
from tests.support import BUILD, Graph
from tools import gpu

pytestmark = gpu_only
SLOW_CYCLES = 100_000_000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def negation():
    g = Graph()
    model = g.model(g.Neg(g.input(4))).SerializeToString()
    return pytest.importorskip("linnet").InferenceSession(model, devices="cuda")


def being_written(torch):
    """Zeros, which become ones on the current stream after some 50 ms."""
    x = torch.zeros(4, device="cuda")
    torch.cuda.synchronize()
    torch.cuda._sleep(SLOW_CYCLES)
    return x.add_(1)


def test_on_pytorch_s_stream_and_memory(torch, simple):
    env, side = gpu.Env(BUILD), torch.cuda.Stream()
    ours, memory = (
        on_gpu(simple.model, env, stream=side.cuda_stream),
        gpu.Allocator(env, gpu.DEVICE),
    )
    like = np.empty((8, 1000), np.float32)
    with torch.cuda.stream(side):
        for _ in range(4):
            x = torch.randn(8, 1000, device="cuda") * 2
            y = torch.empty_like(x)
            ours.bind({"x0": memory.like(like, x.data_ptr())}, [memory.like(like, y.data_ptr())])()
            torch.testing.assert_close(y, torch.softmax(torch.relu(-x), -1))
    del ours, memory
    assert torch.ones(3, device="cuda").sum().item() == 3


def test_a_dlpack_tensor_from_a_side_stream(torch, negation):
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            assert negation.run(None, {"x0": being_written(torch)})[0].tolist() == [-1] * 4


def test_synchronize_inputs_waits_for_a_side_stream(torch, negation):
    binding = negation.io_binding()
    binding.bind_output("v0_0")
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            x = being_written(torch)
            binding.bind_input("x0", "cuda", 0, np.float32, [4], x.data_ptr())
            binding.synchronize_inputs()
            negation.run_with_iobinding(binding)
            assert binding.copy_outputs_to_cpu()[0].tolist() == [-1] * 4


def whole_life(case, kernels):
    ours = on_gpu(case.model, gpu.Env(BUILD), kernels=kernels)
    for _ in range(3):
        case.check(ours)


@either_kernels
def test_a_whole_life_passes_during_pytorch_s_capture(kernels, torch, images):
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with ThreadPoolExecutor(1) as other, torch.cuda.graph(graph):
        x += 1
        other.submit(whole_life, images, kernels).result()
        x += 1
    graph.replay()
    assert x.tolist() == [2] * 4


@either_kernels
def test_pytorch_may_always_wait_for_the_device(kernels, torch, images):
    done = threading.Event()

    def keep_waiting():
        while not done.wait(1e-5):
            torch.cuda.synchronize()

    with ThreadPoolExecutor(1) as other:
        waits = other.submit(keep_waiting)
        try:
            for _ in range(5):
                whole_life(images, kernels)
        finally:
            done.set()
        waits.result()
