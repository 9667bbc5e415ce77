"""The examples of docs/python.md, in order, as one program."""

import shutil

from tests.package.support import DIGITS, EXAMPLE_PROVIDER, blocks, python


def test_the_manual_s_examples_run(tmp_path):
    shutil.copy(DIGITS, tmp_path)
    shutil.copy(EXAMPLE_PROVIDER, tmp_path)
    examples = blocks("docs/python.md", "python")
    assert len(examples) > 5
    done = python("-c", "\n".join(examples), cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("1\n")
