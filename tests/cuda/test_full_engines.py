"""The real cuDNN plans the real networks' graphs for three GPUs, which it needs only described."""

import collections
import json

import pytest

from bench import models
from tests.cuda import support
from tests.cuda.test_full import SLOW, pytestmark  # noqa: F401 (it applies here too)
from tests.networks import NETWORKS, network

COMMON = {
    "driverVer": 13000,
    "maxThreadsPerBlock": 1024,
    "warpSize": 32,
    "maxSharedMemoryPerBlock": 49152,
    "maxRegistersPerSM": 65536,
    "regsPerBlock": 65536,
    "maxBlockSize": [1024, 1024, 64],
    "maxGridSize": [2**31 - 1, 65535, 65535],
    "supportCoopLaunch": 1,
    "pciDeviceId": 0,
    "isTccDriver": 0,
    "cudaDeviceId": 0,
}
# For an H100, an L4 and a T4.
OWN = {
    "deviceName": ("H100", "L4", "T4"),
    "deviceVer": (900, 890, 750),
    "multiProcessorCount": (132, 58, 40),
    "maxCtasPerSM": (32, 24, 16),
    "maxThreadsPerSM": (2048, 1536, 1024),
    "maxSharedMemoryPerBlockOptin": (232448, 101376, 65536),
    "reservedSharedMemoryPerBlock": (1024, 1024, 0),
    "totalGlobalMem": (80 << 30, 24 << 30, 16 << 30),
    "l2CacheSize": (50 << 20, 48 << 20, 4 << 20),
    "smClockRateKHz": (1980000, 2040000, 1590000),
    "memClockRateKHz": (2619000, 6251000, 5001000),
}
GPUS = [COMMON | dict(zip(OWN, each, strict=True)) for each in zip(*OWN.values(), strict=True)]
MORE = "densenet121", "googlenet", "regnet_y_400mf", "detr", "rapidocr-detect"
COUNTS = [
    f"{kind} {what}"
    for kind in ("fused", "convolution", "attention")
    for what in ("graphs", "plans")
]


def make_networks():
    found = [
        (models.path_of(name), models.feeds(name, 8, 0)) for name in ("resnet50", "mobilenet_v2")
    ]
    return found + [network(name)[:2] for name in (*NETWORKS, *MORE)]


@pytest.fixture(scope="module")
def networks():
    return support.apart(make_networks)


@support.standin_only
@pytest.mark.parametrize("device", GPUS, ids=OWN["deviceName"])
def test_each_graph_has_an_engine_or_a_kernel_of_ours(device, networks, monkeypatch):
    library = support.toolkit_library("libcudnn_graph.so.9")
    if not library:
        pytest.skip("the toolkit lacks cuDNN")
    monkeypatch.setenv("STANDIN_REAL_DNN", library)
    monkeypatch.setenv("STANDIN_DNN_DEVICE", json.dumps(device))
    for options in {}, {"tf32": 1}, {"fp16": 1}:
        steps = collections.Counter()

        def plan_all(options=options, steps=steps):
            for path, feeds in networks:
                ours = support.on_gpu(path, devices="cuda,cpu", kernels="libraries", **options)
                steps.update(
                    step for step in ours.kernels(feeds) if "Conv" in step or "Attention" in step
                )

        counts = dict(zip(COUNTS, support.counts_during(plan_all, *COUNTS), strict=True))
        print(device["deviceName"], options, counts)
        assert counts["convolution graphs"] == counts["convolution plans"]
        assert counts["fused graphs"] + counts["convolution graphs"] > 20
        assert not any(slow in step for step in steps for slow in SLOW if "Conv" in step)
