"""A Llama of SmolLM2-135M's shape on one GPU, beside the same one in transformers.

The cache stays on the GPU and is updated in place. The tokens are given, so both see the same.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from bench import llama, models
from bench.cuda import heading, ratio, row
from tools import gpu, native

CONFIG = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "num_hidden_layers": 30,
    "vocab_size": 49152,
    "max_position_embeddings": 8192,
    "rope_theta": 1e5,
    "rms_norm_eps": 1e-5,
}
FORMS = {"float16": 0, "4 bits": 4}
TOKENS, TOLERANCE = 64, 2e-2
Step = Callable[[], object]


def path_of(bits: int) -> Any:
    path = models.CACHE / f"llama-{bits}" / "model.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        llama.Llama(CONFIG, llama.random_weights(), np.float16, bits).save(path)
    return path


def linnet_steps(env: gpu.Env, bits: int, ids: native.Array) -> tuple[list[Step], Step]:
    """The prompt's run and each token's, and a function that gives the last logits."""
    session, memory = gpu.Session(env, path_of(bits)), gpu.Allocator(env, gpu.DEVICE)
    shapes = llama.cache_shapes(CONFIG, 1, ids.size).items()
    cache = {name: memory.copy_of(np.zeros(shape, np.float16)) for name, shape in shapes}
    prompt, words = ids.size - TOKENS, int(CONFIG["vocab_size"])
    logits = {n: memory.like(np.empty((1, n, words), np.float16)) for n in (1, prompt)}
    # As onnxruntime-genai does, each run gets the start of one buffer.
    ones = memory.copy_of(np.ones_like(ids))
    mask, token = env.library.linnet_tensor_data(ones), memory.like(ids[:, :1])

    def step(begin: int, end: int) -> Step:
        new = np.ascontiguousarray(ids[:, begin:end])
        given = memory.copy_of(new) if begin == 0 else token
        inputs = {"ids": given, "mask": memory.like(ids[:, :end], mask), **cache}
        run = session.bind(inputs, [logits[end - begin], *cache.values()])
        source = gpu.wrap(env.library, new)

        def copy_and_run(kept: object = (new, ones)) -> None:
            gpu.call(env.library, "tensor_copy", given, source)
            run()

        return copy_and_run

    steps = [step(0, prompt), *(step(i, i + 1) for i in range(prompt, ids.size))]
    return steps, lambda: gpu.read(env.library, logits[1])


def torch_net(bits: int) -> Any:
    """With the same numbers as Linnet's, held as float16."""
    import torch
    import transformers

    weights = llama.random_weights()
    with torch.device("cuda"):
        net = transformers.LlamaForCausalLM(transformers.LlamaConfig(**CONFIG)).half().eval()
    for name, parameter in net.named_parameters():
        own = name.removeprefix("model.").removesuffix(".weight").replace("lm_head", "embed_tokens")
        x = weights(own, tuple(parameter.shape))
        if bits and x.ndim == 2 and "embed" not in name:
            x = llama.dequantize(*llama.quantize(x))
        parameter.data.copy_(torch.from_numpy(x))
    return net


def torch_steps(net: Any, ids: native.Array) -> tuple[list[Step], Step]:
    import torch

    latest: list[Any] = [None]

    def step(begin: int, end: int) -> None:
        new = torch.from_numpy(ids[:, begin:end]).cuda()
        with torch.no_grad():
            latest[0] = net(new, past_key_values=latest[0].past_key_values if begin else None)
        torch.cuda.synchronize()

    prompt = ids.size - TOKENS
    spans = [(0, prompt), *((i, i + 1) for i in range(prompt, ids.size))]
    steps: list[Step] = [lambda span=span: step(*span) for span in spans]  # type: ignore[misc]
    return steps, lambda: latest[0].logits.cpu().numpy()


def milliseconds(steps: list[Step], rounds: int) -> tuple[float, float]:
    """The medians for the prompt, and for a token."""
    times = np.zeros((rounds, len(steps)))
    for taken in times:
        for i, step in enumerate(steps):
            start = time.perf_counter()
            step()
            taken[i] = 1e3 * (time.perf_counter() - start)
    return float(np.median(times[2:, 0])), float(np.median(times[2:, 1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, nargs="+", default=[128, 2048])
    parser.add_argument("--export", action="store_true", help="only write the models")
    options = parser.parse_args()
    for bits in FORMS.values():
        path_of(bits)
    if options.export:
        return
    env = gpu.Env(native.BUILD)
    times = "Prompt ms", "Eager ms", "Speed-up", "Token ms", "Eager ms", "Speed-up"
    heading("Weights", "Prompt tokens", *times, "Distance from PyTorch")
    for form, bits in FORMS.items():
        net = torch_net(bits)
        for prompt in options.prompts:
            ids = np.random.default_rng(0).integers(0, 1000, (1, prompt + TOKENS))
            (ours, got), (theirs, expected) = linnet_steps(env, bits, ids), torch_steps(net, ids)
            pairs = zip(milliseconds(ours, 7), milliseconds(theirs, 3), strict=True)
            cells = [cell for a, b in pairs for cell in (a, b, ratio(b, a, None))]
            error = native.relative_error(*(np.asarray(f(), np.float32) for f in (got, expected)))
            row(form, prompt, *cells, error if error < TOLERANCE else f"{error:.2g} WRONG")


if __name__ == "__main__":
    main()
