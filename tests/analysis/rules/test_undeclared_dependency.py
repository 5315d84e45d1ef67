"""Test the rule `undeclared-dependency` and `--with`: a wheel that needs a package which it does not require.

A framework is a package such as torch, which a wheel may leave for its users to install. `--with` names a package that
they install beside the wheel, its "host". `smoke` really imports a wheel, and its step `prediction` compares that with
what `check` expects.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `install_and_get_error` installs wheels and really imports `demo`. It returns the error, or "" if there is none.
- Exit code 2 means that the input is bad.
"""

import pytest

from tests.support.kit import compile_extension, compile_library, install_and_get_error, write_demo_wheel, write_wheel

WARNING = ["warning[undeclared-dependency]"]
LOAD_OWN_LIBRARY = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), {!r}), ctypes.RTLD_GLOBAL)\n"
# The arguments of `compile_library` for a stand-in of torch's core library.
C10 = {"soname": "libc10.so", "defines": ("c10_old",)}
DROPPED_BY_TORCH = "_ZN3c104cuda29c10_cuda_check_implementationEiPKcS2_ib"  # its line number became unsigned
KEPT_BY_TORCH = "aoti_torch_get_dim"


def publish_torch(links):
    """Publish a torch whose import loads its libc10.so, and return the wheel's path."""
    files = {"torch/__init__.py": LOAD_OWN_LIBRARY.format("libc10.so"), "torch/libc10.so": compile_library(**C10)}
    return write_wheel(links, "torch", "2.9.0", files)


@pytest.mark.parametrize("init", ["import torch\nfrom . import _core", "from . import _core"])
def test_a_wheel_is_checked_beside_the_framework_that_it_leaves_undeclared(offline, links, tmp_path, init):
    torch = publish_torch(links)
    module = compile_extension("c10_old", links=[compile_library(**C10)])
    path = write_demo_wheel(tmp_path, module, init=init)

    ran = offline("check", path)

    assert install_and_get_error(tmp_path, path, torch, code="import torch, demo") == ""
    assert ran.found == WARNING
    [finding] = ran.findings("undeclared-dependency")
    assert finding["library"] == "torch"
    assert ran.wheel["dependencies"] == {"torch": "2.9.0"}
    assert offline("check", path, "--with", "torch").findings("undeclared-dependency") == []


def test_a_symbol_that_the_assumed_release_lacks_is_an_error_only_once_the_user_names_it(offline, links, tmp_path):
    publish_torch(links)
    module = compile_extension("c10_new", links=[compile_library("libc10.so", defines=("c10_new",))])
    path = write_demo_wheel(tmp_path, module, init="import torch\nfrom . import _core")

    assert offline("check", path).found == ["warning[missing-symbol]", *WARNING]
    assert offline("check", path, "--with", "torch==2.9.0").found == ["error[missing-symbol]"]


def test_an_optional_module_for_a_framework_is_a_note_and_fetches_nothing(offline, tmp_path):
    bridge = compile_library(calls=("aoti_torch_get_dim",), module="_bridge")
    ran = offline("check", write_demo_wheel(tmp_path, compile_extension(), files={"demo/_bridge.abi3.so": bridge}))

    assert [(finding["severity"], finding["library"]) for finding in ran.wheel["findings"]] == [("note", "torch")]


@pytest.mark.parametrize(
    ("init", "expected"),
    [
        ("import helper", WARNING),
        ("def prepare():\n    import helper\nprepare()", WARNING),
        ("try:\n    import helper\nexcept ModuleNotFoundError:\n    pass", []),
        ("try:\n    import helper\nexcept ImportError:\n    raise RuntimeError('install helper')", WARNING),
        ("try:\n    import helper\nexcept ImportError:\n    pass\nimport helper", WARNING),
        ("import sys\nif len(sys.argv) > 9:\n    import helper", []),
        ("import sys\ndef prepare():\n    if len(sys.argv) < 9:\n        return\n    import helper\nprepare()", []),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import helper", []),
    ],
)
def test_a_module_that_no_package_has_counts_only_if_the_import_surely_needs_it(offline, tmp_path, init, expected):
    path = write_demo_wheel(tmp_path, compile_extension(), init=init)

    assert offline("check", path).found == expected
    assert bool(install_and_get_error(tmp_path, path)) == bool(expected)


def test_plugins_load_under_the_host_that_with_names(offline, links, tmp_path):
    core = compile_library("libhost.so", defines=("host_api",))
    write_wheel(
        links, "host", files={"host/__init__.py": LOAD_OWN_LIBRARY.format("libhost.so"), "host/libhost.so": core}
    )
    base = compile_library("libbase.so", defines=("base",), calls=("host_api",), links=(core,))
    files = {
        "plugins/libbase.so": base,
        "plugins/libmore.so": compile_library("libmore.so", calls=("base",), links=(base,)),
    }
    path = write_wheel(tmp_path, "plugins", files=files)

    assert "error[missing-library]" in offline("check", path).found
    assert offline("check", path, "--with", "host").found == []
    assert offline("patch", path, "--with", "host", "-o", tmp_path / "out").wheel["edits"] == []


@pytest.mark.parametrize("text", ["torch numpy", "dist/host-1.0-py3-none-any.whl", "host-1.0-py3-none-any.whl"])
def test_with_takes_only_a_requirement(offline, tmp_path, text):
    ran = offline("check", write_demo_wheel(tmp_path, compile_extension()), "--with", text)

    assert ran.code == 2
    assert "is not a requirement" in ran.err


@pytest.mark.parametrize(("flags", "expected"), [((), WARNING), (("--with", "torch"), [])])
def test_smoke_installs_the_framework_and_imports_it_first(offline, links, tmp_path, flags, expected):
    publish_torch(links)
    path = write_demo_wheel(tmp_path, compile_extension("c10_old", links=[compile_library(**C10)]))

    ran = offline("smoke", path, *flags)

    assert ran.code == 0
    assert ran.found == expected
    assert ran.step("prediction")["status"] == "passed"


@pytest.mark.parametrize("member", ["demo/torch.py", "demo/torch/__init__.py"])
def test_a_module_that_is_named_after_a_framework_does_not_supply_it(offline, links, tmp_path, member):
    publish_torch(links)
    path = write_demo_wheel(
        tmp_path, compile_extension(), init="from . import _core, torch", files={member: "import torch"}
    )

    assert "No module named 'torch'" in install_and_get_error(tmp_path, path)
    assert offline("check", path).found == WARNING


@pytest.mark.parametrize(("symbol", "chosen"), [(DROPPED_BY_TORCH, "2.9.0"), (KEPT_BY_TORCH, "2.16.0")])
def test_the_assumed_torch_is_the_newest_that_has_the_wheels_symbols(offline, links, tmp_path, symbol, chosen):
    """The choice goes by the symbols of the real releases, which come with cuwheel."""
    c10 = compile_library("libc10.so", defines=(symbol,))
    files = {"torch/__init__.py": LOAD_OWN_LIBRARY.format("libc10.so"), "torch/libc10.so": c10}
    for version in ("2.9.0", "2.16.0"):
        write_wheel(links, "torch", version, files)
    path = write_demo_wheel(tmp_path, compile_extension(symbol, links=[c10]), init="import torch, demo._core")

    assert offline("check", path).wheel["dependencies"] == {"torch": chosen}
