"""Sparse products and element-wise expressions on an NVIDIA GPU, in single precision."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparse import _core
from sparse._core import machine_code, versions

__all__ = ["apply", "machine_code", "matvec", "row_sums", "versions"]
Array = NDArray[np.float32]


def matvec(indptr: ArrayLike, indices: ArrayLike, data: ArrayLike, x: ArrayLike) -> Array:
    """The CSR matrix times `x`."""
    starts, values = _rows(indptr, data)
    columns, vector = np.ascontiguousarray(indices, np.int32), np.ascontiguousarray(x, np.float32)
    if columns.shape != values.shape or vector.ndim != 1 or not np.all((columns >= 0) & (columns < vector.size)):
        raise ValueError("each value needs a column, and each column an entry of x")
    out = np.empty(starts.size - 1, np.float32)
    _core.matvec(*(one.ctypes.data for one in (starts, columns, values, vector, out)), out.size, vector.size)
    return out


def row_sums(indptr: ArrayLike, data: ArrayLike) -> Array:
    starts, values = _rows(indptr, data)
    out = np.empty(starts.size - 1, np.float32)
    _core.row_sums(starts.ctypes.data, values.ctypes.data, out.ctypes.data, out.size)
    return out


def apply(expression: str, x: ArrayLike) -> Array:
    """A CUDA C++ expression in `x`, for each entry."""
    values = np.array(x, np.float32, order="C")
    if values.size:
        _core.apply(expression, values.ctypes.data, values.size)
    return values


def _rows(indptr: ArrayLike, data: ArrayLike) -> tuple[NDArray[np.int32], Array]:
    starts, values = np.ascontiguousarray(indptr, np.int32), np.ascontiguousarray(data, np.float32)
    if starts.ndim != 1 or starts.size < 2 or starts[0] or starts[-1] != values.size or np.any(np.diff(starts) < 0):
        raise ValueError("indptr must rise from 0 to the number of values")
    return starts, values
