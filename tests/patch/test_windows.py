"""patch on Windows wheels: each fails under Wine, is flagged, and works there afterwards."""

import ast
import tempfile
import zipfile

import pytest

from tests.support import dlls
from tests.support.dll_samples import (
    ADD,
    CUBLAS,
    CUBLAS_FOLDER,
    REQUIRES,
    Tried,
    cublas,
    cublas_wheels,
    nvrtc_wheel,
    old_cuda,
    uses_cublas,
)
from tests.support.kit import member

NEEDS_CUBLAS = {CUBLAS: ["cublasNew"]}


@pytest.fixture
def patch(offline, tmp_path):
    """Patch, and hold every result to: check agrees with what patch said was left, and a second patch is idle."""

    def run(path, *flags, cuwheel=offline):
        ran = cuwheel("patch", path, "-o", tempfile.mkdtemp(dir=tmp_path), *flags)
        again = cuwheel("patch", ran.path, "-o", tempfile.mkdtemp(dir=tmp_path), *flags)
        assert (again.wheel["edits"], again.path.read_bytes()) == ([], ran.path.read_bytes())
        assert cuwheel("check", ran.path, "--no-lowest").found == ran.found
        return ran

    return run


@pytest.mark.parametrize(
    ("requirement", "name", "folder"),
    [
        ("nvidia-cuda-runtime-cu12==12.9.79", "cudart64_12.dll", "nvidia/cuda_runtime/bin"),
        ("nvidia-cuda-runtime==13.0.96", "cudart64_13.dll", "nvidia/cu13/bin/x86_64"),
    ],
)
def test_nvidias_own_packages_in_both_layouts(cuwheel, patch, wine, tmp_path, requirement, name, folder):
    code = (
        "int cudaGetDeviceCount(int *); __declspec(dllexport) int ask(void) { int n; return cudaGetDeviceCount(&n); }"
    )
    path = dlls.package(tmp_path, dlls.extension(uses={name: ["cudaGetDeviceCount"]}, code=code), [requirement])
    real = wine.path(dlls.installed(tmp_path / "real", requirement))
    code = f"sys.path.append({real!r}); import ctypes, demo; print(ctypes.CDLL(demo._core.__file__).ask())"
    assert "DLL load failed" in Tried(wine, tmp_path, path, code=code).done.stderr
    assert cuwheel("check", path, "--no-lowest").found == ["error[unreachable-library]"]
    ran = patch(path, cuwheel=cuwheel)
    tried = Tried(wine, tmp_path, ran.path, code=code)
    assert (ran.code, ran.found, tried.printed in ("35", "801")) == (
        0,
        [],
        True,
    )  # their answers where there is no driver
    assert [origin.partition("/real/")[2] for origin in tried.origins(name)] == [folder]


def test_check_and_patch_run_on_windows(offline, wine, links, tmp_path):
    provider, path = cublas_wheels(links), uses_cublas(tmp_path / "d\u00e9j\u00e0 vu", requires=["nvidia-cublas-cu12"])
    flags = ("--no-index", "--find-links", links)
    checked = wine.cuwheel("check", path, *flags)
    assert (checked.code, checked.found) == (1, ["error[unreachable-library]"]), checked.err
    ran = wine.cuwheel("patch", path, "-o", tmp_path / "out put", *flags)
    assert (ran.code, ran.path.read_bytes()) == (0, offline("patch", path, "-o", "here").path.read_bytes()), ran.err
    assert b"nvidia-cublas-cu12>=12.4.2.65" in member(ran.path, "demo-1.0.dist-info/METADATA")
    assert Tried(wine, tmp_path, ran.path, provider).origins(CUBLAS) == [CUBLAS_FOLDER]


def test_the_first_copy_on_sys_path_is_taken(patch, wine, links, tmp_path):
    provider, ran = cublas_wheels(links), patch(uses_cublas(tmp_path))
    old = next(links.glob("*12.0.1*"))
    code = "sys.path.insert(0, 7); import ctypes, demo; print(ctypes.CDLL(demo._core.__file__).entry())"
    assert Tried(wine, tmp_path, ran.path, provider, old, code=code, split=True).printed == "2"
    assert [edit["change"] for edit in ran.wheel["edits"]] == [f"search {CUBLAS_FOLDER} for DLLs"]
    assert ran.findings("split-install") == []


def test_a_split_install_is_mended_only_when_asked(patch, wine, links, tmp_path):
    provider, path = cublas_wheels(links), uses_cublas(tmp_path, f"if os.path.isdir(SITE + '/nvidia'): {ADD}")
    assert (patch(path).wheel["edits"], Tried(wine, tmp_path, path, provider, split=True).works) == ([], False)
    assert Tried(wine, tmp_path, patch(path, "--preloader").path, provider, split=True).works


@pytest.mark.parametrize("delayed", [True, False])
def test_an_old_cuda_no_longer_wins(patch, wine, links, tmp_path, delayed):
    first = f"{ADD}os.add_dll_directory(os.path.join(os.environ['CUDA_PATH'], 'bin'))"
    provider, path, old = cublas_wheels(links), uses_cublas(tmp_path, first, delayed=delayed), old_cuda(tmp_path)
    env, ran = {"WINEPATH": old / "bin", "CUDA_PATH": old}, patch(path)
    assert not Tried(wine, tmp_path, path, provider, **env).works
    assert (ran.found, Tried(wine, tmp_path, ran.path, provider, **env).origins(CUBLAS)) == ([], [CUBLAS_FOLDER])


def test_a_copy_that_is_loaded_already_is_not_loaded_twice(patch, wine, links, tmp_path):
    provider, ran = cublas_wheels(links), patch(uses_cublas(tmp_path, delayed=True))
    (tmp_path / CUBLAS).write_bytes(cublas())
    code = f"import ctypes; ctypes.CDLL({wine.path(tmp_path / CUBLAS)!r}); import demo"
    assert Tried(wine, tmp_path, ran.path, provider, code=code).origins(CUBLAS) == [f"Z:{tmp_path}"]


def test_nvrtcs_builtins_are_loaded_whatever_the_release(patch, wine, links, tmp_path):
    providers = [nvrtc_wheel(links, minor) for minor in (4, 9)]
    ran = patch(
        dlls.package(tmp_path, dlls.extension({"nvrtc64_120_0.dll": ["nvrtcVersion"]}), ["nvidia-cuda-nvrtc-cu12"])
    )
    code = "import ctypes, demo; print(ctypes.CDLL('nvrtc64_120_0').compile())"
    assert (ran.found, [Tried(wine, tmp_path, ran.path, one, code=code).printed for one in providers]) == (
        [],
        ["1", "1"],
    )


def test_a_missing_requirement_is_added_and_reached(patch, wine, links, tmp_path):
    provider, ran = cublas_wheels(links), patch(uses_cublas(tmp_path, requires=[]))
    assert b'nvidia-cublas-cu12>=12.4.2.65; sys_platform == "win32"' in member(ran.path, "demo-1.0.dist-info/METADATA")
    assert (ran.found, Tried(wine, tmp_path, ran.path, provider).works) == ([], True)


def test_a_second_patch_adds_to_the_loader(patch, wine, links, tmp_path):
    provider, binary = cublas_wheels(links), dlls.extension(NEEDS_CUBLAS | {"it's [mine].dll": ["f"]})
    path = dlls.package(
        tmp_path, binary, REQUIRES, files={"demo/l\u00efb/it's [mine].dll": dlls.dll("x.dll", defines=["f"])}
    )
    (tmp_path / "pyproject.toml").write_text('[tool.cuwheel]\npreload = ["cublas64_12.dll"]')
    half = patch(path).path
    (tmp_path / "pyproject.toml").unlink()
    assert not Tried(wine, tmp_path, half, provider).works
    assert Tried(wine, tmp_path, patch(half).path, provider).printed == "3"


PKGUTIL = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n"


@pytest.mark.parametrize(
    ("binary", "others", "module"),
    [
        ("space/demo/_core.pyd", {"space/demo/__init__.py": ""}, "space.demo._core"),
        ("space/demo/_core.pyd", {"space/__init__.py": PKGUTIL, "space/demo/__init__.py": ""}, "space.demo._core"),
        ("space/_core.cp311-win_amd64.pyd", {}, "space._core"),
        ("_core.pyd", {"demo.py": "import _core"}, "_core"),
        ("demo-1.0.data/platlib/demo/_core.pyd", {"demo-1.0.data/platlib/demo/__init__.py": ""}, "demo._core"),
    ],
    ids=("in a namespace", "in pkgutil's namespace", "alone in a namespace", "at the top", "in .data"),
)
def test_where_the_loader_goes(patch, wine, links, tmp_path, binary, others, module):
    provider = cublas_wheels(links)
    ran = patch(dlls.wheel(tmp_path, "demo", files={binary: dlls.extension(NEEDS_CUBLAS), **others}, requires=REQUIRES))
    with zipfile.ZipFile(ran.path) as archive:
        shared = archive.read("space/__init__.py").decode() if "space/__init__.py" in archive.namelist() else None
    assert (ran.found, shared) == ([], others.get("space/__init__.py"))
    code = "import os; sys.path.append(os.path.join(sys.path[0], 'demo-1.0.data', 'platlib'))\n"
    code += f"import {module} as core; print(core.__name__, os.path.basename(core.__file__))"
    tried = Tried(wine, tmp_path, ran.path, provider, code=code)
    assert (tried.printed, tried.origins(CUBLAS)) == (f"{module} {binary.rpartition('/')[2]}", [CUBLAS_FOLDER])


def test_an_init_that_a_dependency_installs_too_is_left_alone(patch, wine, links, tmp_path):
    shared = {"nvidia/__init__.py": ""}
    provider = dlls.wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {f"{CUBLAS_FOLDER}/{CUBLAS}": cublas(), **shared})
    files = {"nvidia/demo/__init__.py": "", "nvidia/demo/_core.pyd": dlls.extension(NEEDS_CUBLAS), **shared}
    ran = patch(dlls.wheel(tmp_path, "demo", files=files, requires=REQUIRES))
    assert (ran.found, Tried(wine, tmp_path, ran.path, provider, code="import nvidia.demo._core").works) == ([], True)


def test_a_single_module_that_opens_a_dll(patch, wine, links, tmp_path):
    text = "import ctypes, os\nlibrary = ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'demo.libs', 'mine.dll'))"
    files = {"demo.py": text, "demo.libs/mine.dll": dlls.dll("mine.dll", imports=NEEDS_CUBLAS)}
    provider, ran = cublas_wheels(links), patch(dlls.wheel(tmp_path, "demo", files=files, requires=REQUIRES))
    assert Tried(wine, tmp_path, ran.path, provider, code="import demo; print(demo.library.entry())").printed == "2"


def test_a_compiled_init_cannot_be_mended(patch, links, tmp_path):
    cublas_wheels(links)
    files = {"demo/__init__.cp311-win_amd64.pyd": dlls.extension(NEEDS_CUBLAS)}
    ran = patch(dlls.wheel(tmp_path, "demo", files=files, requires=REQUIRES))
    assert (ran.code, ran.found, ran.wheel["edits"]) == (1, ["error[unreachable-library]"], [])


@pytest.mark.parametrize(
    "text",
    [
        b'\xef\xbb\xbf"""\xc3\xa9"""\r\nfrom __future__ import annotations\r\nfrom . import _core\r\n',
        b'# -*- coding: latin-1 -*-\n"""\xe9"""; from . import _core',
        b'# coding: shift_jis\n"""\x83\x5c\x83\x5c"""; from __future__ import annotations; from . import _core\n',
        b'"""from . import _cuwheel_dlls"""\r\x0cfrom . import _core\r',
    ],
    ids=("BOM and CRLF", "latin-1", "shift_jis", "its own words"),
)
def test_the_text_of_init_is_respected(patch, wine, links, tmp_path, text):
    provider, ran = cublas_wheels(links), patch(uses_cublas(tmp_path, init=text))
    after, added = member(ran.path, "demo/__init__.py"), b"from . import _cuwheel_dlls"
    assert text in [after.replace(added + end, b"") for end in (b"\r\n", b"\n", b"; ")]
    tried = Tried(wine, tmp_path, ran.path, provider, code="import demo; print(ascii(demo.__doc__))")
    assert tried.printed == ascii(ast.get_docstring(ast.parse(text)))


@pytest.mark.parametrize("name", ["nvcuda.dll", f"nvcuda-{'0a' * 16}.dll"])
def test_a_bundled_driver_gives_way(patch, tmp_path, name):
    files = {f"demo/{name}": dlls.dll("nvcuda.dll", defines=["cuInit"])}
    ran = patch(dlls.package(tmp_path, dlls.extension({name.upper(): ["cuInit"]}), files=files))
    (binary,) = ran.wheel["binaries"]
    assert (ran.found, "nvcuda.dll" in map(str.lower, binary["needs"])) == (["warning[driver-link]"], True)
