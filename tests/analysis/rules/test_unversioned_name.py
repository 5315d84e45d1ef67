"""Test the rule `unversioned-name`: a library is opened by a name that only a toolkit has.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `install_and_get_error` really imports wheels, and returns the last line of the traceback.
"""

import pytest

from tests.support.kit import compile_extension, compile_library, install_and_get_error, write_demo_wheel, write_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
# cuDSS is NVIDIA's sparse solver. It is not in the toolkit, so the machine's own CUDA cannot supply this name.
NAME = "libcudss.so"
REQUIRES = ["nvidia-cudss-cu12"]
TO_CUDSS = "$ORIGIN/../nvidia/cu12/lib"  # a search path that leads to the dependency's folder


@pytest.fixture
def cudss(links):
    return write_wheel(links, REQUIRES[0], files={f"nvidia/cu12/lib/{NAME}.0": compile_library(f"{NAME}.0")})


def write_wheel_that_runs(folder, code):
    binary = compile_extension(links=[compile_library(f"{NAME}.0")], rpath=TO_CUDSS)
    return write_demo_wheel(folder, binary, REQUIRES, init=f"import ctypes\nfrom . import _core\n{code}\n")


def write_wheel_that_dlopens(folder, *names):
    calls = " || ".join(f'dlopen("{name}", 2)' for name in names)
    code = f"void *dlopen(const char *, int); int run(void) {{ return !!({calls}); }}"
    return write_demo_wheel(folder, compile_extension(code=code, rpath=TO_CUDSS), REQUIRES)


def test_the_import_fails_although_the_library_is_loaded(offline, cudss, tmp_path):
    faulty = write_wheel_that_runs(tmp_path / "faulty", f"ctypes.CDLL('{NAME}')")
    healthy = write_wheel_that_runs(tmp_path / "healthy", f"ctypes.CDLL('{NAME}.0')")

    ran = offline("check", faulty)

    assert NAME in install_and_get_error(tmp_path, faulty, cudss)
    assert install_and_get_error(tmp_path, healthy, cudss) == ""
    assert ran.found == ["error[unversioned-name]"]
    assert ran.findings("unversioned-name")[0]["fix"].startswith(f"open {NAME}.0 instead")
    assert offline("check", healthy).found == []


@pytest.mark.parametrize(
    ("code", "found"),
    [
        (f"class Solver:\n def start(self): ctypes.CDLL('{NAME}')", ["warning[unversioned-name]"]),
        (f"NAME = '{NAME}'\ndef start(): ctypes.CDLL(NAME)", ["warning[unversioned-name]"]),
        ("def start(): ctypes.CDLL('libnvidia-ml.so')", ["warning[unversioned-name]"]),
        (f"try: ctypes.CDLL('{NAME}.0')\nexcept OSError: ctypes.CDLL('{NAME}')", []),
        (f"\"ctypes.CDLL('{NAME}')\"", []),
    ],
    ids=["method", "variable", "driver", "fallback", "string"],
)
@pytest.mark.usefixtures("cudss")
def test_a_later_load_is_a_warning_unless_it_is_a_fallback(offline, tmp_path, code, found):
    assert offline("check", write_wheel_that_runs(tmp_path, code)).found == found


def test_dlopen_is_a_warning_unless_it_tries_a_version_too(offline, cudss, tmp_path):
    faulty = write_wheel_that_dlopens(tmp_path / "faulty", NAME)
    healthy = write_wheel_that_dlopens(tmp_path / "healthy", NAME, f"{NAME}.0")
    call = "import ctypes, demo; assert ctypes.CDLL(demo._core.__file__).run()"

    assert install_and_get_error(tmp_path, faulty, cudss, code=call) == "AssertionError"
    assert install_and_get_error(tmp_path, healthy, cudss, code=call) == ""
    assert offline("check", faulty).found == ["warning[unversioned-name]"]
    assert offline("check", healthy).found == []
