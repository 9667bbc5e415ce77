from . import backend, backend_rep
from .backend import is_compatible, prepare, run, supports_device

__all__ = ["backend", "backend_rep", "is_compatible", "prepare", "run", "supports_device"]
