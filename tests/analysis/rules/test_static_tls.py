"""Test the rule `static-tls`: libraries take too much of glibc's static TLS block.

TLS is thread-local storage. Data of the model "initial-exec" must lie in that block, in which glibc spares less than
2 KB for all that dlopen loads.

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
NO_ROOM = "cannot allocate memory in static TLS block"


def with_tls(make, size, model="initial-exec"):
    """Return a binary with `size` bytes of thread-local data. `make` is `compile_library` or `compile_extension`."""
    code = f"static __thread char data[{size}]; char *address(void) {{ return data; }}"
    return make(code=code, flags=(f"-ftls-model={model}",))


@pytest.mark.parametrize(
    ("size", "model", "found"),
    [
        (1900, "initial-exec", ["error[static-tls]"]),
        (1600, "initial-exec", ["warning[static-tls]"]),
        (136, "initial-exec", []),
        (100_000, "global-dynamic", []),
    ],
)
def test_it_is_an_error_exactly_when_the_import_fails(offline, tmp_path, size, model, found):
    built = write_demo_wheel(tmp_path, with_tls(compile_extension, size, model))

    assert offline("check", built).found == found
    assert (NO_ROOM in install_and_get_error(tmp_path, built)) == (found == ["error[static-tls]"])


def test_a_dependency_that_is_imported_first_counts(offline, links, tmp_path):
    init = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libother.so'))\n"
    other = write_wheel(
        links, "other", files={"other/__init__.py": init, "other/libother.so": with_tls(compile_library, 1100)}
    )
    built = write_demo_wheel(
        tmp_path, with_tls(compile_extension, 1100), ["other"], init="import other\nfrom . import _core\n"
    )

    assert NO_ROOM in install_and_get_error(tmp_path, built, other)
    assert offline("check", built).found == ["error[static-tls]"]


def test_a_library_that_python_never_opens_may_be_for_ld_preload(offline, tmp_path):
    built = write_demo_wheel(
        tmp_path, compile_extension(), files={"demo/libjemalloc.so": with_tls(compile_library, 2500)}
    )

    assert offline("check", built).found == []
