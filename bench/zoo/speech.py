"""Speech synthesis, and voice detection on what it says."""

from __future__ import annotations

import functools
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from bench.zoo import Entry, Run, each, from_hub, from_wheel, made
from tools import native

PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
# "The small bird sings in the morning.", and "Hello."
PHONEMES = "ðə smˈɔːl bˈɜːd sˈɪŋz ɪn ðə mˈɔːɹnɪŋ.", "həlˈoʊ."  # noqa: RUF001
NOISE_LENGTH = 1 << 20


def fix_noise(source: Path, path: Path) -> None:
    """Each RandomNormalLike takes the start of one stored stretch of noise instead."""
    model = onnx.load(source)
    noise = np.random.default_rng(0).standard_normal(NOISE_LENGTH, np.float32)
    for name, array in {"noise": noise, "noise_start": np.array([0])}.items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    nodes = []
    for node in model.graph.node:
        if node.op_type != "RandomNormalLike":
            nodes.append(node)
            continue
        y = node.output[0]
        nodes += [
            helper.make_node("Shape", node.input, [f"{y}.shape"]),
            helper.make_node("ReduceProd", [f"{y}.shape"], [f"{y}.size"]),
            helper.make_node("Slice", ["noise", "noise_start", f"{y}.size"], [f"{y}.flat"]),
            helper.make_node("Reshape", [f"{y}.flat", f"{y}.shape"], [y]),
        ]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    onnx.save(model, path)


def piper_path() -> Path:
    return made("piper", functools.partial(fix_noise, from_hub(*PIPER)))


def piper_feeds() -> list[native.Feeds]:
    table = json.loads(from_hub(PIPER[0], f"{PIPER[1]}.json").read_text())["phoneme_id_map"]
    scales = np.array([0.667, 1, 0.8], np.float32)
    texts = [[table[sign][0] for sign in f"^_{'_'.join(text)}_$"] for text in PHONEMES]
    return [
        {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}
        for ids in texts
    ]


@functools.cache
def spoken() -> native.Array:
    """The first sentence at 16 kHz, with half a second of faint noise on each side."""
    (wave,) = onnxruntime.InferenceSession(piper_path()).run(None, piper_feeds()[0])
    wave = np.interp(np.arange(0, wave.size, 22050 / 16000), np.arange(wave.size), wave.ravel())
    padded = np.pad(wave, 8000)
    return np.asarray(padded + np.random.default_rng(0).normal(0, 1e-3, padded.size), np.float32)


def kokoro_feeds() -> list[native.Feeds]:
    table = json.loads(from_hub(KOKORO, "tokenizer.json").read_text())["model"]["vocab"]
    # The voices are not to be had everywhere, so the style is made up.
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    ids = np.array([[0, *(table[sign] for sign in PHONEMES[0]), 0]])
    return [{"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}]


def kokoro_path() -> Path:
    return from_hub(KOKORO, "onnx/model.onnx")


def fix_excitation(path: Path) -> None:
    """Kokoro's noise is its own rounding: it takes the sine of phases near 1e5, and then the angles
    of a spectrum's empty bins. This stores that excitation, as ONNX Runtime computes it for the one
    sentence, and makes the phases an output so that all before them is still compared."""
    model = onnx.load(kokoro_path())
    nodes = {
        node.name.removeprefix("/decoder/decoder/generator/"): node for node in model.graph.node
    }
    source = nodes["Concat_3"]
    model.graph.output.append(onnx.ValueInfoProto(name=source.output[0]))
    peer = onnxruntime.InferenceSession(model.SerializeToString())
    _, excitation = peer.run(None, kokoro_feeds()[0])
    model.graph.initializer.append(numpy_helper.from_array(excitation, source.output[0]))
    source.output[0] = "unused"
    model.graph.output[1].name = nodes["m_source/l_sin_gen/Sin"].input[0]
    onnx.save(model, path)


def stream(rate: int, run: Run) -> None:
    audio, chunk, context = spoken()[:: 16000 // rate], rate * 32 // 1000, rate * 4 // 1000
    state, chances = np.zeros((2, 1, 128), np.float32), []
    for start in range(0, audio.size - chunk - context, chunk):
        window = audio[None, start : start + context + chunk]
        chance, state = run({"input": window, "state": state, "sr": np.array(rate)})
        chances.append(chance.item())
    if not min(chances) < 0.1 < 0.9 < max(chances):
        raise AssertionError("it did not tell speech from silence")


def silero_sequence_feeds() -> list[native.Feeds]:
    windows = np.lib.stride_tricks.sliding_window_view(spoken(), 576)[::512].copy()
    state = np.zeros((1, 1, 128), np.float32)
    return [{"input": windows, "h": state, "c": state}]


def silero(file: str) -> functools.partial[Path]:
    return functools.partial(from_wheel, "silero-vad==6.3", f"silero_vad/data/{file}.onnx")


ENTRIES = {
    "silero-vad": Entry(silero("silero_vad"), functools.partial(stream, 16000)),
    "silero-vad-8khz": Entry(silero("silero_vad"), functools.partial(stream, 8000)),
    "silero-vad-sequence": Entry(silero("silero_vad_16k_sequence"), each(silero_sequence_feeds)),
    "piper": Entry(piper_path, each(piper_feeds)),
    "kokoro": Entry(functools.partial(made, "kokoro", fix_excitation), each(kokoro_feeds)),
}
