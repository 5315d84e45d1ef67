"""Test how `cuwheel check` predicts which DLL a Windows wheel loads, if any. Wine's loader confirms the verdicts.

`--no-lowest` skips trying the oldest versions of the dependencies. `winmode=0` makes ctypes search PATH.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `write_cublas_wheels` publishes a tiny cuBLAS 12.0 and 12.4, and returns the wheel of 12.4, which alone has
  `cublasNew`.
- `write_demo_using_cublas` writes the wheel `demo`, which runs the code `first` and then imports an extension module
  that calls `cublasNew`. The code `ADD_DLL_DIRECTORY` passes cuBLAS's folder to `os.add_dll_directory`.
- `WineRun` installs wheels under Wine, and by default imports `demo` and calls its extension module. It tells whether
  that `works`, the first line that it `printed`, and the `origins` (folders) of a loaded DLL.
- In such code, `SITE` is site-packages. `FOLDER` is an expression for cuBLAS's folder, `PROLOGUE` has the imports and
  defines `SITE`, and `IMPORT_CORE` imports the extension module.
- `old_cuda` makes a toolkit with cuBLAS 12.0. `nvrtc_wheel` publishes an NVRTC whose function `compile` returns 1 if it
  can open its builtins DLL.
- `wine` runs a Windows Python under Wine, and `wine.private` gives a copy of its Windows that a test may change.
- `dlls.compile_dll` builds a DLL, and `dlls.compile_pyd` an extension module that imports the given functions.
  `dlls.wheel` writes a Windows wheel. With `delays` or `delayed`, a DLL is loaded only at the first call.
"""

import pytest

from tests.support import dlls
from tests.support.dll_samples import (
    ADD_DLL_DIRECTORY,
    CUBLAS_DLL_NAME,
    CUBLAS_FOLDER,
    CUBLAS_REQUIREMENTS,
    FOLDER,
    IMPORT_CORE,
    PROLOGUE,
    WineRun,
    cublas,
    nvrtc_wheel,
    old_cuda,
    write_cublas_wheels,
    write_demo_using_cublas,
)

UNREACHABLE = ["error[unreachable-library]"]
SHADOWED = ["error[shadowable-library]"]

PREPEND_TO_PATH = f"os.environ['PATH'] = {FOLDER} + os.pathsep + os.environ['PATH']\n"
APPEND_TO_PATH = f"os.environ['PATH'] += ';' + {FOLDER}\n"
PRELOAD = f"ctypes.WinDLL(os.path.join({FOLDER}, 'CUBLAS64_12.DLL'))\n"
ADD_CUDA_PATH = "if root := os.getenv('CUDA_PATH'): os.add_dll_directory(os.path.join(root, 'bin'))"
ADD_ALL_OF_PATH = "for d in filter(os.path.isdir, os.environ['PATH'].split(';')): os.add_dll_directory(d)"
# Code for the package's `__init__.py`, after which Windows finds the installed cuBLAS.
CODE_THAT_REACHES = {
    "add_dll_directory": ADD_DLL_DIRECTORY,
    "other letter case": "os.add_dll_directory(SITE + '\\\\NVIDIA\\\\cuBLAS\\\\Bin')",
    "glob": "for d in glob.glob(os.path.join(SITE, 'nvidia', '*', 'bin')): os.add_dll_directory(d)",
    "iterdir": "for d in pathlib.Path(SITE, 'nvidia').iterdir(): os.add_dll_directory(str(d / 'bin'))",
    "preload": PRELOAD,
    "preload of all": f"for f in glob.glob(os.path.join({FOLDER}, '*.dll')): ctypes.CDLL(f)",
    "with": f"with os.add_dll_directory({FOLDER}):\n    from . import _core",
    "PATH and winmode": f"{PREPEND_TO_PATH}ctypes.CDLL('cublas64_12', winmode=0)",
    "PATH and kernel32": f"{PREPEND_TO_PATH}ctypes.WinDLL('kernel32').LoadLibraryW('cublas64_12.dll')",
}
# Code after which Windows does not find cuBLAS.
CODE_THAT_MISSES = {
    "nothing": "",
    "PATH alone": PREPEND_TO_PATH,  # Python does not search PATH for the DLLs of an extension module
    "closed again": f"with os.add_dll_directory({FOLDER}):\n    pass",  # the folder is removed before the import
    "one folder short": "os.add_dll_directory(os.path.join(SITE, 'nvidia', 'cublas'))",  # lacks the last folder, bin
    "Linux only": f"if sys.platform == 'linux':\n    {ADD_DLL_DIRECTORY}",
    "only CUDA_PATH": "if 'CUDA_PATH' in os.environ: os.add_dll_directory(os.environ['CUDA_PATH'] + '/bin')",
}


@pytest.mark.parametrize("way", CODE_THAT_REACHES)
def test_code_that_makes_a_dependencys_dll_reachable_is_recognised(offline, wine, links, tmp_path, way):
    provider = write_cublas_wheels(links)
    path = write_demo_using_cublas(tmp_path, CODE_THAT_REACHES[way])

    ran = offline("check", path, "--no-lowest")
    real = WineRun(wine, tmp_path, path, provider)

    assert ran.findings("unreachable-library") == []
    assert [folder.lower() for folder in real.origins(CUBLAS_DLL_NAME)] == [CUBLAS_FOLDER], real.done.stderr


@pytest.mark.parametrize("way", CODE_THAT_MISSES)
def test_code_that_leaves_a_dependencys_dll_unreachable_is_reported(offline, wine, links, tmp_path, way):
    provider = write_cublas_wheels(links)
    path = write_demo_using_cublas(tmp_path, CODE_THAT_MISSES[way])

    ran = offline("check", path, "--no-lowest")
    real = WineRun(wine, tmp_path, path, provider)

    assert ran.found == UNREACHABLE
    assert "DLL load failed" in real.done.stderr


@pytest.mark.parametrize(
    ("last_folders", "expected"), [("'bin'", UNREACHABLE), ("'bin', 'x86_64'", []), ("'bin', '*'", [])]
)
def test_the_dlls_of_cuda_13_are_one_folder_deeper(offline, wine, links, tmp_path, last_folders, expected):
    cudart = dlls.compile_dll("cudart64_13.dll", defines=["cudaMalloc"])
    provider = dlls.wheel(links, "nvidia-cuda-runtime", "13.0.48", {"nvidia/cu13/bin/x86_64/cudart64_13.dll": cudart})
    add_folders = f"for d in glob.glob(os.path.join(SITE, 'nvidia', '*', {last_folders})): os.add_dll_directory(d)\n"
    binary = dlls.compile_pyd({"cudart64_13.dll": ["cudaMalloc"]})
    path = dlls.write_windows_wheel(
        tmp_path, binary, ["nvidia-cuda-runtime"], init=PROLOGUE + add_folders + IMPORT_CORE
    )

    assert offline("check", path).found == expected
    assert WineRun(wine, tmp_path, path, provider).works == (not expected)


@pytest.mark.parametrize(
    ("first", "expected"), [(ADD_DLL_DIRECTORY, UNREACHABLE), (PRELOAD, [])], ids=("added", "preloaded")
)
def test_a_delay_import_ignores_add_dll_directory(offline, wine, links, tmp_path, first, expected):
    provider = write_cublas_wheels(links)
    path = write_demo_using_cublas(tmp_path, first, delayed=True)

    ran = offline("check", path)

    assert ran.found == expected
    assert all("first call" in finding["message"] for finding in ran.findings("unreachable-library"))
    assert WineRun(wine, tmp_path, path, provider).works == (not expected)
    assert WineRun(wine, tmp_path, path, provider, code="import demo").works


def test_a_delay_import_between_dlls_that_python_never_opens_is_a_warning(offline, tmp_path):
    files = {
        "demo/a.dll": dlls.compile_dll("a.dll", delays={"b.dll": ["f"]}),
        "demo/b.dll": dlls.compile_dll("b.dll", defines=["f"]),
    }
    opens_it = {"demo/__init__.py": "import ctypes, os; ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'a.dll'))"}
    never_opened = dlls.wheel(tmp_path, "demo", files=files)
    opened = dlls.wheel(tmp_path / "opened", "demo", files=files | opens_it)

    assert offline("check", never_opened).found == ["warning[unreachable-library]"]
    assert offline("check", opened).found == UNREACHABLE


@pytest.mark.parametrize("delayed", [False, True])
def test_a_requirement_that_allows_too_old_a_cublas_is_an_error(offline, links, tmp_path, delayed):
    write_cublas_wheels(links)

    ran = offline("check", write_demo_using_cublas(tmp_path, PRELOAD, ["nvidia-cublas-cu12"], delayed=delayed))

    assert ran.found == ["error[loose-bound]"]
    assert ran.wheel["requires"]["cuda"] == "12.4"
    assert "nvidia-cublas-cu12>=12.4.2.65" in ran.findings("loose-bound")[0]["fix"]


@pytest.mark.parametrize(
    ("first", "delayed", "expected", "origins"),
    [
        pytest.param(ADD_DLL_DIRECTORY, False, [], [CUBLAS_FOLDER], id="added"),
        pytest.param(ADD_DLL_DIRECTORY + ADD_CUDA_PATH, False, SHADOWED, [], id="CUDA_PATH added too"),
        pytest.param(ADD_DLL_DIRECTORY + ADD_ALL_OF_PATH, False, SHADOWED, [], id="PATH added too"),
        pytest.param(APPEND_TO_PATH, True, SHADOWED, [], id="appended"),  # the old CUDA is earlier on PATH
        # A DLL that is loaded already wins every search.
        pytest.param(APPEND_TO_PATH + PRELOAD, True, [], [CUBLAS_FOLDER], id="preloaded"),
    ],
)
def test_an_old_cuda_on_path_is_reported_if_it_can_win(
    offline, wine, links, tmp_path, first, delayed, expected, origins
):
    """`origins` has the folder that cuBLAS is loaded from beside the old CUDA. It is empty if the run fails."""
    provider = write_cublas_wheels(links)
    path = write_demo_using_cublas(tmp_path, first, delayed=delayed)
    old_toolkit = old_cuda(tmp_path)

    ran = offline("check", path)
    with_old_cuda = WineRun(wine, tmp_path, path, provider, WINEPATH=old_toolkit / "bin", CUDA_PATH=old_toolkit)
    on_clean_machine = WineRun(wine, tmp_path, path, provider)

    assert ran.found == expected
    assert with_old_cuda.origins(CUBLAS_DLL_NAME) == origins
    assert on_clean_machine.origins(CUBLAS_DLL_NAME) == [CUBLAS_FOLDER]
    for finding in ran.findings("shadowable-library"):
        assert finding["message"].startswith("With CUDA 12.0 on PATH")
        assert finding["chain"][-1] == f"{CUBLAS_DLL_NAME} (PATH)"


def test_an_old_cuda_in_system32_beats_path_and_loses_to_add_dll_directory(offline, wine, links, tmp_path):
    provider = write_cublas_wheels(links)
    through_path = write_demo_using_cublas(tmp_path / "path", PREPEND_TO_PATH, delayed=True)
    through_added_folder = write_demo_using_cublas(tmp_path / "added", ADD_DLL_DIRECTORY)

    (finding,) = offline("check", through_path).findings("shadowable-library")

    assert finding["severity"] == "error"
    assert finding["message"].startswith("With CUDA 12.0 in System32,")
    assert offline("check", through_added_folder).found == []
    with wine.private(tmp_path / "prefix") as private_wine:
        assert WineRun(private_wine, tmp_path, through_path, provider).origins(CUBLAS_DLL_NAME) == [CUBLAS_FOLDER]
        (private_wine.system32 / CUBLAS_DLL_NAME).write_bytes(cublas(new=False))
        assert not WineRun(private_wine, tmp_path, through_path, provider).works
        assert WineRun(private_wine, tmp_path, through_added_folder, provider).origins(CUBLAS_DLL_NAME) == [
            CUBLAS_FOLDER
        ]


def test_a_copy_that_another_package_loaded_first_wins(offline, wine, links, tmp_path):
    init = "import ctypes, os; ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'lib', 'cublas64_12.dll'))"
    framework_files = {"framework/__init__.py": init, f"framework/lib/{CUBLAS_DLL_NAME}": cublas(new=False)}
    framework = dlls.wheel(links, "framework", files=framework_files)
    provider = write_cublas_wheels(links)
    path = write_demo_using_cublas(
        tmp_path, f"import framework\n{ADD_DLL_DIRECTORY}", [*CUBLAS_REQUIREMENTS, "framework"]
    )

    real = WineRun(wine, tmp_path, path, provider, framework, code="import demo")

    assert offline("check", path).found == SHADOWED
    assert real.origins(CUBLAS_DLL_NAME) == ["framework/lib"]


def test_added_folders_are_searched_in_no_set_order(offline, links, tmp_path):
    write_cublas_wheels(links)
    # The wheel has a cuBLAS that differs from the installed cuBLAS, and Windows may load either.
    files = {f"demo.libs/{CUBLAS_DLL_NAME}": dlls.compile_dll(CUBLAS_DLL_NAME, defines=["cublasNew", "cublasNewer"])}
    add_both_folders = f"{ADD_DLL_DIRECTORY}os.add_dll_directory(os.path.join(SITE, 'demo.libs'))"

    ran = offline("check", write_demo_using_cublas(tmp_path, add_both_folders, files=files))

    assert ran.found == ["warning[shadowable-library]"]
    assert "no set order" in ran.out


@pytest.mark.parametrize(
    ("load_builtins", "expected", "compile_returns"),
    [
        ("", ["error[missing-sublibrary]"], "0"),
        ("for f in glob.glob(os.path.join(BIN, '*builtins*.dll')): ctypes.CDLL(f)\n", [], "1"),
    ],
    ids=("folder added", "builtins loaded too"),
)
def test_nvrtc_does_not_find_its_builtins_beside_itself(
    offline, wine, links, tmp_path, load_builtins, expected, compile_returns
):
    provider = nvrtc_wheel(links)
    add_folder = "BIN = os.path.join(SITE, 'nvidia', 'cuda_nvrtc', 'bin')\nos.add_dll_directory(BIN)\n"
    init = PROLOGUE + add_folder + load_builtins + IMPORT_CORE
    binary = dlls.compile_pyd({"nvrtc64_120_0.dll": ["nvrtcVersion"]})
    path = dlls.write_windows_wheel(tmp_path, binary, ["nvidia-cuda-nvrtc-cu12"], init)
    call_compile = "import ctypes, demo; print(ctypes.CDLL('nvrtc64_120_0').compile())"

    real = WineRun(wine, tmp_path, path, provider, code=call_compile)

    assert offline("check", path).found == expected
    assert real.printed == compile_returns


def test_the_windows_branch_of_a_pure_python_dependency_is_followed(offline, links, tmp_path):
    write_cublas_wheels(links)
    files = {"helper/__init__.py": f"{PROLOGUE}if sys.platform == 'win32':\n    {ADD_DLL_DIRECTORY}"}
    dlls.wheel(links, "helper", files=files, requires=CUBLAS_REQUIREMENTS, tag="py3-none-any")
    path = write_demo_using_cublas(tmp_path, "import helper", ["helper"])

    assert offline("check", path).found == []
