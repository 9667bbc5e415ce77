"""sherpa-onnx, as its makers package it, with its libonnxruntime.so swapped for ours."""

import json
import shutil
import subprocess
import sys

import numpy as np

from bench import zoo
from bench.zoo import speech
from tests.support import BUILD

PROGRAM = """
import json, sys, numpy, sherpa_onnx
config = sherpa_onnx.VadModelConfig()
config.silero_vad.model = sys.argv[1]
config.silero_vad.min_silence_duration = 0.1
detector, wave, found = sherpa_onnx.VoiceActivityDetector(config), numpy.load(sys.argv[2]), []
for start in range(0, len(wave), 512):
    detector.accept_waveform(wave[start : start + 512])
detector.flush()
while not detector.empty():
    found.append([detector.front.start, len(detector.front.samples)])
    detector.pop()
paths = {line.split()[-1] for line in open("/proc/self/maps") if "libonnxruntime" in line}
print(json.dumps([found, [b"in place of ONNX Runtime" in open(p, "rb").read() for p in paths]]))
"""


def test_voice_activity_detection(tmp_path):
    theirs = zoo.wheels("sherpa-onnx==2.0.4", "sherpa-onnx-core==2.0.4")
    ours = shutil.copytree(theirs, tmp_path / "swapped")
    shutil.copy(BUILD / "ort/libonnxruntime.so.1", ours / "sherpa_onnx/lib/libonnxruntime.so")
    np.save(tmp_path / "wave.npy", np.tile(speech.spoken(), 3))

    def detect(folder):
        line = [sys.executable, "-c", PROGRAM, speech.silero("silero_vad")(), tmp_path / "wave.npy"]
        return json.loads(subprocess.check_output(line, cwd=folder))

    expected, is_linnet = detect(theirs)
    assert len(expected) >= 3 and is_linnet == [False]
    assert detect(ours) == [expected, [True]]
