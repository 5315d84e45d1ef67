"""Test `cuwheel patch` on Windows wheels: each fails under Wine, is reported, and works once it is patched.

The fix is the DLL loader, a generated module that the package imports first. A provider is a wheel that holds a DLL
which the package needs.

A split install has each wheel in a separate site-packages. `--preloader` asks for the loader even where only such an
install needs it.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run has an exit `code` and a JSON report. `wheel` is the report's first wheel, and `path` is that wheel's file.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `write_cublas_wheels` publishes a tiny cuBLAS 12.0 and 12.4, and returns the wheel of 12.4, which alone has
  `cublasNew`.
- `write_demo_using_cublas` writes the wheel `demo`, which runs the code `first` and then imports an extension module
  that calls `cublasNew`. The code `ADD_DLL_DIRECTORY` passes cuBLAS's folder to `os.add_dll_directory`.
- `WineRun` installs wheels under Wine, and by default imports `demo` and calls its extension module. It tells whether
  that `works`, the first line that it `printed`, and the `origins` (folders) of a loaded DLL.
- `dlls.compile_dll` builds a DLL, and `dlls.compile_pyd` an extension module. Each function in its `defines`, by
  default `entry`, returns 1 plus the sum of the functions in its `imports`. `uses` is what its C `code` calls.
- `dlls.installed` installs real wheels for Windows into a folder, and returns that folder.
- `old_cuda` makes a toolkit with cuBLAS 12.0. `nvrtc_wheel` publishes an NVRTC whose function `compile` returns 1 if it
  can open its builtins DLL.
- `wine` runs a Windows Python under Wine.
- Exit code 1 means that a fault was found or a step failed.
"""

import ast
import tempfile
import zipfile

import pytest

from tests.support import dlls
from tests.support.dll_samples import (
    ADD_DLL_DIRECTORY,
    CUBLAS_DLL_NAME,
    CUBLAS_FOLDER,
    CUBLAS_REQUIREMENTS,
    WineRun,
    cublas,
    nvrtc_wheel,
    old_cuda,
    write_cublas_wheels,
    write_demo_using_cublas,
)
from tests.support.kit import read_member

NEEDS_CUBLAS = {CUBLAS_DLL_NAME: ["cublasNew"]}
METADATA = "demo-1.0.dist-info/METADATA"
# The `__init__.py` of an old-style namespace package, which several wheels share.
PKGUTIL_NAMESPACE = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"
CUDART_ANSWERS_WITHOUT_A_DRIVER = ("35", "801")  # cudaErrorInsufficientDriver and cudaErrorNotSupported


@pytest.fixture
def patch(offline, tmp_path):
    """Return a function that runs patch, and asserts what must hold of every run.

    A second patch changes nothing, and check agrees with what patch said was left.
    """

    def run(path, *flags, cuwheel=offline):
        ran = cuwheel("patch", path, "-o", tempfile.mkdtemp(dir=tmp_path), *flags)
        again = cuwheel("patch", ran.path, "-o", tempfile.mkdtemp(dir=tmp_path), *flags)
        assert again.wheel["edits"] == []
        assert again.path.read_bytes() == ran.path.read_bytes()
        assert cuwheel("check", ran.path, "--no-lowest").found == ran.found
        return ran

    return run


def text_of_member(path, name):
    """Return the text of a wheel's member, or None if it has no such member."""
    with zipfile.ZipFile(path) as archive:
        if name not in archive.namelist():
            return None
        return archive.read(name).decode()


@pytest.mark.parametrize(
    ("requirement", "dll", "folder"),
    [
        ("nvidia-cuda-runtime-cu12==12.9.79", "cudart64_12.dll", "nvidia/cuda_runtime/bin"),
        ("nvidia-cuda-runtime==13.0.96", "cudart64_13.dll", "nvidia/cu13/bin/x86_64"),
    ],
)
def test_the_real_cudart_is_reached_in_the_layouts_of_cuda_12_and_13(
    cuwheel, patch, wine, tmp_path, requirement, dll, folder
):
    asks_cudart = (
        "int cudaGetDeviceCount(int *); __declspec(dllexport) int ask(void) { int n; return cudaGetDeviceCount(&n); }"
    )
    path = dlls.write_windows_wheel(
        tmp_path, dlls.compile_pyd(uses={dll: ["cudaGetDeviceCount"]}, code=asks_cudart), [requirement]
    )
    real_site = wine.path(dlls.installed(tmp_path / "real", requirement))
    code = f"sys.path.append({real_site!r}); import ctypes, demo; print(ctypes.CDLL(demo._core.__file__).ask())"
    assert "DLL load failed" in WineRun(wine, tmp_path, path, code=code).done.stderr
    assert cuwheel("check", path, "--no-lowest").found == ["error[unreachable-library]"]

    ran = patch(path, cuwheel=cuwheel)

    assert ran.code == 0
    assert ran.found == []
    run = WineRun(wine, tmp_path, ran.path, code=code)
    assert run.printed in CUDART_ANSWERS_WITHOUT_A_DRIVER
    assert [origin.partition("/real/")[2] for origin in run.origins(dll)] == [folder]


def test_check_and_patch_run_on_windows(offline, wine, links, tmp_path):
    provider = write_cublas_wheels(links)
    # The path has a space and letters outside ASCII, and the requirement lacks its lower bound.
    path = write_demo_using_cublas(tmp_path / "d\u00e9j\u00e0 vu", requires=["nvidia-cublas-cu12"])
    index_flags = ("--no-index", "--find-links", links)

    checked = wine.cuwheel("check", path, *index_flags)
    assert checked.code == 1, checked.err
    assert checked.found == ["error[unreachable-library]"]

    patched = wine.cuwheel("patch", path, "-o", tmp_path / "out put", *index_flags)
    assert patched.code == 0, patched.err
    patched_on_linux = offline("patch", path, "-o", "here")
    assert patched.path.read_bytes() == patched_on_linux.path.read_bytes()
    assert b"nvidia-cublas-cu12>=12.4.2.65" in read_member(patched.path, METADATA)
    assert WineRun(wine, tmp_path, patched.path, provider).origins(CUBLAS_DLL_NAME) == [CUBLAS_FOLDER]


def test_the_first_copy_on_sys_path_is_taken(patch, wine, links, tmp_path):
    provider = write_cublas_wheels(links)
    old_provider = next(links.glob("*12.0.1*"))

    ran = patch(write_demo_using_cublas(tmp_path))

    # The loader must also pass over an entry of sys.path that is no string.
    code = "sys.path.insert(0, 7); import ctypes, demo; print(ctypes.CDLL(demo._core.__file__).entry())"
    # 2 is 1 plus `cublasNew`, which the old cuBLAS, later on sys.path, lacks.
    assert WineRun(wine, tmp_path, ran.path, provider, old_provider, code=code, split=True).printed == "2"
    assert [edit["change"] for edit in ran.wheel["edits"]] == [f"search {CUBLAS_FOLDER} for DLLs"]
    assert ran.findings("split-install") == []


def test_a_split_install_is_fixed_only_when_asked(patch, wine, links, tmp_path):
    provider = write_cublas_wheels(links)
    # This package finds cuBLAS only in its own site-packages.
    path = write_demo_using_cublas(tmp_path, first=f"if os.path.isdir(SITE + '/nvidia'): {ADD_DLL_DIRECTORY}")
    assert not WineRun(wine, tmp_path, path, provider, split=True).works

    unasked = patch(path)
    asked = patch(path, "--preloader")

    assert unasked.wheel["edits"] == []
    assert WineRun(wine, tmp_path, asked.path, provider, split=True).works


@pytest.mark.parametrize("delayed", [True, False])
def test_an_old_cuda_no_longer_wins(patch, wine, links, tmp_path, delayed):
    provider = write_cublas_wheels(links)
    adds_both_folders = f"{ADD_DLL_DIRECTORY}os.add_dll_directory(os.path.join(os.environ['CUDA_PATH'], 'bin'))"
    path = write_demo_using_cublas(tmp_path, first=adds_both_folders, delayed=delayed)
    old_toolkit = old_cuda(tmp_path)
    env = {"WINEPATH": old_toolkit / "bin", "CUDA_PATH": old_toolkit}
    assert not WineRun(wine, tmp_path, path, provider, **env).works

    ran = patch(path)

    assert ran.found == []
    assert WineRun(wine, tmp_path, ran.path, provider, **env).origins(CUBLAS_DLL_NAME) == [CUBLAS_FOLDER]


def test_a_copy_that_is_loaded_already_is_not_loaded_twice(patch, wine, links, tmp_path):
    provider = write_cublas_wheels(links)
    (tmp_path / CUBLAS_DLL_NAME).write_bytes(cublas())

    ran = patch(write_demo_using_cublas(tmp_path, delayed=True))

    code = f"import ctypes; ctypes.CDLL({wine.path(tmp_path / CUBLAS_DLL_NAME)!r}); import demo"
    assert WineRun(wine, tmp_path, ran.path, provider, code=code).origins(CUBLAS_DLL_NAME) == [f"Z:{tmp_path}"]


def test_nvrtcs_builtins_are_loaded_whatever_the_release(patch, wine, links, tmp_path):
    providers = [nvrtc_wheel(links, minor) for minor in (4, 9)]
    binary = dlls.compile_pyd({"nvrtc64_120_0.dll": ["nvrtcVersion"]})

    ran = patch(dlls.write_windows_wheel(tmp_path, binary, ["nvidia-cuda-nvrtc-cu12"]))

    assert ran.found == []
    code = "import ctypes, demo; print(ctypes.CDLL('nvrtc64_120_0').compile())"
    for provider in providers:
        assert WineRun(wine, tmp_path, ran.path, provider, code=code).printed == "1"


def test_a_missing_requirement_is_added_and_reached(patch, wine, links, tmp_path):
    provider = write_cublas_wheels(links)

    ran = patch(write_demo_using_cublas(tmp_path, requires=[]))

    assert b'nvidia-cublas-cu12>=12.4.2.65; sys_platform == "win32"' in read_member(ran.path, METADATA)
    assert ran.found == []
    assert WineRun(wine, tmp_path, ran.path, provider).works


def test_a_second_patch_adds_to_the_loader(patch, wine, links, tmp_path):
    """The first patch is told that cuBLAS is loaded already, so it finds only the wheel's own DLL."""
    provider = write_cublas_wheels(links)
    # The quote, the brackets and the letter outside ASCII must survive in the loader's generated code.
    binary = dlls.compile_pyd(NEEDS_CUBLAS | {"it's [mine].dll": ["f"]})
    files = {"demo/l\u00efb/it's [mine].dll": dlls.compile_dll("x.dll", defines=["f"])}
    path = dlls.write_windows_wheel(tmp_path, binary, CUBLAS_REQUIREMENTS, files=files)

    (tmp_path / "pyproject.toml").write_text('[tool.cuwheel]\npreload = ["cublas64_12.dll"]')
    half_fixed = patch(path).path
    (tmp_path / "pyproject.toml").unlink()
    fixed = patch(half_fixed).path

    assert not WineRun(wine, tmp_path, half_fixed, provider).works
    assert WineRun(wine, tmp_path, fixed, provider).printed == "3"  # 1 plus its two imports


@pytest.mark.parametrize(
    ("extension_path", "python_files", "module"),
    [
        ("space/demo/_core.pyd", {"space/demo/__init__.py": ""}, "space.demo._core"),
        (
            "space/demo/_core.pyd",
            {"space/__init__.py": PKGUTIL_NAMESPACE, "space/demo/__init__.py": ""},
            "space.demo._core",
        ),
        ("space/_core.cp311-win_amd64.pyd", {}, "space._core"),
        ("_core.pyd", {"demo.py": "import _core"}, "_core"),
        ("demo-1.0.data/platlib/demo/_core.pyd", {"demo-1.0.data/platlib/demo/__init__.py": ""}, "demo._core"),
    ],
    ids=("in a namespace", "in pkgutil's namespace", "alone in a namespace", "at the top", "in .data"),
)
def test_the_loader_is_added_for_every_package_layout(
    patch, wine, links, tmp_path, extension_path, python_files, module
):
    provider = write_cublas_wheels(links)
    files = {extension_path: dlls.compile_pyd(NEEDS_CUBLAS), **python_files}

    ran = patch(dlls.wheel(tmp_path, "demo", files=files, requires=CUBLAS_REQUIREMENTS, tag="cp311-none-win_amd64"))

    assert ran.found == []
    assert text_of_member(ran.path, "space/__init__.py") == python_files.get("space/__init__.py")
    code = (
        "import os; sys.path.append(os.path.join(sys.path[0], 'demo-1.0.data', 'platlib'))\n"
        f"import {module} as core; print(core.__name__, os.path.basename(core.__file__))"
    )
    run = WineRun(wine, tmp_path, ran.path, provider, code=code)
    extension_filename = extension_path.rpartition("/")[2]
    assert run.printed == f"{module} {extension_filename}"
    assert run.origins(CUBLAS_DLL_NAME) == [CUBLAS_FOLDER]


def test_an_init_that_a_dependency_installs_too_is_left_alone(patch, wine, links, tmp_path):
    shared = {"nvidia/__init__.py": ""}
    provider = dlls.wheel(
        links, "nvidia-cublas-cu12", "12.4.2.65", {f"{CUBLAS_FOLDER}/{CUBLAS_DLL_NAME}": cublas(), **shared}
    )
    files = {"nvidia/demo/__init__.py": "", "nvidia/demo/_core.pyd": dlls.compile_pyd(NEEDS_CUBLAS), **shared}

    ran = patch(dlls.wheel(tmp_path, "demo", files=files, requires=CUBLAS_REQUIREMENTS))

    assert ran.found == []
    assert WineRun(wine, tmp_path, ran.path, provider, code="import nvidia.demo._core").works


def test_a_single_module_that_opens_a_dll_is_fixed(patch, wine, links, tmp_path):
    provider = write_cublas_wheels(links)
    source = (
        "import ctypes, os\nlibrary = ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'demo.libs', 'mine.dll'))"
    )
    files = {"demo.py": source, "demo.libs/mine.dll": dlls.compile_dll("mine.dll", imports=NEEDS_CUBLAS)}

    ran = patch(dlls.wheel(tmp_path, "demo", files=files, requires=CUBLAS_REQUIREMENTS))

    assert WineRun(wine, tmp_path, ran.path, provider, code="import demo; print(demo.library.entry())").printed == "2"


def test_a_compiled_init_cannot_be_fixed(patch, links, tmp_path):
    """The package's `__init__` is the extension module, so there is no Python code to import the loader from."""
    write_cublas_wheels(links)
    files = {"demo/__init__.cp311-win_amd64.pyd": dlls.compile_pyd(NEEDS_CUBLAS)}

    ran = patch(dlls.wheel(tmp_path, "demo", files=files, requires=CUBLAS_REQUIREMENTS, tag="cp311-none-win_amd64"))

    assert ran.code == 1
    assert ran.found == ["error[unreachable-library]"]
    assert ran.wheel["edits"] == []


@pytest.mark.parametrize(
    "source",
    [
        b'\xef\xbb\xbf"""\xc3\xa9"""\r\nfrom __future__ import annotations\r\nfrom . import _core\r\n',
        b'# -*- coding: latin-1 -*-\n"""\xe9"""; from . import _core',
        # In Shift JIS, the second byte of each of these characters is the ASCII backslash.
        b'# coding: shift_jis\n"""\x83\x5c\x83\x5c"""; from __future__ import annotations; from . import _core\n',
        # The docstring looks like the import that patch adds. The lines end in CR, and one starts with a form feed.
        b'"""from . import _cuwheel_dlls"""\r\x0cfrom . import _core\r',
    ],
    ids=("BOM and CRLF", "latin-1", "shift_jis", "its own words"),
)
def test_init_keeps_its_encoding_line_ends_and_docstring(patch, wine, links, tmp_path, source):
    provider = write_cublas_wheels(links)

    ran = patch(write_demo_using_cublas(tmp_path, init=source))

    new_source = read_member(ran.path, "demo/__init__.py")
    added_import = b"from . import _cuwheel_dlls"
    without_the_import = [new_source.replace(added_import + separator, b"") for separator in (b"\r\n", b"\n", b"; ")]
    assert source in without_the_import
    run = WineRun(wine, tmp_path, ran.path, provider, code="import demo; print(ascii(demo.__doc__))")
    assert run.printed == ascii(ast.get_docstring(ast.parse(source)))


# The second name has the hash that delvewheel appends to a DLL that it copies into a wheel.
@pytest.mark.parametrize("driver_name", ["nvcuda.dll", f"nvcuda-{'0a' * 16}.dll"])
def test_a_bundled_driver_is_replaced_by_the_system_driver(patch, tmp_path, driver_name):
    files = {f"demo/{driver_name}": dlls.compile_dll("nvcuda.dll", defines=["cuInit"])}

    ran = patch(dlls.write_windows_wheel(tmp_path, dlls.compile_pyd({driver_name.upper(): ["cuInit"]}), files=files))

    (binary,) = ran.wheel["binaries"]
    assert ran.found == ["warning[driver-link]"]
    assert "nvcuda.dll" in [need.lower() for need in binary["needs"]]
