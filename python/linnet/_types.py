"""Element types by their numbers in ONNX, and their names in NumPy and ONNX Runtime."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
import numpy.typing as npt

from linnet.errors import InvalidArgument, Unsupported

Array = npt.NDArray[Any]

FLOAT32, STRING = 1, 8
ELEMENT, MAP_KEYS, SEQUENCE, OPTIONAL = 0xFF, 0xFF00, 0x10000, 0x20000

_IN_NUMPY = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "object",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
}
_IN_ML_DTYPES = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}
_NAMES = _IN_NUMPY | _IN_ML_DTYPES
_BY_NAME = {name: kind for kind, name in _NAMES.items()}
_IN_ONNX = {kind: name.replace("_", "") for kind, name in _NAMES.items()} | {
    1: "float",
    8: "string",
    11: "double",
    14: "complex64",
    15: "complex128",
    23: "float4e2m1",
    24: "float8e8m0",
    27: "float6e2m3",
    28: "float6e3m2",
}


@functools.cache
def dtype_of(kind: int) -> np.dtype[Any]:
    if kind in _IN_NUMPY:
        return np.dtype(_IN_NUMPY[kind])
    if kind not in _IN_ML_DTYPES:
        raise Unsupported(f"{onnx_name(kind)} has no type in NumPy")
    try:
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _IN_ML_DTYPES[kind]))
    except (ImportError, AttributeError):
        name = _IN_ML_DTYPES[kind]
        raise Unsupported(f"NumPy has no {name}; `pip install -U ml_dtypes` adds it") from None
    return dtype


def type_of(element: npt.DTypeLike | int) -> int:
    """ONNX's number for a type of NumPy's. A number stays as it is."""
    if isinstance(element, int):
        return element
    dtype = np.dtype(element)
    if dtype.kind in "OSUT":
        return STRING
    if dtype.name not in _BY_NAME:
        raise InvalidArgument(f"Linnet has no tensors of {dtype}")
    return _BY_NAME[dtype.name]


def onnx_name(kind: int) -> str:
    """Such as "seq(tensor(float))"."""
    if kind & OPTIONAL:
        return f"optional({onnx_name(kind ^ OPTIONAL)})"
    if kind & SEQUENCE:
        return f"seq({onnx_name(kind ^ SEQUENCE)})"
    if kind & MAP_KEYS:
        return f"map({_IN_ONNX.get(kind >> 8, 'undefined')},{onnx_name(kind & ELEMENT)})"
    return f"tensor({_IN_ONNX.get(kind, 'undefined')})"


def whole_number(what: str, value: Any, bits: int = 63) -> int:
    """A size or a count that fits the library's field."""
    if not hasattr(value, "__index__") or not 0 <= operator.index(value) < 1 << bits:
        raise InvalidArgument(f"{what} must be a whole number from 0 up, not {value!r}")
    return operator.index(value)


def sizes_of(shape: Iterable[Any]) -> list[int]:
    return [whole_number("each size of a shape", size) for size in shape]
