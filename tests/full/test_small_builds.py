"""Libraries that are built with LINNET_OPERATORS and LINNET_ISAS, against the whole one."""

import os
import subprocess

import numpy as np
import pytest

from bench import models, zoo
from tests.small_builds import lacking, listing
from tests.support import CPU_FLAGS, session
from tools import native

ENTRIES = zoo.entries()
needs_avx2 = pytest.mark.skipif("avx2" not in CPU_FLAGS, reason="this processor lacks avx2")


def small_library(folder, paths):
    (folder / "operators.txt").write_text(listing(*paths))
    options = ["-DLINNET_OPERATORS=operators.txt", "-DLINNET_ISAS=avx2", "-DLINNET_CUDA=OFF"]
    for line in (
        ["-S", native.ROOT, "-B", ".", *options, "-DLINNET_WERROR=ON"],
        ["--build", ".", "--target", "linnet", "--parallel", str(os.cpu_count())],
    ):
        done = subprocess.run(["cmake", *line], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    return folder


def assert_runs_as_the_whole(build, path, feeds):
    small, whole = native.Session(path, build=build), session(path, "avx2")
    assert small.kernels(feeds) == whole.kernels(feeds)
    np.testing.assert_equal(small.run(feeds), whole.run(feeds))


@pytest.fixture(scope="module")
def mobilenet(tmp_path_factory):
    paths = [models.path_of("mobilenet_v2", exporter) for exporter in models.EXPORTERS]
    return small_library(tmp_path_factory.mktemp("mobilenet"), paths)


@needs_avx2
@pytest.mark.parametrize("exporter", models.EXPORTERS)
def test_mobilenet_takes_the_same_steps_to_the_same_bits(mobilenet, exporter):
    path = models.path_of("mobilenet_v2", exporter)
    assert_runs_as_the_whole(mobilenet, path, models.feeds("mobilenet_v2"))


@needs_avx2
def test_mobilenet_needs_less_than_400_kb(mobilenet, tmp_path):
    stripped = tmp_path / "stripped.so"
    subprocess.run(["strip", "-o", stripped, mobilenet / "liblinnet.so"], check=True)
    assert stripped.stat().st_size < 400_000


@needs_avx2
def test_a_model_that_needs_more_is_refused_with_all_that_is_missing(mobilenet):
    with pytest.raises(native.LinnetError) as refusal:
        native.Session(models.path_of("resnet50"), build=mobilenet)
    assert refusal.value.code == native.UNSUPPORTED
    for name in "Relu", "MaxPool":
        assert f"operator {name} (not in this build's LINNET_OPERATORS)" in str(refusal.value)
    assert "Conv" not in str(refusal.value)


@needs_avx2
@pytest.mark.parametrize(
    "names",
    [
        ("minilm-optimized", "mobilenet_v2-qoperator", "lightgbm-row"),
        ("minilm-quantized", "silero-vad", "efficientnet_b0"),
    ],
    ids="+".join,
)
def test_other_models_take_the_same_steps_to_the_same_bits(names, tmp_path):
    build = small_library(tmp_path, [ENTRIES[name].path() for name in names])
    for entry in map(ENTRIES.get, names):
        feeds, _ = entry.record(session(entry.path()).run)[0]
        assert_runs_as_the_whole(build, entry.path(), feeds)


def test_the_rules_give_real_models_what_they_use():
    assert not lacking({entry.path() for entry in ENTRIES.values()})


def test_the_rules_give_the_models_of_all_other_tests_what_they_use():
    recorded = sorted((native.BUILD / "seeds/model").glob("*"))
    assert len(recorded) > 1000, "`make test` records them"
    assert not lacking(recorded)
