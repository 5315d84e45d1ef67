"""Single-precision matrix products on an NVIDIA GPU."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemm import _core
from gemm._core import cublas_version

__all__ = ["cublas_version", "leaky_relu", "linear", "matmul"]
Array = NDArray[np.float32]


def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    """`a @ b`."""
    left, right, out = _operands(a, b)
    _core.matmul(left.ctypes.data, right.ctypes.data, out.ctypes.data, *left.shape, right.shape[1])
    return out


def linear(x: ArrayLike, weight: ArrayLike, bias: ArrayLike) -> Array:
    """`x @ weight + bias`."""
    left, right, out = _operands(x, weight)
    offset = np.ascontiguousarray(np.broadcast_to(bias, right.shape[1]), np.float32)
    _core.linear(left.ctypes.data, right.ctypes.data, offset.ctypes.data, out.ctypes.data, *left.shape, right.shape[1])
    return out


def leaky_relu(x: ArrayLike, slope: float = 0.01) -> Array:
    """`x`, with its negative entries multiplied by `slope`."""
    values = np.ascontiguousarray(x, np.float32)
    out = np.empty_like(values)
    if values.size:
        _core.leaky_relu(values.ctypes.data, out.ctypes.data, values.size, slope)
    return out


def _operands(a: ArrayLike, b: ArrayLike) -> tuple[Array, Array, Array]:
    left, right = np.ascontiguousarray(a, np.float32), np.ascontiguousarray(b, np.float32)
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != right.shape[0] or not (left.size and right.size):
        raise ValueError(f"cannot multiply matrices of shapes {left.shape} and {right.shape}")
    return left, right, np.empty((left.shape[0], right.shape[1]), np.float32)
