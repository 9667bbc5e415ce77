"""The names of what Linnet lacks. They can be imported, and using one says what is missing."""

from __future__ import annotations

import enum
from typing import Any, NoReturn

from linnet.errors import Unsupported


class _Absent:
    _why = ""

    def __new__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        raise Unsupported(f"{cls.__name__}: {cls._why}")


class OrtSparseFormat(enum.IntEnum):
    ORT_SPARSE_UNDEFINED = 0
    ORT_SPARSE_COO = 1
    ORT_SPARSE_CSRC = 2
    ORT_SPARSE_BLOCK_SPARSE = 4


class SparseTensor(_Absent):
    _why = "Linnet has no sparse tensors; feed a dense array"

    @classmethod
    def sparse_coo_from_numpy(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls()

    sparse_csr_from_numpy = blocksparse_from_numpy = sparse_coo_from_numpy


class OrtSyncStream(_Absent):
    _why = "Linnet does not use plugins' streams; a run or a copy is done when it returns"


class OrtEpContextData(_Absent):
    _why = "plugins keep what they compile in the model or beside it, and not through callbacks"


class OrtEpContextDataBuffer(OrtEpContextData):
    pass


_NO_PACKAGES = "Linnet does not read or write model packages; load a variant's model by its path"


class ModelPackageWriteMode(enum.IntEnum):
    PRESERVE = 0
    DENSE = 1


class ModelPackage(_Absent):
    _why = _NO_PACKAGES

    @classmethod
    def open(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls()


class ModelPackageContext(_Absent):
    _why = _NO_PACKAGES


class ModelPackageComponentContext(_Absent):
    _why = _NO_PACKAGES


class ModelPackageOptions(_Absent):
    _why = _NO_PACKAGES
