"""Properties of the parsers for what users type: GPU architectures, CUDA versions and driver versions."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuwheel.catalog import gpus, releases
from cuwheel.catalog.versions import parse_cuda, starts_with, version_tuple
from cuwheel.errors import InputError

pytestmark = [pytest.mark.portable, pytest.mark.quick]

ARCHITECTURE_SPELLINGS = (
    "{major}.{minor}{suffix}",
    "{major}{minor}{suffix}",
    "sm_{major}{minor}{suffix}",
    "sm{major}{minor}{suffix}",
    "compute_{major}{minor}{suffix}",
    "{major}.{minor}{suffix}+ptx",
    " {major}{minor}{suffix}-real",
)
# The characters of real spellings, and two that str.isdigit takes for digits: an Arabic three and a superscript two.
CONFUSING_CHARACTERS = "0123456789._+-smvRcpx\u0663\u00b2 "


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
    major=st.integers(12, 99),
    minor_and_patch=st.lists(st.integers(0, 120), max_size=2),
    spelling=st.sampled_from(["{}", "v{}", " V{} "]),
)
def test_a_cuda_version_keeps_its_numbers_and_is_matched_by_whole_numbers(major, minor_and_patch, spelling):
    parts = (major, *minor_and_patch)

    version = parse_cuda(spelling.format(".".join(map(str, parts))))

    assert version_tuple(version) == parts
    assert starts_with(f"{version}.7", version)
    assert not starts_with(f"{version}1", version)


@given(st.text(CONFUSING_CHARACTERS, max_size=8))
def test_any_other_word_is_refused_or_parsed_to_something_plausible(text):
    with contextlib.suppress(InputError):
        assert 30 <= gpus.parse(text).sm < 1000
    with contextlib.suppress(InputError):
        assert releases.parse_driver(text) >= 400
    with contextlib.suppress(InputError):
        assert version_tuple(parse_cuda(text))[0] >= 11
