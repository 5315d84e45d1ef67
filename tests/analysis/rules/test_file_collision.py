"""Test the rule `file-collision`: two wheels install different files at the same path.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
"""

import pytest

from tests.support.kit import compile_extension, compile_library, write_demo_wheel, write_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


def write_nccl(links, name, function):
    """Publish a package with an NCCL library that defines `function`. The library's path does not depend on `name`."""
    nccl = compile_library("libnccl.so.2", defines=(function,))
    write_wheel(links, name, files={"nvidia/__init__.py": "", "nvidia/nccl/lib/libnccl.so.2": nccl})


@pytest.mark.parametrize(("function", "expected"), [("ncclNew", ["error[file-collision]"]), ("ncclOld", [])])
def test_two_dependencies_collide_if_their_files_differ(offline, links, tmp_path, function, expected):
    write_nccl(links, "nvidia-nccl-cu12", "ncclOld")
    write_nccl(links, "nvidia-nccl-cu13", function)
    path = write_demo_wheel(tmp_path, compile_extension(), ["nvidia-nccl-cu12", "nvidia-nccl-cu13"])

    assert offline("check", path).found == expected


def test_an_extra_that_loads_nothing_can_collide(offline, links, tmp_path):
    write_wheel(links, "plugin", files={"demo/__init__.py": "# another package's"})
    path = write_demo_wheel(tmp_path, compile_extension(), ["plugin; extra == 'more'"], extras=["more"])

    (finding,) = offline("check", path).findings("file-collision")

    assert finding["message"].startswith("[more] demo and plugin install different files at demo/__init__.py.")
