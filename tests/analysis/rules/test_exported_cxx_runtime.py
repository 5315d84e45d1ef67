"""Test the rule `exported-cxx-runtime`: a library exports the libstdc++ that it links statically.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` compiles a shared library, and `write_wheel` writes a wheel. `unzip_wheels` unzips it into a folder,
  as an installer would into site-packages. `run_python` runs code in a new process.
"""

import pytest

from tests.support.kit import compile_library, run_python, unzip_wheels, write_wheel

DIGITS = """
#include <iostream>
#include <sstream>
extern "C" int digits() { std::ostringstream out; out << 12345ul; return out.str().size(); }
"""
# Loads a library that uses the system's libstdc++, and then the wheel's. Each counts 5 digits if its streams work.
BESIDE_THE_SYSTEMS = """
import ctypes
first, second = ctypes.CDLL("{0}/libother.so"), ctypes.CDLL("{0}/demo/libdemo.so")
print(first.digits(), second.digits())
"""


def cxx_library(*flags):
    return compile_library(code=DIGITS, compiler=("g++",), flags=flags)


@pytest.mark.parametrize(
    ("flags", "found"), [((), ["warning[exported-cxx-runtime]"]), (("-Wl,--exclude-libs,libstdc++.a",), [])]
)
def test_streams_break_exactly_when_it_is_reported(offline, tmp_path, flags, found):
    built = write_wheel(tmp_path, "demo", files={"demo/libdemo.so": cxx_library("-static-libstdc++", *flags)})
    site = unzip_wheels(tmp_path / "site", built)
    (site / "libother.so").write_bytes(cxx_library())

    streams_work = run_python(BESIDE_THE_SYSTEMS.format(site)).stdout == "5 5\n"

    assert offline("check", built).found == found
    assert streams_work == (not found)
