"""Recognising the mangled names of torch's C++ interface, in gcc's spelling and in MSVC's."""

import pytest

from cuwheel.catalog import torch

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize(
    ("symbol", "is_torchs"),
    [
        ("_ZNK2at10TensorBase8data_ptrIfEEPT_v", True),  # at::TensorBase::data_ptr<float>
        ("_ZTIN3c105ErrorE", True),  # the type information of c10::Error
        ("_Z16THPVariable_WrapRKN2at10TensorBaseE", True),  # THPVariable_Wrap, which takes an at::TensorBase
        ("?torchCheckFail@detail@c10@@YAXPEBD0I0@Z", True),  # c10::detail::torchCheckFail, as MSVC mangles it
        ("aoti_torch_get_data_ptr", False),  # torch's stable C interface
        ("_ZNSt6vectorIiSaIiEE2atEm", False),  # std::vector<int>::at, where `at` is not the namespace
        ("_ZN5other5torchEv", False),  # other::torch, where `torch` is not the namespace
    ],
)
def test_torchs_cxx_symbols_are_told_from_others(symbol, is_torchs):
    assert torch.is_cxx_symbol(symbol) == is_torchs
