"""Root-mean-square normalisation on an NVIDIA GPU."""

import torch

from rmsnorm import _C  # noqa: F401 - this registers the operator


def rms_norm(x: torch.Tensor, weight: torch.Tensor, epsilon: float = 1e-6) -> torch.Tensor:
    """Return `x` with each row divided by its root mean square, and multiplied by `weight`."""
    return torch.ops.rmsnorm.forward(x, weight, epsilon)
