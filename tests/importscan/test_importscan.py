"""Reading a package's Python code. Each sample is also run, and the two must agree."""

import textwrap

import pytest

from tests.support.kit import import_error, library, wheel
from tests.support.samples import cublas, uses_cublas

LOAD = "ctypes.CDLL(os.path.join(SITE, 'nvidia', 'cublas', 'lib', 'libcublas.so.12'))"
WORKING = {
    "plain": LOAD,
    "pathlib": "ctypes.cdll.LoadLibrary(str(pathlib.Path(SITE) / 'nvidia/cublas/lib' / 'libcublas.so.12'))",
    "alias": "from ctypes import CDLL as load\nload(SITE + '/nvidia/cublas/lib/libcublas.so.12')",
    "glob": "for path in glob.glob(f'{SITE}/nvidia/*/lib/libcublas.so.*'):\n    ctypes.CDLL(path)",
    "every file": (
        "for path in glob.glob(os.path.join(SITE, 'nvidia', 'cublas', 'lib', '*.so*')):\n    ctypes.CDLL(path)"
    ),
    "formatted": "for name in ('cublas',):\n    ctypes.CDLL('%s/nvidia/%s/lib/lib%s.so.12' % (SITE, name, name))",
    "format": "ctypes.CDLL(os.path.join(SITE, 'nvidia/{0}/lib/lib{0}.so.{1}'.format('cublas', 12)))",
    "namespace": (
        "import nvidia.cublas.lib\nctypes.CDLL(os.path.join(nvidia.cublas.lib.__path__[0], 'libcublas.so.12'))"
    ),
    "function": f"def preload():\n    {LOAD}\npreload()",
    "class": f"class Loader:\n    def __init__(self):\n        self.go()\n    def go(self):\n        {LOAD}\nLoader()",
    "submodule": "from .helper import preload\npreload()",
    "data file": "names = json.loads((pathlib.Path(__file__).parent / 'libraries.json').read_text())\n"
    "for name in names:\n    ctypes.CDLL(os.path.join(SITE, 'nvidia/cublas/lib', name))",
    "linux only": f"if sys.platform.startswith('linux'):\n    {LOAD}",
    "system first": f"try:\n    ctypes.CDLL('libcublas.so.12')\nexcept OSError:\n    {LOAD}",
    "on failure": f"try:\n    from . import _core\nexcept ImportError:\n    {LOAD}\n    from . import _core",
    "another wheel's import": "import eager",
    "another wheel's function": "import lazy\nlazy.load_library()",
}
BROKEN = {
    "nothing": "",
    "too late": f"from . import _core\n{LOAD}",
    "never called": f"def preload():\n    {LOAD}",
    "windows only": f"if os.name == 'nt':\n    {LOAD}",
    "returns first": f"def preload():\n    if platform.system() != 'Windows':\n        return\n    {LOAD}\npreload()",
    "behind a variable": f"if os.environ.get('DEMO_PRELOAD'):\n    {LOAD}",
    "type checking": f"from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    {LOAD}",
    "wrong folder": (
        "for path in glob.glob(os.path.join(SITE, 'nvidia', 'cu13', 'lib', 'libcublas.so.*')):\n    ctypes.CDLL(path)"
    ),
    "bare name": "ctypes.CDLL('libcublas.so.12')",
    "imported, not called": "import lazy",
}
HEAD = "import ctypes, glob, json, os, pathlib, platform, sys\nSITE = os.path.dirname(os.path.dirname(__file__))\n"


@pytest.mark.parametrize("name", [*WORKING, *BROKEN])
def test_preloads_are_read_as_they_run(offline, links, tmp_path, name):
    function = f"{HEAD}def preload():\n{textwrap.indent(LOAD, '    ')}\n"
    providers = [
        wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {"nvidia/cublas/lib/libcublas.so.12": cublas()}),
        wheel(links, "eager", files={"eager/__init__.py": HEAD + LOAD}, requires=["nvidia-cublas-cu12"]),
        wheel(
            links,
            "lazy",
            files={"lazy/__init__.py": function.replace("preload", "load_library")},
            requires=["nvidia-cublas-cu12"],
        ),
    ]
    files = {"demo/helper.py": function, "demo/libraries.json": '["libcublas.so.12"]'}
    init = f"{HEAD}{(WORKING | BROKEN)[name]}\nfrom . import _core\n"
    path = uses_cublas(tmp_path, requires=["nvidia-cublas-cu12", "eager", "lazy"], init=init, files=files)
    assert bool(import_error(tmp_path, path, *providers)) == (name in BROKEN)
    errors = [found for found in offline("check", path).found if found.startswith("error")]
    assert errors == ["error[unreachable-library]"] * (name in BROKEN)


def test_a_submodule_may_do_the_loading(offline, links, tmp_path):
    provider = wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {"nvidia/cublas/lib/libcublas.so.12": cublas()})
    path = uses_cublas(tmp_path, init="", files={"demo/ops.py": f"{HEAD}{LOAD}\nfrom . import _core"})
    assert (offline("check", path).found, import_error(tmp_path, path, provider, code="import demo.ops")) == ([], "")


@pytest.mark.parametrize("first", ["import inner; inner.load_library()", "pass"])
def test_a_library_wheel_is_loaded_by_its_own_function(offline, links, tmp_path, first):
    code = HEAD + "def load_library():\n    {}\n    ctypes.CDLL(os.path.join(SITE, '{}', 'lib{}.so'))"
    inner = library("libinner.so")
    files = {"inner/__init__.py": code.format("pass", "inner", "inner"), "inner/libinner.so": inner}
    provider = wheel(links, "inner", files=files)
    files = {"demo/__init__.py": code.format(first, "demo", "demo"), "demo/libdemo.so": library(links=(inner,))}
    path = wheel(tmp_path, "demo", files=files, requires=["inner"])
    fails = bool(import_error(tmp_path, path, provider, code="import demo; demo.load_library()"))
    assert (fails, offline("check", path).found) == (first == "pass", ["error[unreachable-library]"] * fails)


def test_cuda_pathfinder_finds_pips_libraries(offline, links, tmp_path):
    wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {"nvidia/cublas/lib/libcublas.so.12": cublas()})
    init = "from cuda.pathfinder import load_nvidia_dynamic_lib\nload_nvidia_dynamic_lib({!r})\nfrom . import _core"
    assert offline("check", uses_cublas(tmp_path, init=init.format("cublas"))).wheel["findings"] == []
    assert offline("check", uses_cublas(tmp_path, init=init.format("cufft"))).found == ["error[unreachable-library]"]


def test_a_preload_is_found_late_in_a_big_package(offline, links, tmp_path):
    wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {"nvidia/cublas/lib/libcublas.so.12": cublas()})
    files = {"demo/big.py": "x = 1\n" * 110_000, "demo/ops.py": "from . import helper\nfrom . import _core"}
    for body, found in ((LOAD, []), ("pass", ["error[unreachable-library]"])):
        files["demo/helper.py"] = HEAD + "y = 2\n" * 5000 + f"try:\n    {body}\nexcept OSError:\n    pass\n"
        assert offline("check", uses_cublas(tmp_path, init="from . import big, ops", files=files)).found == found


def test_the_code_is_never_run_and_need_not_parse(offline, tmp_path):
    files = {
        "demo/__init__.py": f"open({str(tmp_path / 'ran')!r}, 'w')\nfrom . import odd, deep",
        "demo/odd.py": "def (:",
        "demo/deep.py": "x = " + "1+" * 2000 + "1",
    }
    assert offline("check", wheel(tmp_path, "demo", files=files)).code == 0
    assert not (tmp_path / "ran").exists()
