"""Sessions that outlive NVIDIA's libraries: at exit, and in a forked child."""

import ctypes
import os
import subprocess
import sys

import pytest

from tests.cuda import support
from tests.cuda.support import Case, on_gpu
from tools import native


def release_at_exit(ours):
    """As the destructor of a C++ global does."""
    register = getattr(ctypes.CDLL(None), "__cxa_atexit")
    assert register(ours.library.linnet_session_release, ours.handle, None) == 0
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(ours))


def made_before_its_first_run(case):
    ours = on_gpu(case.model, kernels="libraries", capture=1)
    release_at_exit(ours)
    for _ in range(2):
        case.check(ours)


def made_before_another_runs(case):
    ours = on_gpu(case.model, kernels="libraries")
    release_at_exit(ours)
    ours = on_gpu(case.model, kernels="libraries")
    case.check(ours)


def forked(case, runs=True):
    ours = on_gpu(case.model, kernels="libraries")
    case.check(ours)
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        case.check(ours)
        return
    if runs:
        with pytest.raises(native.LinnetError, match="before this process was forked"):
            case.check(ours)
    ours.trim()
    ours.library.linnet_session_release(ours.handle)
    os._exit(0)


def forked_and_only_released(case):
    forked(case, runs=False)


WAYS = made_before_its_first_run, made_before_another_runs, forked, forked_and_only_released


@pytest.mark.parametrize("way", [way.__name__ for way in WAYS])
def test_the_process_ends_well(way):
    line = [sys.executable, "-m", __name__, way]
    setting = os.environ | ({} if support.ON_GPU else {"LD_LIBRARY_PATH": str(support.STANDIN)})
    done = subprocess.run(
        line, capture_output=True, text=True, env=setting, cwd=native.ROOT, timeout=120
    )
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    globals()[sys.argv[1]](Case(lambda g: [support.classifier(g)]))
