"""examples/ray_embed.py on a local cluster, which can reach nothing but the loopback interface."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from tokenizers import Tokenizer

from bench import zoo
from bench.zoo import quantized
from tests.support import ort_session
from tools.native import BUILD, ROOT

ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]
START = """
import ray, ray_embed, sys
ray.init("local", num_cpus=3, include_dashboard=False, object_store_memory=400 << 20,
         _temp_dir=sys.argv.pop(1))
ray_embed.main()
"""


@pytest.fixture
def home():
    """Its name is short, since Ray keeps sockets under it."""
    with tempfile.TemporaryDirectory() as folder:
        # Without this file, Ray asks the clouds' metadata services where it is.
        Path(folder, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        yield folder


def test_a_data_set_is_embedded(tmp_path, home):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("keeping Ray on the loopback interface needs `unshare --net` and `ip`")
    model, words = quantized.float_minilm(), zoo.from_hub(quantized.MINILM, "tokenizer.json")
    lines = [f"{n} birds sing{' and fly' * (n % 7)}" for n in range(160)]
    (tmp_path / "texts").mkdir()
    for part in range(4):
        (tmp_path / f"texts/{part}.txt").write_text("\n".join(lines[part::4]))
    env = {
        "PATH": os.environ["PATH"],
        "HOME": home,
        "PYTHONPATH": f"{BUILD / 'python'}:{ROOT / 'examples'}",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system: listen on loopback alone
    }
    line = [sys.executable, "-c", START, home, model, words, tmp_path / "texts", tmp_path / "out"]
    done = subprocess.run([*ISOLATED, *line], env=env, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr

    rows = pyarrow.parquet.read_table(tmp_path / "out").to_pylist()
    assert sorted(row["text"] for row in rows) == sorted(lines)
    peer, tokenizer = ort_session(model), Tokenizer.from_file(str(words))
    tokenizer.no_padding()
    for row in rows:
        ids = np.array([tokenizer.encode(row["text"]).ids])
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        mean = peer.run(None, feeds)[0][0].mean(axis=0)
        np.testing.assert_allclose(row["embedding"], mean / np.linalg.norm(mean), atol=1e-5)
