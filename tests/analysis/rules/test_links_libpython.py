"""Test the rule `links-libpython`: a library needs libpython, which a static Python lacks.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `install_and_get_error` really imports wheels, and returns the last line of the traceback.
- The command `patch` writes a mended copy of a wheel, at the run's `path`. A "need" is a library that a binary links.
"""

import pytest

from tests.support.kit import compile_extension, compile_library, install_and_get_error, run_checked, write_demo_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
# The library that the faulty binaries link.
LIBPYTHON = "libpython3.99.so.1.0"  # no machine has this version


def test_the_need_is_an_error_that_patch_drops(offline, tmp_path):
    faulty = write_demo_wheel(tmp_path / "faulty", compile_extension(links=[compile_library(LIBPYTHON)]))
    healthy = write_demo_wheel(tmp_path / "healthy", compile_extension())

    patched = offline("patch", faulty, "-o", "out")

    assert LIBPYTHON in install_and_get_error(tmp_path, faulty)
    assert offline("check", faulty).found == ["error[links-libpython]"]
    assert offline("check", healthy).found == []
    assert patched.found == []
    assert install_and_get_error(tmp_path, patched.path) == ""


def test_a_copy_that_auditwheel_brought_in_is_a_warning(offline, tmp_path):
    name = "libpython3-1a2b3c4d.so"
    binary = compile_extension(links=[compile_library(name)], rpath="$ORIGIN")

    ran = offline("check", write_demo_wheel(tmp_path, binary, files={f"demo/{name}": compile_library(name)}))

    assert ran.found == ["warning[links-libpython]"]


def test_a_program_that_embeds_python_keeps_its_need(offline, tmp_path):
    (tmp_path / LIBPYTHON).write_bytes(compile_library(LIBPYTHON))
    run_checked(
        "gcc", "-xc", "-", "-xnone", "-Wl,--no-as-needed", LIBPYTHON, "-o", "tool", input="int main(void) { return 0; }"
    )
    built = write_demo_wheel(
        tmp_path / "dist", compile_extension(), files={"demo/tool": (tmp_path / "tool").read_bytes()}
    )

    patched = offline("patch", built, "-o", "out")

    assert patched.found == ["warning[links-libpython]"]
    assert patched.wheel["edits"] == []
