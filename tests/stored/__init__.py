"""Files that commit b3c1e5b wrote, which every later version must open. make.py made them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

FOLDER = Path(__file__).parent
T = TypeVar("T")


def last_device(devices: Sequence[T], *_: object) -> Sequence[T]:
    """A policy, and a delegate, that the pickles refer to by name."""
    return devices[-1:]
