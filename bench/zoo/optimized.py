"""Models with com.microsoft's operators: optimised encoders, and a language model's export."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from bench.zoo import Entry, Run, each, from_hub, made
from bench.zoo.decoders import tokenizer
from tools import native

MINILM, LLAMA = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTENCES = [
    "The linnet is a small finch that sings from the tops of gorse bushes.",
    "It eats seeds.",
    "In winter the birds gather in flocks, and feed on stubble fields and salt marshes. " * 4,
]
STEPS = 12


def expect_operators(path: Path, *names: str) -> None:
    found = {node.op_type for node in onnx.load(path).graph.node}
    if missing := set(names) - found:
        raise AssertionError(f"the optimiser made no {' or '.join(sorted(missing))}")


def minilm_export() -> Path:
    return from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def optimize_minilm(path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    model = optimize_model(str(minilm_export()), "bert", num_heads=12, hidden_size=384, opt_level=0)
    model.save_model_to_file(str(path))
    expect_operators(
        path, "Attention", "BiasGelu", "EmbedLayerNormalization", "SkipLayerNormalization"
    )


def save_minilm(path: Path) -> None:
    """As a session leaves it, with the optimisations that suit any processor."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(minilm_export(), options)
    expect_operators(path, "BiasGelu", "FusedMatMul")


def sentence_feeds() -> list[native.Feeds]:
    batches = [SENTENCES[:1], SENTENCES]
    return [dict(tokenizer(MINILM)(some, padding=True, return_tensors="np")) for some in batches]


def llama_config() -> Any:
    return json.loads(from_hub(LLAMA, "config.json").read_text())


def cache_shapes(batch: int | str, length: int | str) -> dict[str, list[Any]]:
    config = llama_config()
    width = config["hidden_size"] // config["num_attention_heads"]
    shape = [batch, config["num_key_value_heads"], length, width]
    layers = range(config["num_hidden_layers"])
    return {f"past.{layer}.{kind}": shape for layer in layers for kind in ("key", "value")}


class Llama:
    """The graph that onnxruntime-genai's model builder writes for the CPU, from real weights."""

    def __init__(self) -> None:
        from safetensors.torch import load_file

        self.config = llama_config()
        self.weights = load_file(from_hub(LLAMA, "model.safetensors"))
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.present: list[str] = []

    def constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weight(self, name: str) -> native.Array:
        return np.asarray(self.weights[f"model.{name}.weight"].float().numpy())

    def add(self, op_type: str, *inputs: str, outputs: int = 1, **attributes: Any) -> list[str]:
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return names

    def project(self, x: str, *names: str) -> str:
        matrix = np.concatenate([self.weight(name) for name in names]).T
        return self.add("MatMul", x, self.constant(matrix))[0]

    def normalize(self, x: str, change: str | None, name: str) -> tuple[str, str]:
        """Gives the normalised sum, and the sum."""
        scale, epsilon = self.constant(self.weight(name)), self.config["rms_norm_eps"]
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
        pairs = self.config["hidden_size"] // self.config["num_attention_heads"] // 2
        rates = float(self.config["rope_theta"]) ** (-np.arange(pairs) / pairs)
        angles = np.outer(np.arange(self.config["max_position_embeddings"]), rates)
        lengths = [self.add("Cast", x, to=TensorProto.INT32)[0] for x in (last, total)]
        return lengths + [self.constant(f(angles).astype(np.float32)) for f in (np.cos, np.sin)]

    def attend(self, x: str, layer: int, positions: list[str]) -> str:
        name = f"layers.{layer}.self_attn"
        y, *present = self.add(
            "GroupQueryAttention",
            self.project(x, *(f"{name}.{part}_proj" for part in "qkv")),
            *["", "", f"past.{layer}.key", f"past.{layer}.value", *positions],
            outputs=3,
            domain="com.microsoft",
            num_heads=self.config["num_attention_heads"],
            kv_num_heads=self.config["num_key_value_heads"],
            do_rotary=1,
        )
        self.present += present
        return self.project(y, f"{name}.o_proj")

    def feed_forward(self, x: str, layer: int) -> str:
        gate, up = (self.project(x, f"layers.{layer}.mlp.{part}_proj") for part in ("gate", "up"))
        (gate,) = self.add("Mul", gate, *self.add("Sigmoid", gate))
        return self.project(self.add("Mul", gate, up)[0], f"layers.{layer}.mlp.down_proj")

    def save(self, path: Path) -> None:
        (x,) = self.add("Gather", self.constant(self.weight("embed_tokens")), "ids")
        positions, change = self.positions(), None
        for layer in range(self.config["num_hidden_layers"]):
            y, x = self.normalize(x, change, f"layers.{layer}.input_layernorm")
            change = self.attend(y, layer, positions)
            y, x = self.normalize(x, change, f"layers.{layer}.post_attention_layernorm")
            change = self.feed_forward(y, layer)
        logits = self.project(self.normalize(x, change, "norm")[0], "embed_tokens")
        port = helper.make_tensor_value_info
        inputs = [port("ids", TensorProto.INT64, ["batch", "length"])]
        inputs += [port("mask", TensorProto.INT64, ["batch", "total"])]
        caches = cache_shapes("batch", "past")
        inputs += [port(name, TensorProto.FLOAT, shape) for name, shape in caches.items()]
        outputs = [port(name, TensorProto.FLOAT, None) for name in [logits, *self.present]]
        graph = helper.make_graph(self.nodes, "llama", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        onnx.save(model, path, save_as_external_data=True, location="model.onnx.data")


def answer(run: Run) -> None:
    question = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer(LLAMA).apply_chat_template(
        question, add_generation_prompt=True, tokenize=False
    )
    ids, said = tokenizer(LLAMA).encode(prompt), []
    past = {name: np.zeros(shape, np.float32) for name, shape in cache_shapes(1, 0).items()}
    for total in range(len(ids), len(ids) + STEPS):
        feeds: native.Feeds = {
            "ids": np.array([ids]),
            "mask": np.ones((1, total), np.int64),
            **past,
        }
        logits, *present = run(feeds)
        ids, past = [int(logits[0, -1].argmax())], dict(zip(past, present, strict=True))
        said += ids
    if "Paris" not in (text := tokenizer(LLAMA).decode(said)):
        raise AssertionError(f"it said {text!r}")


def quantize_llama(path: Path) -> None:
    """As onnxruntime-genai's builder does for the CPU: blocks of 32, and 8-bit activations."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    tool = MatMulNBitsQuantizer(
        onnx.load(llama_path()), block_size=32, is_symmetric=True, accuracy_level=4
    )
    tool.process()
    onnx.save(tool.model.model, path)


def recite(run: Run) -> None:
    """Decodes a given text, so that both runtimes see the same tokens however they round."""
    past = {name: np.zeros(shape, np.float32) for name, shape in cache_shapes(1, 0).items()}
    tokens = tokenizer(LLAMA).encode("The capital of France is Paris, which lies on the Seine.")
    for total, token in enumerate(tokens, 1):
        _, *present = run({"ids": np.array([[token]]), "mask": np.ones((1, total), int), **past})
        past = dict(zip(past, present, strict=True))


def llama_path() -> Path:
    return made("smollm2", lambda path: Llama().save(path))


ENTRIES = {
    "smollm2-q4": Entry(
        lambda: made("smollm2-q4", quantize_llama), recite, llama_path, group="Quantised models"
    ),
    "minilm-optimized": Entry(
        lambda: made("minilm-optimized", optimize_minilm), each(sentence_feeds)
    ),
    "minilm-saved-by-ort": Entry(lambda: made("minilm-saved", save_minilm), each(sentence_feeds)),
    "smollm2-group-query": Entry(llama_path, answer),
}
