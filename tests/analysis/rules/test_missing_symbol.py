"""The rule `missing-symbol`, on Linux. The real loader confirms each verdict."""

import pytest

from tests.support.kit import extension, import_error, library, package, wheel

pytestmark = pytest.mark.quick
ERROR = ["error[missing-symbol]"]
SYMBOL_OF_OLD_ABI = "_ZN4host1fERKSs"
SYMBOL_OF_NEW_ABI = "_ZN4host1fB5cxx11Ev"


@pytest.mark.parametrize(("offered", "expected"), [(SYMBOL_OF_OLD_ABI, ERROR), (SYMBOL_OF_NEW_ABI, [])])
def test_a_host_of_another_cxx_abi(offline, links, tmp_path, offered, expected):
    host = wheel(links, "host", files={"host/libhost.so": library("libhost.so", defines=(offered,))})
    built_against = library("libhost.so", defines=(SYMBOL_OF_NEW_ABI,))
    binary = extension(SYMBOL_OF_NEW_ABI, links=[built_against], rpath="$ORIGIN/../host")
    path = package(tmp_path, binary, ["host"])

    ran = offline("check", path)

    assert ran.found == expected
    assert all("CXX11_ABI" in finding["fix"] for finding in ran.findings("missing-symbol"))
    assert ("undefined symbol" in import_error(tmp_path, path, host)) == bool(expected)


def test_weak_symbols_and_those_of_the_system_are_not_missing(offline, tmp_path):
    code = """
    extern int absent(void) __attribute__((weak));
    double sin(double);
    double f(double x) { return absent ? absent() : sin(x); }
    """
    path = package(tmp_path, extension(code=code, flags=("-nostdlib",)))

    assert offline("check", path).found == []
    assert import_error(tmp_path, path) == ""


@pytest.mark.parametrize(("mode", "expected"), [("RTLD_GLOBAL", []), ("RTLD_LOCAL", ERROR)])
def test_a_host_may_offer_a_symbol_without_being_linked(offline, links, tmp_path, mode, expected):
    init = f"import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libhost.so'), ctypes.{mode})"
    host_files = {"host/__init__.py": init, "host/libhost.so": library("libhost.so", defines=("offered",))}
    host = wheel(links, "host", files=host_files)
    path = package(tmp_path, extension("offered"), ["host"], init="import host\nfrom . import _core")

    assert offline("check", path).found == expected
    assert bool(import_error(tmp_path, path, host)) == bool(expected)
