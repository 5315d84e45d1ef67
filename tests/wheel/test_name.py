"""Parsing a wheel's file name, which may have a build tag and a variant label, and writing it again."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuwheel.wheel.name import parse_name

pytestmark = [pytest.mark.portable, pytest.mark.quick]  # `portable` tests run on Windows as well as on Linux


@given(
    version=st.sampled_from(["1.0", "2!1rc1+cu126.a"]),  # the second has an epoch, a pre-release and a local part
    build_tag=st.sampled_from(["", "-1", "-20b"]),
    variant=st.sampled_from(["", "-cu12", "-1.x"]),  # a label that starts with a digit, as a build tag does
)
def test_a_wheels_file_name_is_parsed_and_written_back_unchanged(version, build_tag, variant):
    filename = f"my_pkg-{version}{build_tag}-py2.py3-none-any{variant}.whl"

    parsed = parse_name(filename)

    assert parsed.name == "my-pkg"
    assert str(parsed.version) == version
    assert parsed.variant == variant.removeprefix("-")
    assert len(parsed.tags) == 2  # py2 and py3
    # `for_platform` returns the file name with this platform tag.
    assert parsed.for_platform("any") == filename
    assert parse_name(parsed.without_variant).variant == ""
