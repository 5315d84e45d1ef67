"""Test properties of the parsers for what users type: GPU architectures, CUDA versions and driver versions.

An architecture such as 8.6 has the number `sm` 86. Its suffix `a` means code for that architecture alone, and `f` means
code for its family.
"""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuwheel.catalog import gpus, releases
from cuwheel.catalog.versions import parse_cuda, version_starts_with, version_tuple
from cuwheel.errors import InputError

pytestmark = [pytest.mark.portable, pytest.mark.quick]  # `portable` tests run on Windows as well as on Linux

ARCHITECTURE_SPELLINGS = (
    "{major}.{minor}{suffix}",
    "{major}{minor}{suffix}",
    "sm_{major}{minor}{suffix}",
    "sm{major}{minor}{suffix}",
    "compute_{major}{minor}{suffix}",
    "{major}.{minor}{suffix}+ptx",  # as in TORCH_CUDA_ARCH_LIST
    " {major}{minor}{suffix}-real",  # as in CMake, and with a stray space
)
# The characters of real spellings, and two that str.isdigit takes for digits: an Arabic three and a superscript two.
CONFUSING_CHARACTERS = "0123456789._+-smvRcpx\u0663\u00b2 "
# The range of plausible results.
LOWEST_SM = 30  # architecture 3.0
SM_LIMIT = 1000  # an architecture's number has at most three digits
OLDEST_DRIVER_BRANCH = 400  # a smaller number, such as 12.7, is a CUDA version that was given by mistake
OLDEST_CUDA_MAJOR = 11  # cuwheel refuses any older CUDA


@given(
    major=st.integers(3, 99),
    minor=st.integers(0, 9),
    suffix=st.sampled_from(["", "a", "f"]),
    spelling=st.sampled_from(ARCHITECTURE_SPELLINGS),
    in_capitals=st.booleans(),
)
def test_every_spelling_of_an_architecture_is_the_same(major, minor, suffix, spelling, in_capitals):
    text = spelling.format(major=major, minor=minor, suffix=suffix)
    if in_capitals:
        text = text.upper()

    assert gpus.parse(text).sm == major * 10 + minor
    assert gpus.suffix(text) == suffix


@given(
    major=st.integers(12, 99),  # from 12 on, since the early releases of CUDA 11 are refused
    minor_and_patch=st.lists(st.integers(0, 120), max_size=2),
    spelling=st.sampled_from(["{}", "v{}", " V{} "]),
)
def test_a_cuda_version_keeps_its_numbers_and_is_matched_by_whole_numbers(major, minor_and_patch, spelling):
    parts = (major, *minor_and_patch)

    version = parse_cuda(spelling.format(".".join(map(str, parts))))

    assert version_tuple(version) == parts
    assert version_starts_with(f"{version}.7", version)  # 12.1.7 is a release of 12.1
    assert not version_starts_with(f"{version}1", version)  # 12.11 is not


@given(st.text(CONFUSING_CHARACTERS, max_size=8))
def test_any_other_word_is_refused_or_parsed_to_something_plausible(text):
    with contextlib.suppress(InputError):
        assert LOWEST_SM <= gpus.parse(text).sm < SM_LIMIT
    with contextlib.suppress(InputError):
        assert releases.parse_driver(text) >= OLDEST_DRIVER_BRANCH
    with contextlib.suppress(InputError):
        assert version_tuple(parse_cuda(text))[0] >= OLDEST_CUDA_MAJOR
