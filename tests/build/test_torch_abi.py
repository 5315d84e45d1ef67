"""The requirement on torch that a wheel gets, by the interface of torch that its binaries use.

The C++ interface (CXX) changes with each minor version of torch, and every later version keeps the STABLE interface.
`declared` is the author's list of requirements, and the wheel is built against torch 2.11.1.
"""

import pytest

from cuwheel.build import torch_abi
from cuwheel.build.torch_abi import TorchInterface

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize(
    ("interface", "declared", "expected"),
    [
        (TorchInterface.CXX, ["torch>=2.10.0", "numpy"], ["torch==2.11.*", "numpy"]),
        (TorchInterface.CXX, ["Torch==2.11.1"], ["Torch==2.11.*,==2.11.1"]),
        # A limit that excludes the torch of the build is dropped.
        (TorchInterface.CXX, ["torch<2.8"], ["torch==2.11.*"]),
        # An optional requirement is not enough, so a hard requirement is added.
        (TorchInterface.CXX, ['torch; extra == "a"'], ['torch==2.11.*; extra == "a"', "torch==2.11.*"]),
        (TorchInterface.STABLE, ["torch>=2.4,<3,!=2.12.0"], ["torch!=2.12.0,<3,>=2.11"]),
    ],
)
def test_the_authors_stricter_limits_stay(interface, declared, expected):
    assert torch_abi.with_requirement(declared, interface, "2.11.1") == expected
