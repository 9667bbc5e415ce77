from linnet.backend import LinnetBackend as OnnxRuntimeBackend
from linnet.backend import is_compatible, prepare, run, supports_device

__all__ = ["OnnxRuntimeBackend", "is_compatible", "prepare", "run", "supports_device"]
