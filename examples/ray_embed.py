"""Embeds each line of some text files with Ray Data, and writes the vectors as Parquet.

The session is sent as its recipe, and each actor compiles it for its own machine. Without
RAY_ADDRESS, Ray starts a cluster on this one. It needs `pip install "ray[data]" tokenizers`.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import ray
from tokenizers import Tokenizer

import linnet

Batch = dict[str, npt.NDArray[Any]]


class Embedder:
    def __init__(self, session_reference: Any, tokenizer: Any) -> None:
        self.session: linnet.InferenceSession = ray.get(session_reference)
        self.tokenizer = tokenizer

    def __call__(self, batch: Batch) -> Batch:
        encoded = self.tokenizer.encode_batch(batch["text"].tolist())
        known = {
            "input_ids": np.array([each.ids for each in encoded]),
            "attention_mask": np.array([each.attention_mask for each in encoded]),
            "token_type_ids": np.array([each.type_ids for each in encoded]),
        }
        feeds = {port.name: known[port.name] for port in self.session.get_inputs()}
        tokens = self.session.run(None, feeds)[0]
        sums = (tokens * known["attention_mask"][..., None].astype(tokens.dtype)).sum(axis=1)
        return batch | {"embedding": sums / np.linalg.norm(sums, axis=1, keepdims=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a sentence encoder, such as all-MiniLM-L6-v2")
    parser.add_argument("tokenizer", help="its tokenizer.json")
    parser.add_argument("source", help="a text file, or a folder of them")
    parser.add_argument("target", help="the folder to write to")
    parser.add_argument("--actors", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="for each actor")
    args = parser.parse_args()

    tokenizer = Tokenizer.from_file(args.tokenizer)
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
    # Given bytes, the recipe holds the model. Given a path, every machine would need that file.
    session = linnet.InferenceSession(args.model.read_bytes(), threads=args.threads)
    ray.data.read_text(args.source).map_batches(
        Embedder,
        fn_constructor_args=(ray.put(session), tokenizer),
        compute=ray.data.ActorPoolStrategy(size=args.actors),
        num_cpus=args.threads,
        batch_size=32,
    ).write_parquet(args.target)


if __name__ == "__main__":
    main()
