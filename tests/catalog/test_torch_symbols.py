"""Recognising the mangled names of torch's C++ interface, in gcc's spelling and in MSVC's."""

import pytest

from cuwheel.catalog import torch

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("symbol", "is_torchs"),
    [
        ("_ZNK2at10TensorBase8data_ptrIfEEPT_v", True),
        ("_ZTIN3c105ErrorE", True),
        ("_Z16THPVariable_WrapRKN2at10TensorBaseE", True),
        ("?torchCheckFail@detail@c10@@YAXPEBD0I0@Z", True),
        ("aoti_torch_get_data_ptr", False),
        ("_ZNSt6vectorIiSaIiEE2atEm", False),
        ("_ZN5other5torchEv", False),
    ],
)
def test_torchs_cxx_symbols_are_told_from_others(symbol, is_torchs):
    assert torch.is_cxx_symbol(symbol) == is_torchs
