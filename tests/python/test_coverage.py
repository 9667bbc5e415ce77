"""The manual names each operator that ONNX Runtime runs on the CPU and Linnet does not."""

from onnxruntime.capi._pybind_state import get_all_opkernel_def

from tests.support import command
from tools import native

# Loading turns these into standard nodes: see conv/test_ort_layouts.py.
UNDONE = {("com.microsoft", "NhwcMaxPool"), ("com.microsoft", "QLinearConv")}


def test_what_is_missing_is_listed():
    rows = command(program="tests/unit/list_operators").stdout.splitlines()
    ours = {tuple(row.split("\t")[:2]) for row in rows} | UNDONE
    theirs = {(k.domain, k.op_name) for k in get_all_opkernel_def() if k.provider.startswith("CPU")}
    assert len(theirs) > 300
    missing = {name for domain, name in theirs - ours if domain != "com.microsoft.nchwc"}
    assert missing == {"SparseToDenseMatMul"}
    assert "SparseToDenseMatMul" in (native.ROOT / "docs/operators.md").read_text()
