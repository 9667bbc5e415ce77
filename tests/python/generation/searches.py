"""Tiny models of each kind that a search runs, and the node around them."""

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

from tests.python.operator_support import MICROSOFT
from tests.support import Graph

HEADS, WIDTH, LAYERS = 2, 4, 2
HIDDEN = HEADS * WIDTH
EOS, PAD, START = 2, 0, 1
BEAM_INPUTS = ["source", "max_length", "min_length", "num_beams", "num_return_sequences"]
BEAM_INPUTS += ["length_penalty", "repetition_penalty", "vocab_mask", "prefix_vocab_mask"]
BEAM_INPUTS += ["attention_mask", "decoder_input_ids", "logits_processor"]
GREEDY_INPUTS = [*BEAM_INPUTS[:3], *BEAM_INPUTS[6:10]]
INPUTS = {
    "BeamSearch": BEAM_INPUTS,
    "WhisperBeamSearch": [*BEAM_INPUTS, "layer_heads", "extra_ids", "temperature"],
    "GreedySearch": GREEDY_INPUTS,
    "Sampling": [*GREEDY_INPUTS, "presence_mask", "seed"],
}
EXTRAS = {"past_sequence_length": [1], "beam_width": [1], "cache_indirection": ["b", "k", "m"]}


def port(name, dtype, shape):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape)


def cache_names(prefix, kind):
    return [f"{prefix}_{part}_{kind}_{i}" for i in range(LAYERS) for part in ("key", "value")]


class Subgraph(Graph):
    """A weight of one name has the same numbers in all subgraphs of one seed."""

    def __init__(self, seed=0, vocabulary=12, dtype=np.float32):
        super().__init__()
        self.seed, self.vocabulary, self.dtype, self.ports = seed, vocabulary, dtype, []

    def weight(self, name, *shape, scale=0.6):
        rng = np.random.default_rng([self.seed, *name.encode()])
        return (rng.standard_normal(shape) * scale).astype(np.float16).astype(self.dtype)

    def takes(self, name, *shape, dtype=None):
        self.inputs.append(port(name, dtype or self.dtype, shape))
        return name

    def integers(self, name, *shape):
        return self.takes(name, *shape, dtype=np.int32)

    def gives(self, name, value, *shape):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.ports.append(port(name, self.dtype, shape))

    def gives_caches(self, kind, values):
        for name, value in zip(cache_names("present", kind), values, strict=True):
            self.gives(name, value, "rows", HEADS, kind, WIDTH)

    def gives_logits(self, x):
        logits = self.MatMul(x, self.weight("logits", HIDDEN, self.vocabulary))
        self.gives("logits", logits, "rows", "length", self.vocabulary)

    def embed(self, ids, name="tokens", count=None):
        if all(constant.name != name for constant in self.constants):
            table = self.weight(name, count or self.vocabulary, HIDDEN)
            self.constants.append(numpy_helper.from_array(table, name))
        return self.Gather(name, ids)

    def project(self, x, name):
        return self.MatMul(x, self.weight(name, HIDDEN, HIDDEN))

    def split(self, x):
        return self.Transpose(self.Reshape(x, [0, 0, HEADS, WIDTH]), perm=[0, 2, 1, 3])

    def graph(self):
        return helper.make_graph(self.nodes, "subgraph", self.inputs, self.ports, self.constants)


def gpt_decoder(length="length", **options):
    g = Subgraph(**options)
    x = g.embed(g.integers("input_ids", "rows", length))
    x = g.Add(x, g.embed(g.integers("position_ids", "rows", length), "positions", 64))
    mask, presents = g.integers("attention_mask", "rows", "total"), []
    for i in range(LAYERS):
        weights = g.weight(f"qkv{i}", HIDDEN, 3 * HIDDEN), g.weight(f"bias{i}", 3 * HIDDEN)
        past = g.takes(f"past_{i}", 2, "rows", HEADS, "past", WIDTH)
        how = {"num_heads": HEADS, "unidirectional": 1, **MICROSOFT}
        y, present = g.Attention(x, *weights, mask, past, outputs=2, **how)
        x = g.Add(x, g.Tanh(y))
        presents.append(present)
    g.gives_logits(x)
    for i, present in enumerate(presents):
        g.gives(f"present_{i}", present, 2, "rows", HEADS, "total", WIDTH)
    return g.graph()


def gpt(init_decoder=False, **options):
    if not init_decoder:
        return {"decoder": gpt_decoder(**options)}
    return {"init_decoder": gpt_decoder(**options), "decoder": gpt_decoder(1, **options)}


def attend_across(g, q, keys, values, mask, style):
    """The styles are the operator, with a mask or a bias; products; and those with a reader of the
    keys that makes them be repeated for each beam."""
    if style == "operator":
        return g.MultiHeadAttention(q, keys, values, "", mask, num_heads=HEADS, **MICROSOFT)
    bias = ""
    if mask:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(g.dtype))
        shown = g.Cast(g.Unsqueeze(mask, [1, 2]), to=kind)
        bias = g.Mul(g.Sub(shown, g.dtype(1)), np.full((1, HEADS, 1, 1), 1e4, g.dtype))
    if style == "bias":
        return g.MultiHeadAttention(q, keys, values, "", "", bias, num_heads=HEADS, **MICROSOFT)
    if style == "repeated":
        keys = g.Tanh(keys)
    scores = g.MatMul(g.split(q), g.Transpose(keys, perm=[0, 1, 3, 2]))
    y = g.MatMul(g.Softmax(g.Add(scores, bias) if mask else scores), values)
    return g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, HIDDEN])


def decode(g, x, pasts, crosses, mask, style, extras=()):
    """Gives the logits, and returns the presents."""
    presents = []
    for i in range(LAYERS):
        operands = [g.project(x, f"{part}{i}") for part in "qkv"]
        past, how = pasts[2 * i : 2 * i + 2], {"outputs": 3, "num_heads": HEADS, **MICROSOFT}
        if extras:
            y, *present = g.DecoderMaskedMultiHeadAttention(
                *operands, "", "", *past, *extras, past_present_share_buffer=1, **how
            )
        else:
            y, *present = g.MultiHeadAttention(*operands, "", "", "", *past, **how)
        x = g.Add(x, g.Tanh(y))
        y = attend_across(g, g.project(x, f"across{i}"), *crosses[2 * i : 2 * i + 2], mask, style)
        x = g.Add(x, g.Tanh(y))
        presents += present
    g.gives_logits(x)
    return presents


def encoder(g, states, mask, ids, style):
    crosses = [g.split(g.project(states, name)) for name in cache_names("present", "cross")]
    if ids:
        presents = decode(g, g.embed(ids), [], crosses, mask, style)
        g.gives("encoder_hidden_states", states, "rows", "source", HIDDEN)
        g.gives_caches("self", presents)
    g.gives_caches("cross", crosses)
    return g.graph()


def decoder(g, mask, style, states=False, source_ids=False, whole=False, extras=0):
    x = g.embed(g.integers("input_ids", "rows", "length" if whole else 1))
    if whole:
        x = g.ReduceMean(x, [1])
    if source_ids:
        x = g.Add(x, g.ReduceMean(g.embed(g.integers("encoder_input_ids", "rows", "source")), [1]))
    if mask:
        g.integers(mask, "rows", "source")
    if states:
        x = g.Add(x, g.ReduceMean(g.takes("encoder_hidden_states", "rows", "source", HIDDEN), [1]))
    pasts, crosses = (
        [g.takes(name, "rows", HEADS, f"past_{kind}", WIDTH) for name in cache_names("past", kind)]
        for kind in ("self", "cross")
    )
    more = [g.integers(name, *shape) for name, shape in [*EXTRAS.items()][:extras]]
    g.gives_caches("self", decode(g, x, pasts, crosses, mask, style, more))
    return g.graph()


def t5(style="operator", gives_logits=False, seed=0, dtype=np.float32, **more):
    g = Subgraph(seed, dtype=dtype)
    states = g.embed(g.integers("encoder_input_ids", "rows", "source"), "source")
    mask = g.integers("encoder_attention_mask", "rows", "source")
    ids = gives_logits and g.integers("decoder_input_ids", "rows", 1)
    return {
        "model_type": 1,
        "decoder_start_token_id": START,
        "encoder": encoder(g, states, mask, ids, style),
        "decoder": decoder(Subgraph(seed, dtype=dtype), mask, style, **more),
    }


def whisper(style="operator", seed=0, vocabulary=12, **more):
    g = Subgraph(seed, vocabulary)
    states = g.Transpose(g.takes("encoder_input_ids", "rows", HIDDEN, "source"), perm=[0, 2, 1])
    ids = g.integers("decoder_input_ids", "rows", "length")
    return {
        "model_type": 2,
        "decoder_start_token_id": START,
        "encoder": encoder(g, states, "", ids, style),
        "decoder": decoder(Subgraph(seed, vocabulary), "", style, **more),
    }


def feeds_of(**settings):
    """Numbers become vectors of one, of the types that the operators take."""
    arrays = {name: np.atleast_1d(x) for name, x in settings.items()}
    narrow = {np.dtype(np.int64): np.int32, np.dtype(bool): np.int32, np.dtype(float): np.float32}
    return {name: x.astype(narrow.get(x.dtype, x.dtype)) for name, x in arrays.items()}


def search(op_type, feeds, outputs=("sequences",), **attributes):
    """The table of tokens moves to the outer graph, as ONNX Runtime's tools move weights."""
    names = [name if name in feeds else "" for name in INPUTS[op_type]]
    while not names[-1]:
        names.pop()
    attributes = {"eos_token_id": EOS, "pad_token_id": PAD, **attributes}
    node = helper.make_node(op_type, names, outputs, **attributes, **MICROSOFT)
    shared = {}
    for body in (a.g for a in node.attribute if a.g.node):
        shared |= {t.name: t for t in body.initializer if t.name == "tokens"}
        others = [t for t in body.initializer if t.name != "tokens"]
        body.ClearField("initializer")
        body.initializer.extend(others)
    inputs = [port(n, x.dtype, [f"{n}{i}" for i in range(x.ndim)]) for n, x in feeds.items()]
    ports = [ValueInfoProto(name=name) for name in outputs if name]
    graph = helper.make_graph([node], "search", inputs, ports, shared.values())
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)
