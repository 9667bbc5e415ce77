"""Optimum imports this to find the dtypes of a session's inputs and outputs."""

from typing import Any

import numpy as np

_RENAMED = {"float": "float32", "double": "float64"}


def _dtype_name(ort_type: str) -> str:
    name = ort_type.removeprefix("tensor(").removesuffix(")")
    return _RENAMED.get(name, name)


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        try:
            return np.dtype(_dtype_name(ort_type)).type
        except TypeError:
            raise ValueError(f"NumPy has no dtype for {ort_type}") from None

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        import torch

        dtype = getattr(torch, _dtype_name(ort_type), None)
        if not isinstance(dtype, torch.dtype):
            raise ValueError(f"PyTorch has no dtype for {ort_type}")
        return dtype
