"""Providers, policies, placement and allocators, on the example provider."""

import dataclasses
import pickle

import numpy as np
import pytest

import linnet
from linnet import OrtValue, _providers, errors
from tests.package.support import DIGITS, EXAMPLE_PROVIDER, X, rectifier
from tests.support import Graph, assert_close

EXAMPLE, CPU = "EXAMPLEExecutionProvider", "CPUExecutionProvider"


def devices_of(session):
    assert_close(session.run(["v1_0"], {"x0": X}), [X + 1])
    return {node.device for node in session.placement().nodes}


def last_device(devices, model):
    assert "Relu" in model.operators
    return [device for device in devices if device.provider == "example"]


def test_devices_are_listed(env):
    found = {device.name: device for device in env.devices()}
    assert env.devices()[0] == found["cpu"]
    npu = found["example:0"]
    assert (npu.kind, npu.device_memory, npu.metadata["serial"]) == ("npu", True, "EX-0")
    env.unregister_provider(EXAMPLE_PROVIDER)
    assert npu not in env.devices()
    with pytest.raises(FileNotFoundError, match=r"nothing\.so"):
        env.register_provider("nothing.so")


@pytest.mark.parametrize(
    ("how", "device"),
    [
        ({}, "cpu"),
        ({"policy": linnet.Policy.PREFER_CPU}, "cpu"),
        ({"policy": "prefer-npu"}, "example:0"),
        ({"policy": last_device}, "example:0"),
        ({"devices": ["example:0", "cpu"]}, "example:0"),
        ({"providers": ["ExampleExecutionProvider"]}, "example:0"),
        ({"providers": [(EXAMPLE, {"device_id": 0}), CPU]}, "example:0"),
        ({"providers": ["example"], "provider_options": [{}]}, "example:0"),
        ({"providers": [CPU, EXAMPLE]}, "cpu"),
    ],
)
def test_each_way_to_choose_a_device_also_after_pickling(env, how, device):
    session = linnet.InferenceSession(rectifier(), env=env, **how)
    for each in (session, pickle.loads(pickle.dumps(session))):
        assert devices_of(each) == {device}
        assert each.get_providers() == ([CPU] if device == "cpu" else [EXAMPLE, CPU])


def test_onnx_runtime_s_ways_to_choose_a_device(example):
    assert {EXAMPLE, CPU} <= set(linnet.get_available_providers())
    options = [linnet.SessionOptions() for _ in range(3)]
    options[0].set_provider_selection_policy(linnet.OrtExecutionProviderDevicePolicy.PREFER_NPU)
    options[1].set_provider_selection_policy_delegate(
        lambda found, *_: [each for each in found if each.ep_name == EXAMPLE]
    )
    npus = [each for each in linnet.get_ep_devices() if each.ep_name == EXAMPLE]
    options[2].add_provider_for_devices(npus, {})
    for each in options:
        session = linnet.InferenceSession(rectifier(), each)
        assert devices_of(session) == {"example:0"}
        session.set_providers([CPU])
        assert devices_of(session) == {"cpu"}


@pytest.mark.parametrize("provider", ["TensorrtExecutionProvider", (EXAMPLE, {"device_id": 5})])
def test_a_missing_provider_is_passed_over_with_a_warning(env, provider):
    with pytest.warns(UserWarning, match="left out.*example:0") as caught:
        session = linnet.InferenceSession(rectifier(), providers=[provider], env=env)
    assert caught[0].filename == __file__
    assert (devices_of(session), session.get_providers()) == ({"cpu"}, [CPU])


def test_a_provider_that_fails_is_passed_over_only_if_that_is_allowed(tmp_path, monkeypatch):
    monkeypatch.setenv("LINNET_EXAMPLE_FAULT", "compile")
    how = {"providers": [EXAMPLE], "env": linnet.Environment()}
    how["env"].register_provider(EXAMPLE_PROVIDER)
    with pytest.warns(UserWarning, match="CPU instead"):
        assert devices_of(linnet.InferenceSession(rectifier(), **how)) == {"cpu"}
    with pytest.raises(errors.DeviceError, match="example:0"):
        linnet.InferenceSession(rectifier(), enable_fallback=False, **how)


def test_cuda_s_options_are_translated(env):
    gpu = dataclasses.replace(env.devices()[0], name="cuda:1", provider="cuda")
    given = {"device_id": "1", "use_tf32": "1", "cudnn_conv_algo_search": "DEFAULT", "fp16": "1"}
    assert _providers._find("CUDAExecutionProvider", given, [gpu]) == gpu
    choice = _providers.Choice()
    choice.add(gpu, given | {"gpu_mem_limit": str(2**64 - 1)}, env)
    assert (choice.options, choice.allocators) == ({"cuda.tf32": "1", "cuda.fp16": "1"}, [])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, {}),
        ({"enable_cuda_graph": "True"}, {"cuda.graphs": "1", "cuda.capture": "1"}),
        ({"enable_cuda_graph": "1", "capture": "0"}, {"cuda.graphs": "1", "cuda.capture": "0"}),
        ({"user_compute_stream": "0"}, {"cuda.stream": "0"}),
        ({"user_compute_stream": "0x20"}, {"cuda.stream": "32"}),
        ({"arena_extend_strategy": "unknown", "gpu_mem_limit": str(2**63)}, {}),
    ],
)
def test_cuda_s_other_options(given, expected, env):
    gpu = dataclasses.replace(env.devices()[0], name="cuda:0", provider="cuda")
    choice = _providers.Choice()
    choice.add(gpu, given, env)
    assert (choice.options, choice.allocators) == (expected, [])
    with pytest.raises(errors.InvalidArgument, match=r"gpu_mem_limit .* not '-1'"):
        choice.add(gpu, given | {"gpu_mem_limit": "-1"}, env)


def test_the_placement_says_why_a_node_fell_back(env):
    g = Graph()
    model = g.model(g.Erf(g.input(2)))
    placement = linnet.InferenceSession(model, policy="prefer-npu", env=env).placement()
    (node,) = placement.nodes
    assert (node.op_type, node.device, [*node.declined]) == ("Erf", "cpu", ["example:0"])
    assert placement.fallback_count == 1
    with pytest.raises(errors.Error, match="Erf"):
        linnet.InferenceSession(model, policy="prefer-npu", env=env, cpu_fallback=False)
    with pytest.raises(errors.InvalidArgument, match="some of the devices"):
        linnet.InferenceSession(model, policy=lambda *_: ["cpu"], env=env)


def test_fastest_times_the_samples(env):
    name = linnet.InferenceSession(DIGITS).get_inputs()[0].name
    wrong = {name: np.zeros((1, 1, 3, 3), np.float32)}
    with pytest.raises(errors.InvalidArgument, match=name):
        linnet.InferenceSession(DIGITS, policy="fastest", sample_inputs=wrong, env=env)


def test_tensors_stay_on_the_device(example):
    session = linnet.InferenceSession(rectifier(), devices="example:0")
    binding = session.io_binding()
    value = OrtValue.ortvalue_from_numpy(X, "example", 0)
    for _ in range(3):
        binding.bind_ortvalue_input("x0", value)
        binding.bind_output("v1_0", "example")
        session.run_with_iobinding(binding)
        (value,) = binding.get_outputs()
        assert value.device_name() == "example"
    assert_close([value.numpy(), *binding.copy_outputs_to_cpu()], [X + 3, X + 3])
    assert_close(linnet.InferenceSession(rectifier()).run(["v1_0"], {"x0": value}), [X + 4])
    with pytest.raises(BufferError, match="example:0"):
        value.__dlpack__()
    assert_close([np.from_dlpack(value, device="cpu")], [X + 3])


def test_allocators_count_limit_and_give_back(env):
    pinned = linnet.Allocator("pinned", "example:0", limit=1 << 20, growth="exact", env=env)
    value = OrtValue.allocate([256], np.float32, pinned)
    value.numpy()[:] = 1
    assert (pinned.stats().in_use, value.numpy().sum()) == (1024, 256)
    with pytest.raises(MemoryError, match="limit"):
        OrtValue.allocate([1 << 20], np.float32, pinned)
    del value
    pinned.trim()
    assert pinned.stats().reserved == 0
    with pytest.raises(errors.InvalidArgument, match="another environment"):
        linnet.InferenceSession(rectifier(), allocators=[pinned])
    with pytest.raises(errors.InvalidArgument, match="host, pinned, device"):
        linnet.Allocator("gpu")


def test_a_shared_allocator_serves_later_sessions(env):
    arena = linnet.Allocator("device", "example:0", limit=4096, growth="exact", env=env)
    env.share(arena)
    session = linnet.InferenceSession(rectifier(), devices="example:0", env=env)
    assert devices_of(session) == {"example:0"}
    assert arena.stats().allocations
    with pytest.raises(errors.OutOfMemory):
        pickle.loads(pickle.dumps(session)).run(None, {"x0": np.zeros((4096, 2), np.float32)})
