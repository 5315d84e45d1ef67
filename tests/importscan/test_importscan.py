"""Test how `cuwheel check` reads a package's Python code to learn which libraries the import loads.

Each package has an extension module, `_core`, that needs cuBLAS and has no search path to it. So its import works only
if Python code has loaded cuBLAS first.

Most samples are also really run, and the two outcomes must agree.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `install_and_get_error` really imports `demo` with the given wheels installed, and returns the error or an empty
  string.
- `write_demo_using_cublas` writes such a package, as the wheel `demo`. `fake_cublas` builds a tiny stand-in for cuBLAS.
"""

import textwrap

import pytest

from tests.support.kit import compile_library, install_and_get_error, write_wheel
from tests.support.samples import CUBLAS_MEMBER, fake_cublas, write_demo_using_cublas

UNREACHABLE = ["error[unreachable-library]"]
PROLOGUE = "import ctypes, glob, json, os, pathlib, platform, sys\nSITE = os.path.dirname(os.path.dirname(__file__))\n"
LOAD = "ctypes.CDLL(os.path.join(SITE, 'nvidia', 'cublas', 'lib', 'libcublas.so.12'))"
CODE_THAT_LOADS = {
    "plain": LOAD,
    "pathlib": "ctypes.cdll.LoadLibrary(str(pathlib.Path(SITE) / 'nvidia/cublas/lib' / 'libcublas.so.12'))",
    "alias": """
        from ctypes import CDLL as load
        load(SITE + '/nvidia/cublas/lib/libcublas.so.12')
    """,
    "glob": """
        for path in glob.glob(f'{SITE}/nvidia/*/lib/libcublas.so.*'):
            ctypes.CDLL(path)
    """,
    "every file": """
        for path in glob.glob(os.path.join(SITE, 'nvidia', 'cublas', 'lib', '*.so*')):
            ctypes.CDLL(path)
    """,
    "formatted": """
        for name in ('cublas',):
            ctypes.CDLL('%s/nvidia/%s/lib/lib%s.so.12' % (SITE, name, name))
    """,
    "format": "ctypes.CDLL(os.path.join(SITE, 'nvidia/{0}/lib/lib{0}.so.{1}'.format('cublas', 12)))",
    "namespace": """
        import nvidia.cublas.lib
        ctypes.CDLL(os.path.join(nvidia.cublas.lib.__path__[0], 'libcublas.so.12'))
    """,
    "function": f"""
        def preload():
            {LOAD}
        preload()
    """,
    "class": f"""
        class Loader:
            def __init__(self):
                self.go()
            def go(self):
                {LOAD}
        Loader()
    """,
    "method with many arguments": """
        class Loader:
            def load(self, *paths):
                for path in paths:
                    ctypes.CDLL(path)
        Loader().load(SITE + '/nvidia/cublas/lib/libcublas.so.12')
    """,
    "submodule": """
        from .helper import preload
        preload()
    """,
    "data file": """
        names = json.loads((pathlib.Path(__file__).parent / 'libraries.json').read_text())
        for name in names:
            ctypes.CDLL(os.path.join(SITE, 'nvidia/cublas/lib', name))
    """,
    "linux only": f"""
        if sys.platform.startswith('linux'):
            {LOAD}
    """,
    "system first": f"""
        try:
            ctypes.CDLL('libcublas.so.12')
        except OSError:
            {LOAD}
    """,
    "on failure": f"""
        try:
            from . import _core
        except ImportError:
            {LOAD}
            from . import _core
    """,
    "another wheel's import": "import eager",
    "another wheel's function": """
        import lazy
        lazy.load_library()
    """,
    "another wheel's function that only calls a third's": """
        import meta
        meta.load_library()
    """,
}
CODE_THAT_DOES_NOT_LOAD = {
    "nothing": "",
    "too late": f"""
        from . import _core
        {LOAD}
    """,
    "never called": f"""
        def preload():
            {LOAD}
    """,
    "windows only": f"""
        if os.name == 'nt':
            {LOAD}
    """,
    "returns first": f"""
        def preload():
            if platform.system() != 'Windows':
                return
            {LOAD}
        preload()
    """,
    "behind a variable": f"""
        if os.environ.get('DEMO_PRELOAD'):
            {LOAD}
    """,
    "type checking": f"""
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            {LOAD}
    """,
    # cu13 is CUDA 13's folder, but cuBLAS 12 is installed.
    "wrong folder": """
        for path in glob.glob(os.path.join(SITE, 'nvidia', 'cu13', 'lib', 'libcublas.so.*')):
            ctypes.CDLL(path)
    """,
    "bare name": "ctypes.CDLL('libcublas.so.12')",  # the loader does not search pip's folders
    "imported, not called": "import lazy",
}


@pytest.fixture
def cublas_wheel(links):
    """Publish one release of cuBLAS, and return its wheel."""
    return write_wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {CUBLAS_MEMBER: fake_cublas()})


@pytest.fixture
def dependencies(links, cublas_wheel):
    """Return four wheels: cuBLAS, and three that load it.

    `eager` loads it on import, `lazy` in `load_library`, and the `load_library` of `meta` calls that of `lazy`.
    """
    requires = ["nvidia-cublas-cu12"]
    eager = write_wheel(links, "eager", files={"eager/__init__.py": PROLOGUE + LOAD}, requires=requires)
    lazy_init = f"{PROLOGUE}def load_library():\n    {LOAD}\n"
    lazy = write_wheel(links, "lazy", files={"lazy/__init__.py": lazy_init}, requires=requires)
    meta_init = "def load_library():\n    import lazy\n    lazy.load_library()\n"
    meta = write_wheel(links, "meta", files={"meta/__init__.py": meta_init}, requires=["lazy"])
    return [cublas_wheel, eager, lazy, meta]


def write_package(folder, code):
    """Write the wheel `demo`, which runs `code` before it imports its extension module."""
    files = {
        "demo/helper.py": f"{PROLOGUE}def preload():\n    {LOAD}\n",
        "demo/libraries.json": '["libcublas.so.12"]',
    }
    init = f"{PROLOGUE}{textwrap.dedent(code)}\nfrom . import _core\n"
    return write_demo_using_cublas(
        folder, requires=["nvidia-cublas-cu12", "eager", "lazy", "meta"], init=init, files=files
    )


def errors_of(ran):
    """Return a check's errors, as `error[rule]`."""
    return [found for found in ran.found if found.startswith("error")]


@pytest.mark.parametrize("sample", CODE_THAT_LOADS)
def test_a_preload_that_works_is_recognised(offline, dependencies, tmp_path, sample):
    path = write_package(tmp_path, CODE_THAT_LOADS[sample])

    assert install_and_get_error(tmp_path, path, *dependencies) == ""
    assert errors_of(offline("check", path)) == []


@pytest.mark.parametrize("sample", CODE_THAT_DOES_NOT_LOAD)
def test_a_preload_that_does_not_work_is_not_counted(offline, dependencies, tmp_path, sample):
    path = write_package(tmp_path, CODE_THAT_DOES_NOT_LOAD[sample])

    assert install_and_get_error(tmp_path, path, *dependencies)
    assert errors_of(offline("check", path)) == UNREACHABLE


def test_a_submodule_may_do_the_loading(offline, cublas_wheel, tmp_path):
    path = write_demo_using_cublas(tmp_path, init="", files={"demo/ops.py": f"{PROLOGUE}{LOAD}\nfrom . import _core"})

    assert offline("check", path).found == []
    assert install_and_get_error(tmp_path, path, cublas_wheel, code="import demo.ops") == ""


def init_of_library_wheel(name, first_statement):
    """Return the `__init__.py` of a package whose function `load_library` opens the package's one library."""
    open_library = f"ctypes.CDLL(os.path.join(SITE, '{name}', 'lib{name}.so'))"
    return f"{PROLOGUE}def load_library():\n    {first_statement}\n    {open_library}"


@pytest.mark.parametrize(
    ("first_statement", "expected"), [("import inner; inner.load_library()", []), ("pass", UNREACHABLE)]
)
def test_a_library_wheel_is_loaded_by_its_own_function(offline, links, tmp_path, first_statement, expected):
    inner = compile_library("libinner.so")
    inner_files = {"inner/__init__.py": init_of_library_wheel("inner", "pass"), "inner/libinner.so": inner}
    provider = write_wheel(links, "inner", files=inner_files)
    demo_files = {
        "demo/__init__.py": init_of_library_wheel("demo", first_statement),
        "demo/libdemo.so": compile_library(links=(inner,)),
    }
    path = write_wheel(tmp_path, "demo", files=demo_files, requires=["inner"])

    real_error = install_and_get_error(tmp_path, path, provider, code="import demo; demo.load_library()")

    assert offline("check", path).found == expected
    assert bool(real_error) == bool(expected)


def test_cuda_pathfinder_finds_pips_libraries(offline, cublas_wheel, tmp_path):
    """cuda-pathfinder is NVIDIA's package that loads its libraries. `--with` installs it beside the wheel."""
    init = "from cuda.pathfinder import load_nvidia_dynamic_lib\nload_nvidia_dynamic_lib({!r})\nfrom . import _core"
    loads_cublas = write_demo_using_cublas(tmp_path / "cublas", init=init.format("cublas"))
    loads_cufft = write_demo_using_cublas(tmp_path / "cufft", init=init.format("cufft"))

    write_wheel(cublas_wheel.parent, "cuda-pathfinder", files={"cuda/pathfinder/__init__.py": ""})

    assert offline("check", loads_cublas, "--with", "cuda-pathfinder").wheel["findings"] == []
    assert offline("check", loads_cufft, "--with", "cuda-pathfinder").found == [
        "error[missing-library]",
        *UNREACHABLE,
    ]


@pytest.mark.parametrize(("statement", "expected"), [(LOAD, []), ("pass", UNREACHABLE)], ids=("loads", "does not"))
def test_a_preload_is_found_late_in_a_big_package(offline, cublas_wheel, tmp_path, statement, expected):
    files = {
        "demo/big.py": "x = 1\n" * 110_000,  # this uses up the budget for parsing whole modules
        "demo/ops.py": "from . import helper\nfrom . import _core",
        "demo/helper.py": PROLOGUE + "y = 2\n" * 5000 + f"try:\n    {statement}\nexcept OSError:\n    pass\n",
    }
    path = write_demo_using_cublas(tmp_path, init="from . import big, ops", files=files)

    assert offline("check", path).found == expected


def test_the_code_is_never_run_and_need_not_parse(offline, tmp_path):
    marker = tmp_path / "ran"
    files = {
        "demo/__init__.py": f"open({str(marker)!r}, 'w')\nfrom . import odd, deep",
        "demo/odd.py": "def (:",  # a syntax error
        "demo/deep.py": "x = " + "1+" * 2000 + "1",  # nested deeply enough to exhaust Python's recursion
    }

    ran = offline("check", write_wheel(tmp_path, "demo", files=files))

    assert ran.code == 0
    assert not marker.exists()
