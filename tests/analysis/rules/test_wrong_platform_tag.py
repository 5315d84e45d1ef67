"""Test the rule `wrong-platform-tag`: the wheel's tag lets it be installed where a binary cannot be used.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `install_and_get_error` really imports `demo` with the given wheels installed, and returns the error or an empty
  string.
"""

import sys

import pytest

from tests.support import dlls
from tests.support.kit import compile_extension, compile_library, install_and_get_error, write_demo_wheel, write_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
ERROR = ["error[wrong-platform-tag]"]
WARNING = ["warning[wrong-platform-tag]"]
# pthread_create moved into libc in glibc 2.34, and has that symbol version.
NEEDS_GLIBC_2_34 = "int pthread_create(); int start(void) { return pthread_create(0, 0, 0, 0); }"
IMPORT = "from . import _core"
GUARDED_IMPORT = "try:\n from . import _core\nexcept: pass"
MACH_O = bytes.fromhex("cffaedfe0c000001") + bytes(4096)  # starts as a binary for macOS does
E_MACHINE = 18  # the offset of that field in an ELF file
EM_AARCH64 = b"\xb7\0"
FOR_ONE_PYTHON = "cpython-399-x86_64-linux-gnu.so"  # a suffix that only Python 3.99 would import


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("manylinux2014_x86_64", ERROR),  # promises glibc 2.17
        ("manylinux_2_28_x86_64", ERROR),
        ("manylinux_2_34_x86_64", []),
        ("manylinux_2_34_aarch64", ERROR),  # the binary is for x86_64
        ("any", ERROR),  # promises a wheel with no binary
    ],
)
def test_the_tag_must_have_the_binarys_glibc_and_machine(offline, tmp_path, platform, expected):
    path = write_demo_wheel(tmp_path, compile_extension(code=NEEDS_GLIBC_2_34), tag=f"py3-none-{platform}")

    assert offline("check", path).found == expected


@pytest.mark.parametrize(
    ("platform", "init", "expected"),
    [
        ("any", "from ._core import f", ERROR),
        ("any", "try:\n from ._core import f\nexcept ImportError: pass", WARNING),
        ("win_amd64", IMPORT, []),
    ],
)
def test_a_module_for_windows_alone_needs_a_tag_for_windows(offline, tmp_path, platform, init, expected):
    files = {"demo/__init__.py": init, "demo/_core.pyd": dlls.compile_dll("_core.pyd")}
    path = write_wheel(tmp_path, "demo", files=files, tag=f"py3-none-{platform}")

    assert offline("check", path).found == expected


@pytest.mark.parametrize(("condition", "expected"), [("True", ERROR), ("os.name == 'nt'", WARNING)])
def test_a_dll_is_an_error_only_if_the_import_opens_it_on_linux(offline, tmp_path, condition, expected):
    init = f"import ctypes, os\nif {condition}: ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'core.dll'))"
    files = {"demo/__init__.py": init, "demo/core.dll": dlls.compile_dll("core.dll")}
    path = write_wheel(tmp_path, "demo", files=files, tag="py3-none-any")

    assert offline("check", path).found == expected
    assert bool(install_and_get_error(tmp_path, path)) == (expected == ERROR)


@pytest.mark.parametrize(
    ("suffixes", "init", "tag", "expected"),
    [
        (["abi3.so"], IMPORT, "cp310-abi3", []),
        (["abi3t.so"], IMPORT, "cp310-abi3", ERROR),
        (["abi3-x86_64-linux-gnu.so"], IMPORT, "cp310-abi3", ERROR),
        (["abi3t.so"], IMPORT, "cp315-abi3", []),
        ([FOR_ONE_PYTHON], IMPORT, "cp310-abi3", ERROR),
        ([FOR_ONE_PYTHON], GUARDED_IMPORT, "cp310-abi3", WARNING),  # the package survives a failed import
        ([FOR_ONE_PYTHON, "abi3.so"], IMPORT, "cp310-abi3", []),  # other Pythons take the second file
        ([FOR_ONE_PYTHON, "py"], IMPORT, "cp310-abi3", []),  # other Pythons take the module in pure Python
    ],
)
def test_an_abi3_module_has_a_name_that_the_oldest_python_looks_for(offline, tmp_path, suffixes, init, tag, expected):
    """Python knows the suffixes `abi3t.so` and `abi3-PLATFORM.so` only from 3.15 on."""
    files = {"demo/__init__.py": init}
    for suffix in suffixes:
        files[f"demo/_core.{suffix}"] = "" if suffix == "py" else compile_extension()
    path = write_wheel(tmp_path, "demo", files=files, tag=f"{tag}-linux_x86_64")

    assert offline("check", path).found == expected
    if sys.version_info < (3, 15) and tag == "cp310-abi3":
        assert bool(install_and_get_error(tmp_path, path)) == (expected == ERROR)


@pytest.mark.parametrize(
    ("version", "severities"), [("GLIBCXX_3.4.30", ["warning"]), ("GLIBCXX_3.4.29", ["note"]), ("GLIBCXX_3.4.21", [])]
)
def test_a_new_cxx_runtime_under_a_plain_linux_tag_is_reported(offline, tmp_path, version, severities):
    """The tag linux_x86_64 promises no oldest system. RHEL 9 lacks the first version, and RHEL 8 the second too."""
    runtime = compile_library("libstdc++.so.6", defines=("wait",), version=version)
    built = write_demo_wheel(tmp_path, compile_extension("wait", links=[runtime]))

    ran = offline("check", built)

    assert [finding["severity"] for finding in ran.findings("wrong-platform-tag")] == severities
    assert version in ran.wheel["requires"]["system"]
    assert ("manylinux_2_35" in offline("patch", built, "-o", "out").path.name) == (severities == ["warning"])


def test_a_build_for_another_vendors_gpus_may_need_a_newer_system(offline, tmp_path):
    newer = compile_library(
        calls=("added",), links=(compile_library("libm.so.6", defines=("added",), version="GLIBC_2.35"),)
    )
    files = {"demo/libops_cuda12.so": compile_library(), "demo/libops_xpu.so": newer}

    ran = offline(
        "check", write_demo_wheel(tmp_path, compile_extension(), files=files, tag="py3-none-manylinux_2_28_x86_64")
    )

    assert ran.found == []


@pytest.mark.parametrize(("condition", "expected"), [("True", ERROR), ("sys.platform == 'darwin'", WARNING)])
def test_a_library_for_macos_is_an_error_only_if_the_import_opens_it_on_linux(offline, tmp_path, condition, expected):
    init = f"import ctypes, os, sys\nif {condition}: ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'a.dylib'))"
    path = write_wheel(tmp_path, "demo", files={"demo/__init__.py": init, "demo/a.dylib": MACH_O}, tag="py3-none-any")

    assert offline("check", path).found == expected
    assert bool(install_and_get_error(tmp_path, path)) == (expected == ERROR)


@pytest.mark.parametrize(
    ("name", "init", "expected"),
    [
        ("_core.cpython-311-darwin.so", "import demo._core", ERROR),
        ("_core.so", "import demo._core", ERROR),
        ("_core.so", "try:\n import demo._core\nexcept ImportError: pass", []),
    ],
)
def test_a_module_for_macos_is_an_error_if_the_import_needs_it(offline, tmp_path, name, init, expected):
    path = write_wheel(tmp_path, "demo", files={"demo/__init__.py": init, f"demo/{name}": MACH_O}, tag="py3-none-any")

    assert offline("check", path).found == expected
    assert bool(install_and_get_error(tmp_path, path)) == bool(expected)


@pytest.mark.parametrize(("member", "expected"), [("demo/_more.abi3.so", ERROR), ("demo/arm/libtool.so", WARNING)])
def test_a_binary_for_another_cpu_is_no_error_beside_those_that_the_import_needs(offline, tmp_path, member, expected):
    module = compile_library(module="_more")
    for_aarch64 = module[:E_MACHINE] + EM_AARCH64 + module[E_MACHINE + 2 :]
    init = f"{IMPORT}\nfrom . import _more" if expected == ERROR else IMPORT
    path = write_demo_wheel(tmp_path, compile_extension(), init=init, files={member: for_aarch64})

    findings = offline("check", path).findings("wrong-platform-tag")

    assert [f"{finding['severity']}[wrong-platform-tag]" for finding in findings] == expected
    assert bool(install_and_get_error(tmp_path, path)) == (expected == ERROR)


@pytest.mark.parametrize(
    ("python", "checked", "init", "expected"),
    [
        ("py3", "3.11", IMPORT, ERROR),
        ("cp311", "3.11", IMPORT, ERROR),
        ("py3", "3.11", GUARDED_IMPORT, WARNING),
        ("py3", "3.12", IMPORT, WARNING),
        ("cp312", "3.12", IMPORT, []),
    ],
)
def test_a_module_that_is_named_for_one_python_needs_that_tag(offline, tmp_path, python, checked, init, expected):
    files = {"demo/__init__.py": init, "demo/_core.cpython-312-x86_64-linux-gnu.so": compile_extension()}
    path = write_wheel(tmp_path, "demo", files=files, tag=f"{python}-none-linux_x86_64")

    assert offline("check", path, "--python-version", checked).found == expected
