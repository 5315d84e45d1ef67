"""Test the rule `missing-module`: the wheel lacks a module that its own code imports.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `install_and_get_error` really imports wheels, and returns the last line of the traceback.
"""

import pytest

from tests.support.kit import compile_extension, install_and_get_error, write_demo_wheel, write_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize("line", ["from ._core import *", "from . import _core", "import demo._core as core"])
def test_a_wheel_without_its_extension_module_is_an_error(offline, tmp_path, line):
    files = {"demo/__init__.py": "", "demo/ops.py": f"{line}\n"}
    faulty = write_wheel(tmp_path / "faulty", "demo", files=files)
    healthy = write_demo_wheel(tmp_path / "healthy", compile_extension(), files=files)

    assert "_core" in install_and_get_error(tmp_path, faulty, code="import demo.ops")
    assert install_and_get_error(tmp_path, healthy, code="import demo.ops") == ""
    assert offline("check", faulty).found == ["error[missing-module]"]
    assert offline("check", healthy).found == []


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"demo/__init__.py": "from . import ops", "demo/ops.py": "from . import _other"}, ["error[missing-module]"]),
        ({"demo/ops.py": "from .helpers import x"}, ["warning[missing-module]"]),
        ({"demo/ops.py": "def run():\n from demo import _other"}, ["warning[missing-module]"]),
        ({"demo/ops.py": "try: from . import _other\nexcept ImportError: pass"}, []),
        ({"demo/ops.py": "import typing\nif typing.TYPE_CHECKING:\n from ._other import x"}, []),
        ({"demo/ops.py": "'''\nfrom ._other import x\n'''"}, []),
        ({"demo/ops.py": "from ._core.submodule import x"}, []),
        ({"demo/__init__.py": "_other = 1", "demo/ops.py": "from . import _other"}, []),
        ({"demo/__init__.py": "import sys\nsys.modules['demo.x'] = sys", "demo/ops.py": "import demo.x"}, []),
        ({"demo/tests/test_ops.py": "from .._other import x"}, []),
    ],
    ids=["import", "module", "call", "try", "typing", "string", "extension", "attribute", "alias", "test"],
)
def test_how_grave_it_is_depends_on_when_the_line_runs(offline, tmp_path, files, found):
    assert offline("check", write_demo_wheel(tmp_path, compile_extension(), files=files)).found == found


def test_a_dependency_may_install_the_module(offline, links, tmp_path):
    write_wheel(links, "demo-core", files={"demo/_core.abi3.so": compile_extension()})
    built = write_wheel(tmp_path, "demo", files={"demo/__init__.py": "from . import _core"}, requires=["demo-core"])

    assert offline("check", built).found == []


@pytest.mark.parametrize(("stubs", "severity"), [({"demo/sub/__init__.pyi": ""}, "warning"), ({}, "error")])
def test_an_extension_may_fill_a_subpackage_that_has_stubs(offline, tmp_path, stubs, severity):
    init = "from . import _core\nfrom demo.sub import _hook\n"
    path = write_demo_wheel(tmp_path, compile_extension(), init=init, files={"demo/sub/__init__.py": "", **stubs})

    assert offline("check", path).found == [f"{severity}[missing-module]"]
