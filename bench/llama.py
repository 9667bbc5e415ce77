"""The graph that onnxruntime-genai's model builder writes for a Llama, from any weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tools import native

Config = Mapping[str, Any]
# Gives a weight by its name and shape in transformers.
Weights = Callable[[str, tuple[int, ...]], native.Array]
BLOCK_SIZE = 32


def head_width(config: Config) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def cache_shapes(config: Config, batch: int | str, length: int | str) -> dict[str, list[Any]]:
    shape = [batch, config["num_key_value_heads"], length, head_width(config)]
    layers = range(config["num_hidden_layers"])
    return {f"past.{layer}.{kind}": shape for layer in layers for kind in ("key", "value")}


def quantize(matrix: native.Array, bits: int = 4) -> tuple[native.Array, native.Array]:
    """MatMulNBits's symmetric codes and scales, for a matrix of [N, K]. As in llama.cpp's Q4_0
    and Q8_0, a scale is a float16."""
    blocks = matrix.reshape(len(matrix), -1, BLOCK_SIZE)
    peaks = np.take_along_axis(blocks, abs(blocks).argmax(-1)[..., None], -1)
    scales = (peaks / (-8 if bits == 4 else 127)).astype(np.float16).astype(np.float32)
    scales[scales == 0] = 1
    codes = np.clip(np.rint(blocks / scales) + 2 ** (bits - 1), 0, 2**bits - 1).astype(np.uint8)
    return codes[..., ::2] | codes[..., 1::2] << 4 if bits == 4 else codes, scales.reshape(-1)


def dequantize(codes: native.Array, scales: native.Array) -> native.Array:
    blocks = np.stack([codes & 15, codes >> 4], -1).reshape(-1, BLOCK_SIZE).astype(np.float32)
    return np.asarray((blocks - 8) * scales[:, None]).reshape(len(codes), -1)


class Llama:
    """With `bits` of 4 or 8, its products are MatMulNBits."""

    accuracy_level = 0

    def __init__(
        self, config: Config, weights: Weights, dtype: Any = np.float32, bits: int = 0
    ) -> None:
        self.config, self.weights, self.dtype, self.bits = config, weights, np.dtype(dtype), bits
        self.width: int = config["hidden_size"]
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.present: list[str] = []

    def constant(self, array: native.Array) -> str:
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def add(self, op_type: str, *inputs: str, outputs: int = 1, **attributes: Any) -> list[str]:
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return names

    def project(self, x: str, depth: int, columns: Mapping[str, int]) -> str:
        matrix = np.concatenate([self.weights(name, (n, depth)) for name, n in columns.items()])
        if not self.bits:
            return self.add("MatMul", x, self.constant(matrix.T))[0]
        sizes = {"K": depth, "N": len(matrix), "bits": self.bits, "block_size": BLOCK_SIZE}
        if self.accuracy_level:
            sizes["accuracy_level"] = self.accuracy_level
        parts = map(self.constant, quantize(matrix, self.bits))
        return self.add("MatMulNBits", x, *parts, outputs=1, domain="com.microsoft", **sizes)[0]

    def normalize(self, x: str, change: str | None, name: str) -> tuple[str, str]:
        """Gives the normalised sum, and the sum."""
        scale = self.constant(self.weights(name, (self.width,)))
        epsilon = self.config["rms_norm_eps"]
        if change is None:
            return self.add("SimplifiedLayerNormalization", x, scale, epsilon=epsilon)[0], x
        how = {"epsilon": epsilon, "domain": "com.microsoft"}
        y, *_, total = self.add(
            "SkipSimplifiedLayerNormalization", x, change, scale, outputs=4, **how
        )
        self.nodes[-1].output[1:3] = ["", ""]
        return y, total

    def positions(self) -> list[str]:
        """The last four inputs of every GroupQueryAttention."""
        (counts,) = self.add("ReduceSum", "mask", self.constant(np.array([1])))
        (last,) = self.add("Sub", counts, self.constant(np.array([1])))
        (total,) = self.add("Gather", *self.add("Shape", "mask"), self.constant(np.array(1)))
        pairs = head_width(self.config) // 2
        rates = float(self.config["rope_theta"]) ** (-np.arange(pairs) / pairs)
        angles = np.outer(np.arange(self.config["max_position_embeddings"]), rates)
        lengths = [self.add("Cast", x, to=TensorProto.INT32)[0] for x in (last, total)]
        return lengths + [self.constant(f(angles)) for f in (np.cos, np.sin)]

    def attend(self, x: str, layer: int, positions: list[str]) -> str:
        name = f"layers.{layer}.self_attn"
        keys = self.config["num_key_value_heads"] * head_width(self.config)
        columns = {f"{name}.q_proj": self.width, f"{name}.k_proj": keys, f"{name}.v_proj": keys}
        y, *present = self.add(
            "GroupQueryAttention",
            self.project(x, self.width, columns),
            *["", "", f"past.{layer}.key", f"past.{layer}.value", *positions],
            outputs=3,
            domain="com.microsoft",
            num_heads=self.config["num_attention_heads"],
            kv_num_heads=self.config["num_key_value_heads"],
            do_rotary=1,
        )
        self.present += present
        return self.project(y, self.width, {f"{name}.o_proj": self.width})

    def feed_forward(self, x: str, layer: int) -> str:
        name, inner = f"layers.{layer}.mlp", self.config["intermediate_size"]
        gate, up = (
            self.project(x, self.width, {f"{name}.{p}_proj": inner}) for p in ("gate", "up")
        )
        (gate,) = self.add("Mul", gate, *self.add("Sigmoid", gate))
        return self.project(self.add("Mul", gate, up)[0], inner, {f"{name}.down_proj": self.width})

    def embed(self, table: native.Array) -> str:
        return self.add("Gather", self.constant(table), "ids")[0]

    def predicted(self, x: str) -> str:
        """The tokens that get logits."""
        return x

    def model(self) -> onnx.ModelProto:
        words = self.config["vocab_size"]
        x = self.embed(self.weights("embed_tokens", (words, self.width)))
        positions, change = self.positions(), None
        for layer in range(self.config["num_hidden_layers"]):
            y, x = self.normalize(x, change, f"layers.{layer}.input_layernorm")
            change = self.attend(y, layer, positions)
            y, x = self.normalize(x, change, f"layers.{layer}.post_attention_layernorm")
            change = self.feed_forward(y, layer)
        last = self.predicted(self.normalize(x, change, "norm")[0])
        logits = self.project(last, self.width, {"embed_tokens": words})
        port, real = helper.make_tensor_value_info, helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [port("ids", TensorProto.INT64, ["batch", "length"])]
        inputs += [port("mask", TensorProto.INT64, ["batch", "total"])]
        caches = cache_shapes(self.config, "batch", "past")
        inputs += [port(name, real, shape) for name, shape in caches.items()]
        outputs = [port(name, real, None) for name in [logits, *self.present]]
        graph = helper.make_graph(self.nodes, "llama", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def save(self, path: Path) -> None:
        onnx.save(self.model(), path, save_as_external_data=True, location="model.onnx.data")


def random_weights(seed: int = 0) -> Weights:
    """The same for a name each time, and of a size that keeps the activations near 1."""

    def weights(name: str, shape: tuple[int, ...]) -> native.Array:
        x = np.random.default_rng([seed, *name.encode()]).standard_normal(shape, np.float32)
        return 1 + x / 10 if len(shape) == 1 else x / np.float32(shape[1] ** 0.5)

    return weights
