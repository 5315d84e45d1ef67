"""The rule `executable-stack`."""

import pytest

from tests.support.kit import extension, library, package, wheel

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(("flag", "expected"), [("execstack", ["error[executable-stack]"]), ("noexecstack", [])])
def test_the_wheels_own_library(offline, tmp_path, flag, expected):
    path = package(tmp_path, extension(flags=(f"-Wl,-z,{flag}",)))

    assert offline("check", path).found == expected


def test_a_dependencys_library(offline, links, tmp_path):
    helper = library("libhelper.so", defines=("help",), flags=("-Wl,-z,execstack",))
    wheel(links, "helper", files={"helper/libhelper.so": helper})
    binary = extension("help", links=[helper], rpath="$ORIGIN/../helper")

    (finding,) = offline("check", package(tmp_path, binary, ["helper"])).findings("executable-stack")

    assert finding["chain"] == ["_core.abi3.so", "libhelper.so (helper)"]
    assert finding["fix"] == "require a version of helper that does not"
