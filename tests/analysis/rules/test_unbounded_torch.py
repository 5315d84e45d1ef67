"""Test the rule `unbounded-torch`: the requirement on torch allows releases that the wheel fails with.

A floor is a lower bound, and a ceiling an upper one. `--no-lowest` keeps `check` from trying older releases.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `install_and_get_error` really imports wheels, and returns the last line of the traceback.
- `read_requires_dist` lists a wheel's requirements. The command `patch` writes a mended copy of a wheel, at the run's
  `path`.
- `cuwheel` runs a command line in this process. `serve` starts an HTTP server on loopback.
"""

import pytest

from tests.support import torches
from tests.support.indexes import make_index_handler
from tests.support.kit import (
    compile_extension,
    compile_library,
    install_and_get_error,
    read_requires_dist,
    write_demo_wheel,
    write_wheel,
)

INIT = "import torch\nfrom . import _core\n"
TORCHS_INIT = (
    "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'lib', 'libc10.so'), ctypes.RTLD_GLOBAL)"
)
CXX = torches.cxx_symbol("2.9")  # a function of torch's C++ interface; the other symbols are of its stable ABI
# The symbols of each release. The C++ function lasts for two of them.
EXPORTS = {
    "2.7.0": ("aoti_torch_abi_version",),
    "2.8.0": ("aoti_torch_abi_version", "aoti_torch_new", CXX),
    "2.9.0": ("aoti_torch_abi_version", "aoti_torch_new", CXX),
    "2.10.0": ("aoti_torch_abi_version", "aoti_torch_new", "torch_call_dispatcher"),
}


def publish(links, *versions):
    """Publish these releases of torch, and return the last one's wheel."""
    for version in versions:
        files = {
            "torch/__init__.py": TORCHS_INIT,
            "torch/lib/libc10.so": compile_library("libc10.so", defines=EXPORTS[version]),
        }
        published = write_wheel(links, "torch", version, files)
    return published


def build(folder, symbol, requirement):
    """Write the wheel `demo`, whose extension module imports this symbol from torch's libc10.so."""
    return write_demo_wheel(
        folder,
        compile_extension(symbol, links=[compile_library("libc10.so", defines=(symbol,))]),
        [requirement],
        init=INIT,
    )


def test_no_ceiling_is_a_warning_and_patch_adds_one(offline, links, tmp_path):
    publish(links, "2.8.0", "2.9.0")
    faulty = build(tmp_path / "faulty", CXX, "torch>=2.8")

    assert offline("check", faulty).found == ["warning[unbounded-torch]"]
    assert offline("check", build(tmp_path / "healthy", CXX, "torch==2.9.*")).found == []
    assert offline("check", build(tmp_path / "capped", CXX, "torch>=2.8,<2.10")).found == []
    assert read_requires_dist(offline("patch", faulty, "-o", "out").path) == ["torch<2.10,>=2.8"]


def test_once_the_next_torch_is_out_the_last_that_works_is_found(offline, links, tmp_path):
    working = publish(links, "2.7.0", "2.8.0", "2.9.0")
    newest = publish(links, "2.10.0")
    faulty = build(tmp_path, CXX, "torch>=2.8")

    checked = offline("check", faulty)
    patched = offline("patch", faulty, "-o", "out")

    assert "undefined symbol" in install_and_get_error(tmp_path, faulty, newest)
    assert install_and_get_error(tmp_path, faulty, working) == ""
    assert checked.found == ["error[missing-symbol]", "warning[unbounded-torch]"]
    # This is the range of releases that have the symbols. `older_untried` and `newer_untried` say whether a release
    # just outside it may work too.
    assert checked.wheel["requires"]["torch"] == {
        "stable_abi": False,
        "oldest": "2.8",
        "newest": "2.9",
        "fails": ["2.7", "2.10"],
        "older_untried": False,
        "newer_untried": False,
    }
    assert patched.found == []
    assert patched.wheel["dependencies"]["torch"] == "2.9.0"
    for format_name in ("text", "markdown"):
        assert "2.8 to 2.9, on the C++ interface" in offline("check", faulty, "--format", format_name).out


@pytest.mark.parametrize(("symbol", "oldest"), [("aoti_torch_new", "2.8"), ("torch_call_dispatcher", "2.10")])
def test_the_stable_abi_needs_only_a_floor(offline, links, tmp_path, symbol, oldest):
    publish(links, *EXPORTS)
    built = build(tmp_path, symbol, f"torch>={oldest}")

    ran = offline("check", built)

    assert ran.found == []
    assert ran.wheel["requires"]["torch"]["stable_abi"]
    assert f"{oldest} or later, on the stable ABI" in offline("check", built, "--format", "text").out


def test_a_stable_function_that_is_too_new_for_the_floor_needs_no_download(offline, links, tmp_path):
    publish(links, "2.10.0")
    faulty = build(tmp_path, "torch_call_dispatcher", "torch>=2.8")

    assert offline("check", faulty, "--no-lowest").found == ["error[unbounded-torch]"]
    assert read_requires_dist(offline("patch", faulty, "-o", "out").path) == ["torch>=2.10"]


@pytest.mark.usefixtures("no_pip_settings")
@pytest.mark.parametrize(("requirement", "flags"), [("torch==2.9.*", ()), ("torch>=2.7,<2.10", ("--no-lowest",))])
def test_no_other_torch_is_downloaded_if_it_is_pinned_or_with_no_lowest(
    cuwheel, serve, links, tmp_path, requirement, flags
):
    publish(links, *EXPORTS)
    # It serves `links` as a package index, and lists the requests for its files in `downloads`.
    index = make_index_handler(links)
    sources = ("--index-url", f"http://{serve(index)}/simple", "--cache-dir", tmp_path / "cache")

    ran = cuwheel("check", build(tmp_path, CXX, requirement), *sources, *flags)

    assert len(index.downloads) == 1
    assert ran.wheel["requires"]["torch"]["oldest"] == "2.9"
    assert ran.wheel["requires"]["torch"]["older_untried"]


def test_a_wheel_with_a_build_for_each_release_is_judged_by_their_names(offline, links, tmp_path):
    publish(links, "2.9.0")
    files = {f"demo/libops_torch{minor}.so": compile_library(calls=(CXX,)) for minor in ("28", "29")}

    ran = offline("check", write_demo_wheel(tmp_path, compile_extension(), ["torch"], init=INIT, files=files))

    assert ran.found == []
    assert [ran.wheel["requires"]["torch"][end] for end in ("oldest", "newest")] == ["2.8", "2.9"]
