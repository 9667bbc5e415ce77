"""SmolLM2-135M, with its real weights."""

import ctypes
import functools
import threading

import numpy as np
import pytest

from bench import zoo
from bench.zoo import optimized
from tests.cuda import support
from tests.cuda.test_full import pytestmark  # noqa: F401 (it applies here too)
from tests.support import session
from tools import gpu

TOKENS = 64
forms = pytest.mark.parametrize("bits", [0, 4], ids=["float16", "4 bits"])


def make(bits):
    return zoo.made(
        f"smollm2-float16-{bits}", lambda path: optimized.smollm2(np.float16, bits).save(path)
    )


@functools.cache
def path_of(bits):
    return support.apart(make, bits)


def decode(ours, ids):
    shapes, said = optimized.cache_shapes(1, 0), []
    past = {name: np.zeros(shape, np.float16) for name, shape in shapes.items()}
    for total in range(len(ids), len(ids) + TOKENS):
        feeds = {"ids": np.array([ids]), "mask": np.ones((1, total), np.int64), **past}
        logits, *present = ours.run(feeds)
        ids, past = [int(logits[0, -1].argmax())], dict(zip(past, present, strict=True))
        said += ids
    return said


@support.standin_only
@forms
def test_it_decodes_wholly_on_the_gpu_with_the_cpu_s_tokens(bits):
    from tokenizers import Tokenizer

    words = Tokenizer.from_file(str(zoo.from_hub(optimized.LLAMA, "tokenizer.json")))
    prompt, ours, said = words.encode("Once upon a time").ids, support.on_gpu(path_of(bits)), []
    names = "cuGraphInstantiateWithFlags", "cuGraphLaunch"
    graphs, launches = support.counts_during(lambda: said.extend(decode(ours, prompt)), *names)
    print(graphs, launches, repr(words.decode(said)))
    assert said == decode(session(path_of(bits)), prompt)
    assert graphs <= 2 and launches >= TOKENS - 4


@support.standin_only
@forms
def test_loading_from_a_mapped_file_takes_little_host_memory(bits):
    path, env = path_of(bits), gpu.Env(support.BUILD)
    host_bytes = support.driver().standin_host_bytes
    host_bytes.restype = ctypes.c_long
    ctypes.CDLL(None).malloc_trim(0)
    samples, loaded = [host_bytes()], threading.Event()

    def watch():
        while not loaded.wait(0.001):
            samples.append(host_bytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        ours = support.on_gpu(path, env, mapped=True)
    finally:
        loaded.set()
        watcher.join()
    share = (max(*samples, host_bytes()) - samples[0]) / path.with_suffix(
        ".onnx.data"
    ).stat().st_size
    print(f"{share:.2f} of the weights, in {len(samples)} samples")
    assert ours and len(samples) > 10 and share < 0.25
