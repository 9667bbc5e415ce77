"""Small random classifiers of many families skip their padding, and agree with ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

from bench import models
from tests.support import session
from tools import native

SIZES = {"vocab_size": 99, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
FAMILIES = ["albert", "bert", "electra", "mpnet", "roberta", "roformer"]


def batch(lengths, tokens):
    ids = np.random.default_rng(0).integers(3, 99, (len(lengths), tokens))
    mask = (np.arange(tokens) < np.array(lengths)[:, None]).astype(np.int64)
    return {"input_ids": np.where(mask, ids, 1), "attention_mask": mask}


def export(family, attention, exporter, path):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, **SIZES, intermediate_size=48, initializer_range=0.2, pad_token_id=1
    )
    how = {"attn_implementation": attention} if attention == "eager" else {}
    inner = transformers.AutoModelForSequenceClassification.from_config(config, **how)

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = inner

        def forward(self, ids, mask):
            return self.inner(input_ids=ids, attention_mask=mask).logits

    example, axes = batch([9, 4], 9), {0: "batch", 1: "sequence"}
    options = (
        {"opset_version": models.newest_opset(), "dynamic_shapes": (axes, axes)}
        if exporter == "dynamo"
        else {"opset_version": 17, "dynamic_axes": dict.fromkeys(example, axes)}
    )
    torch.onnx.export(
        Network().eval(),
        tuple(map(torch.from_numpy, example.values())),
        str(path),
        input_names=list(example),
        dynamo=exporter == "dynamo",
        verbose=False,
        **options,
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("exporter", models.EXPORTERS)
@pytest.mark.parametrize("attention", ["eager", "default"])
@pytest.mark.parametrize("family", FAMILIES)
def test_family_skips_padding(family, attention, exporter, tmp_path):
    path, feeds = tmp_path / "model.onnx", batch([30, 3, 11, 1, 15], 30)
    export(family, attention, exporter, path)
    ours, dense = session(path), session(path, options={"cpu.skip_padding": "0"})
    (expected,) = onnxruntime.InferenceSession(path).run(None, feeds)
    assert native.relative_error(ours.run(feeds)[0], expected) < 1e-4
    assert ours.flops(feeds) < 0.45 * dense.flops(feeds)
