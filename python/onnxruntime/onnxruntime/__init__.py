"""Not ONNX Runtime: Linnet under that name, for packages that require it."""

import sys

try:
    from linnet.compat import _fill
except ModuleNotFoundError as error:
    if error.name not in ("linnet", "linnet.compat"):
        raise
    raise ImportError(
        "this onnxruntime is Linnet's companion, and Linnet is not installed. In its source, run "
        "`pip install .`; or for Microsoft's package, `pip install --force-reinstall onnxruntime`"
    ) from None

_fill(sys.modules[__name__])
