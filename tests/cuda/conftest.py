import contextlib
import ctypes

import pytest

from tests.cuda import support


@pytest.fixture(autouse=True, scope="session")
def libraries():
    if support.ON_GPU:
        with contextlib.suppress(ImportError):
            import torch  # noqa: F401 (both then use its copies of the libraries)
        # Making the context anew for each test would take most of the time.
        cu, context = support.driver(), ctypes.c_void_p()
        assert not cu.cuInit(0) and not cu.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        return
    if not support.PROVIDER.exists():
        pytest.skip("the CUDA provider was not built, as it needs nvcc")
    if not (support.STANDIN / support.STANDIN_FILES[-1]).exists():
        pytest.skip("the stand-ins were not built, as they need x86-64 and a C++ compiler")
    for name in support.STANDIN_FILES:
        ctypes.CDLL(str(support.STANDIN / name))


@pytest.fixture(scope="session")
def images():
    return support.Case(lambda g: [support.classifier(g)])


@pytest.fixture(scope="session")
def text():
    return support.Case(lambda g: [support.encoder(g, 16)])


@pytest.fixture(scope="session")
def simple():
    return support.Case(lambda g: [g.Softmax(g.Relu(g.Neg(g.input("b", 1000))))])


@pytest.fixture
def stream():
    """One of the caller's, in the primary context of the first device."""
    cu, context, made = support.driver(), ctypes.c_void_p(), ctypes.c_void_p()
    assert not cu.cuInit(0) and not cu.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    assert not cu.cuCtxPushCurrent_v2(context) and not cu.cuStreamCreate(ctypes.byref(made), 1)
    yield made
    assert not cu.cuStreamDestroy_v2(made) and not cu.cuCtxPopCurrent_v2(ctypes.byref(context))
    assert not cu.cuDevicePrimaryCtxRelease_v2(0)
