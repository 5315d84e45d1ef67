"""Test which spellings of a Python version a `Target`, the platform and Python to choose wheels for, accepts."""

import re

import pytest

from cuwheel.errors import InputError
from cuwheel.wheel.target import Target

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize("text", ["3.12", "3.12.4", "312", "cp312", "py312", "cp3.12"])
def test_a_python_version_is_reduced_to_its_minor(text):
    assert Target.from_options("win_amd64", text).python == "3.12"


@pytest.mark.parametrize("text", ["3", "2.7", "pp310", "python3.12", "CP312", " 3.12"])
def test_any_other_python_version_is_refused(text):
    """The cases are a bare major, Python 2, PyPy, a program's name, capitals and a space."""
    with pytest.raises(InputError, match=re.escape(f"{text!r} is not a Python version; give one such as 3.12")):
        Target.from_options("win_amd64", text)
