"""The log, which custom operators and plugins write to. At level 1 a session says its devices."""

from __future__ import annotations

import operator
from collections.abc import Callable

from linnet import _core
from linnet.errors import InvalidArgument

INFO, WARNING, FATAL = 1, 2, 4

_severity = WARNING


def _checked(severity: int) -> int:
    if not 0 <= operator.index(severity) <= FATAL:
        raise InvalidArgument(f"a severity is from 0 (verbose) to 4 (fatal), not {severity}")
    return operator.index(severity)


def level_for(own: int = -1) -> int:
    """The least severe level that is written, given that of a session's options."""
    return _severity if own == -1 else _checked(own)


def set_default_logger_severity(severity: int) -> None:
    """From 0, verbose, to 4, fatal. It applies to later sessions and plugins."""
    global _severity
    _severity = _checked(severity)


def set_default_logger_verbosity(verbosity: int) -> None:
    """As in ONNX Runtime's releases, no message has a verbosity."""


def set_default_logger_callback(
    callback: Callable[[int, str, str, str, str], object] | None, severity: int = WARNING
) -> None:
    """`callback(severity, category, logid, location, message)` replaces the standard error stream.

    That still gets the messages of threads that Python did not start. None restores it.
    """
    _checked(severity)
    if callback is not None:
        if not callable(callback):
            raise InvalidArgument(f"the log's callback must be callable or None, not {callback!r}")
        set_default_logger_severity(severity)
    _core.set_log_callback(callback)
