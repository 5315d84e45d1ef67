"""Take apart a label: the local part of a wheel's version, such as the `cu128torch2.9` of 1.0+cu128torch2.9.

Its "backend" is what the build computes with: `cpu`, `xpu`, or a version of CUDA or ROCm. Labels are in lower case.
"""

import re

# Each pattern includes the dot before its item. Items may also follow each other with no dot.
_BACKEND = re.compile(r"\.?(?<![a-z\d])(cpu|xpu|(cu|cuda|rocm)\.?\d+(\.\d{1,2})*)(?=$|\.|torch|pt|cxx)")
_TORCH = re.compile(r"\.?(?<![a-z])(torch|pt)\d+(\.\d{1,2})*(\.?cxx11\.?abi\.?(true|false))?(?=$|\.|cu|cpu|rocm)")
_BACKEND_AFTER_TORCH = re.compile(r"((?:torch|pt)[\d.]*\d)(?=cu|cpu|rocm|xpu)")


def label_without_cuda_part(label: str) -> str:
    """Return `torch2.9` for `cu128torch2.9` or `pt29` for `pt29cpu`, and an empty string for `rocm6.4`."""
    return _BACKEND.sub("", _BACKEND_AFTER_TORCH.sub(r"\1.", label)).strip(".")


def split_off_torch(label: str) -> tuple[str, str]:
    """Return the part of a label that names a build of torch, and the rest. Either may be empty."""
    match = _TORCH.search(label)
    if match is None:
        return "", label
    return match[0].strip("."), _TORCH.sub("", label, count=1).strip(".")
