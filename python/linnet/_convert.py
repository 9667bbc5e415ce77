"""Tensors from whatever is fed. Plain arrays never come here: the extension wraps those itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from linnet import _core, _dlpack, _types
from linnet._environment import Environment
from linnet._types import ELEMENT, MAP_KEYS, OPTIONAL, SEQUENCE, STRING, Array
from linnet.errors import InvalidArgument


class HasTensor:
    _tensor: _core.Tensor


def _is_plain(array: Array) -> bool:
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def from_array(array: Array) -> _core.Tensor:
    """It shares the array's memory if the layout allows."""
    kind = _types.type_of(array.dtype)
    if kind == STRING:
        return _core.Tensor.from_strings(array.shape, array.ravel().tolist())
    if _core.type_bits(kind) < 8:
        return from_array(array.astype(np.float32)).convert(kind)
    if not _is_plain(array):
        array = np.array(array, _types.dtype_of(kind), order="C")
    address = array.ctypes.data
    return _core.Tensor.wrap(kind, array.shape, address, None, array, array.flags.writeable)


def shared_or_copied(value: Any) -> Any:
    """For a run that comes later. What ONNX Runtime cannot use where it lies, it copies at once."""
    if isinstance(value, np.ndarray):
        is_shared = _is_plain(value) and value.dtype.kind not in "OSUT"
        return value if is_shared else value.copy()
    if isinstance(value, list | tuple):
        return [shared_or_copied(item) for item in value]
    return dict(value) if isinstance(value, Mapping) else value


def _from_numbers(value: Any, kind: int) -> Array:
    """Lists and Python's scalars have no type of their own, so they take the port's."""
    dtype = _types.dtype_of(kind)
    found = np.asarray(value)
    if kind == STRING:
        return np.array(value, object)
    if found.dtype.kind in "OSUc":
        raise InvalidArgument(f"this {type(value).__name__} does not hold {dtype} numbers")
    array = np.array(value, dtype)
    if dtype.kind in "biu" and not np.array_equal(array, found):
        raise InvalidArgument(f"some of the numbers are not values of {dtype}")
    return array


def _from_container(value: Any, kind: int, env: Environment) -> _core.Tensor:
    if kind & OPTIONAL:
        items = [] if value is None else [to_tensor(value, kind ^ OPTIONAL, env)]
    elif kind & SEQUENCE and isinstance(value, list | tuple):
        items = [to_tensor(item, kind ^ SEQUENCE, env) for item in value]
    elif not kind & SEQUENCE and isinstance(value, Mapping):
        items = [
            to_tensor(list(value), (kind & MAP_KEYS) >> 8, env),
            to_tensor(list(value.values()), kind & ELEMENT, env),
        ]
    elif not kind & SEQUENCE and isinstance(value, list) and len(value) == 1:
        # A batch of one map is taken as that map.
        return _from_container(value[0], kind, env)
    else:
        raise InvalidArgument(f"expected {_types.onnx_name(kind)}, not {type(value).__name__}")
    return _core.Tensor.from_items(kind, items)


def to_tensor(value: Any, kind: int, env: Environment) -> _core.Tensor:
    """`kind` is the port's type. An array keeps its own, so that a wrong one is refused."""
    if isinstance(value, HasTensor) and (value._tensor.type & OPTIONAL or not kind & OPTIONAL):
        return value._tensor
    if kind > ELEMENT:
        return _from_container(value, kind, env)
    if isinstance(value, np.ndarray):
        return from_array(value)
    if isinstance(value, list | tuple | int | float | str | bytes):
        return from_array(_from_numbers(value, kind))
    if isinstance(value, np.generic):
        return from_array(np.asarray(value))
    if hasattr(value, "__dlpack__") or _dlpack.is_capsule(value):
        return _dlpack.import_tensor(value, env)[0]
    array = np.asarray(value)
    if array.dtype == object and not hasattr(value, "__array__"):
        raise InvalidArgument(f"expected an array, not {type(value).__name__}")
    return from_array(array)


def to_input(env: Environment, value: Any, kind: int, name: str) -> _core.Tensor:
    try:
        return to_tensor(value, kind, env)
    except (ValueError, OverflowError, BufferError) as error:
        raise InvalidArgument(f"input {name!r}: {error}") from error
