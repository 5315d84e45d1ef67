"""The rule `file-collision`."""

import pytest

from tests.support.kit import extension, library, package, wheel

pytestmark = pytest.mark.quick


def write_nccl(links, name, function):
    """Write a wheel whose one library has the same path in every such wheel."""
    nccl = library("libnccl.so.2", defines=(function,))
    wheel(links, name, files={"nvidia/__init__.py": "", "nvidia/nccl/lib/libnccl.so.2": nccl})


@pytest.mark.parametrize(("function", "expected"), [("ncclNew", ["error[file-collision]"]), ("ncclOld", [])])
def test_two_dependencies_collide_if_their_files_differ(offline, links, tmp_path, function, expected):
    write_nccl(links, "nvidia-nccl-cu12", "ncclOld")
    write_nccl(links, "nvidia-nccl-cu13", function)
    path = package(tmp_path, extension(), ["nvidia-nccl-cu12", "nvidia-nccl-cu13"])

    assert offline("check", path).found == expected


def test_an_extra_that_loads_nothing_can_collide(offline, links, tmp_path):
    wheel(links, "plugin", files={"demo/__init__.py": "# another package's"})
    path = package(tmp_path, extension(), ["plugin; extra == 'more'"], extras=["more"])

    (finding,) = offline("check", path).findings("file-collision")

    assert finding["message"].startswith("[more] demo and plugin install different files at demo/__init__.py.")
