"""The resident memory that four more sessions cost, when they share a weight of 64 MiB."""

from __future__ import annotations

import argparse
import ctypes as c
import multiprocessing
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from bench import models, python_calls, runners, startup
from bench.report import Report
from tools import native, ort_table

MORE_SESSIONS = 4
WAYS = ("AddInitializer", "AddInitializer and a container", "A container", "add_initializer")


class Case(NamedTuple):
    path: Path
    weight: native.Array
    x: native.Array


def write_case(name: str, folder: Path) -> Case:
    rng = np.random.default_rng(0)

    def floats(*shape: int) -> native.Array:
        return rng.random(shape, np.float32)

    def integers(*shape: int) -> native.Array:
        return rng.integers(0, 128, shape, np.uint8)

    blocks = {"K": 8192, "N": 16384, "block_size": 128, "domain": "com.microsoft"}
    cases: dict[str, Callable[[], tuple[native.Array, native.Array, dict[str, Any]]]] = {
        "MatMul": lambda: (floats(1, 4096), floats(4096, 4096), {}),
        "Gemm": lambda: (floats(1, 4096), floats(4096, 4096), {"transB": 1}),
        "Conv": lambda: (floats(1, 1024, 4, 4), floats(1820, 1024, 3, 3), {"pads": [1] * 4}),
        "Gather": lambda: (np.array([1, 4000]), floats(4096, 4096), {}),
        "MatMulInteger": lambda: (integers(1, 8192), integers(8192, 8192).view(np.int8), {}),
        "MatMulNBits": lambda: (floats(1, 8192), integers(16384, 64, 64), blocks),
    }
    x, weight, attributes = cases[name]()
    constants = {"w": weight} | ({"s": floats(16384 * 64)} if name == "MatMulNBits" else {})
    inputs = ["w", "x"] if name == "Gather" else ["x", *constants]
    graph = helper.make_graph(
        [helper.make_node(name, inputs, ["y"], **attributes)],
        name,
        [helper.make_tensor_value_info("x", native.element_type(x), x.shape)],
        [onnx.ValueInfoProto(name="y")],
        [numpy_helper.from_array(array, key) for key, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), folder / "model.onnx")
    return Case(folder / "model.onnx", weight, x)


class Abi:
    """`abi.CreateEnv(3, b"name")` gives what the function puts in its last parameter."""

    def __init__(self, path: Path) -> None:
        library = c.CDLL(str(path))
        library.OrtGetApiBase.restype = c.POINTER(c.c_void_p)
        self.table = c.CFUNCTYPE(c.POINTER(c.c_void_p), c.c_uint32)(library.OrtGetApiBase()[0])(8)
        slots = ort_table.slots(native.ROOT / "src/ort_abi/slots.def")
        self.places = {slot.name: place for place, slot in enumerate(slots)}

    def call(self, name: str, *arguments: Any) -> None:
        prototype = c.CFUNCTYPE(c.c_void_p, *[c.c_void_p] * len(arguments))
        if prototype(self.table[self.places[name]])(*arguments):
            raise RuntimeError(f"{name} failed")

    def __getattr__(self, name: str) -> Callable[..., c.c_void_p]:
        def make(*arguments: Any) -> c.c_void_p:
            made = c.c_void_p()
            self.call(name, *arguments, c.byref(made))
            return made

        return make

    def wrap(self, array: native.Array) -> c.c_void_p:
        shape = (c.c_int64 * array.ndim)(*array.shape)
        memory, kind = self.CreateCpuMemoryInfo(0, 0), native.element_type(array)
        words = (array.ctypes.data, array.nbytes, shape, array.ndim, kind)
        return self.CreateTensorWithDataAsOrtValue(memory, *words)


def c_opener(library: Path, case: Case, way: str) -> Callable[[], object]:
    abi = Abi(library)
    env, options = abi.CreateEnv(3, b"bench"), abi.CreateSessionOptions()
    abi.call("SetIntraOpNumThreads", options, 1)
    function, data = "CreateSession", case.path.read_bytes()
    words: list[Any] = [bytes(case.path), options]
    if "AddInitializer" in way:
        abi.call("AddInitializer", options, b"w", abi.wrap(case.weight))
        function, words = "CreateSessionFromArray", [data, len(data), options]
    if "container" in way:
        function += "WithPrepackedWeightsContainer"
        words.append(abi.CreatePrepackedWeightsContainer())
    x, names = abi.wrap(case.x), [c.byref(c.c_char_p(name)) for name in (b"x", b"y")]
    return lambda: abi.Run(
        getattr(abi, function)(env, *words), None, names[0], c.byref(x), 1, names[1], 1
    )


def python_opener(package: Any, case: Case) -> Callable[[], object]:
    options, weight = package.SessionOptions(), package.OrtValue.ortvalue_from_numpy(case.weight)
    options.intra_op_num_threads = 1
    options.add_initializer("w", weight)

    def open_one() -> object:
        session = package.InferenceSession(case.path, options)
        return weight, session, session.run(None, {"x": case.x})

    return open_one


def resident_mebibytes() -> float:
    (kilobytes,) = re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) / 1024


def growth(case: Case, way: str, is_ours: bool) -> float:
    """In a process of its own. Each session is run once."""

    def measure() -> None:
        if way == "add_initializer":
            opener = python_opener(python_calls.our_package() if is_ours else onnxruntime, case)
        else:
            opener = c_opener(startup.OURS if is_ours else runners.ort_library(), case, way)
        sessions = [opener()]
        before = resident_mebibytes()
        sessions += [opener() for _ in range(MORE_SESSIONS)]
        result.value = resident_mebibytes() - before

    context = multiprocessing.get_context("fork")
    result = context.Value("d")
    child = context.Process(target=measure)
    child.start()
    child.join()
    if child.exitcode:
        sys.exit(f"sharing through {way} failed")
    return float(result.value)


NAMES = ["MatMul", "Gemm", "Conv", "Gather", "MatMulInteger", "MatMulNBits"]


def run(report: Report, names: list[str] = NAMES) -> None:
    title = "MiB for four more sessions that share a weight of 64 MiB, Linnet / ORT"
    report.table(title, " | ".join(["Operator", *WAYS]))
    with tempfile.TemporaryDirectory(dir=models.CACHE.parent) as folder:
        for name in names:
            case = write_case(name, Path(folder))
            pairs = [[growth(case, way, is_ours) for is_ours in (True, False)] for way in WAYS]
            report.row(name, *(f"{ours:.1f} / {theirs:.1f}" for ours, theirs in pairs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    run(Report(), parser.parse_args().names)


if __name__ == "__main__":
    main()
