"""Test the rule `executable-stack`: a library asks for an executable stack, which glibc 2.41 refuses to load.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
"""

import pytest

from tests.support.kit import compile_extension, compile_library, write_demo_wheel, write_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize(("flag", "expected"), [("execstack", ["error[executable-stack]"]), ("noexecstack", [])])
def test_an_executable_stack_in_the_wheel_is_an_error(offline, tmp_path, flag, expected):
    path = write_demo_wheel(tmp_path, compile_extension(flags=(f"-Wl,-z,{flag}",)))

    assert offline("check", path).found == expected


def test_an_executable_stack_in_a_dependency_is_traced_to_that_package(offline, links, tmp_path):
    helper = compile_library("libhelper.so", defines=("help",), flags=("-Wl,-z,execstack",))
    write_wheel(links, "helper", files={"helper/libhelper.so": helper})
    binary = compile_extension("help", links=[helper], rpath="$ORIGIN/../helper")

    (finding,) = offline("check", write_demo_wheel(tmp_path, binary, ["helper"])).findings("executable-stack")

    # The chain names each binary that leads to the fault, with the package of one that is not in the wheel.
    assert finding["chain"] == ["_core.abi3.so", "libhelper.so (helper)"]
    assert finding["fix"] == "require a version of helper that does not"


@pytest.mark.parametrize(("imports", "severity"), [("_core, _more", "error"), ("_core", "warning")])
def test_a_dependencys_stack_is_an_error_only_if_the_import_needs_it(offline, links, tmp_path, imports, severity):
    helper = compile_library("libhelper.so", flags=("-Wl,-z,execstack",))
    write_wheel(links, "helper", files={"helper/libhelper.so": helper})
    files = {"demo/_more.abi3.so": compile_library(links=(helper,), rpath="$ORIGIN/../helper", module="_more")}
    path = write_demo_wheel(tmp_path, compile_extension(), ["helper"], f"from . import {imports}", files)

    assert offline("check", path).found == [f"{severity}[executable-stack]"]
